//! The references that a scope holds, in the order in which it took them.

use std::collections::BTreeSet;

use crate::base::error::Error;
use crate::block::Block;

/// A list of up to this length is searched without an index.
const SHORT: usize = 32;

/// One reference that a scope holds, with the address and position of the pointer that it was taken
/// through. Several members can refer to one block.
pub(crate) struct Member {
    pub(crate) block: Block,
    pub(crate) address: usize,
    pub(crate) position: usize,
}

/// A key by which a member is searched for: its block's key, its address and its position. `None`
/// in place of the address or the position makes the match less exact.
type Likeness = (usize, Option<usize>, Option<usize>);

impl Member {
    /// The member's three keys, from the most exact to the least.
    fn likenesses(&self) -> [Likeness; 3] {
        let (block, address) = (self.block.key(), Some(self.address));
        [(block, address, Some(self.position)), (block, address, None), (block, None, None)]
    }
}

/// A scope's list could not grow by this many bytes. Unlike an `Error`, it fits in registers.
pub(crate) struct NoSpace(usize);

impl From<NoSpace> for Error {
    #[cold]
    fn from(NoSpace(bytes): NoSpace) -> Self {
        Self::allocator(bytes)
    }
}

#[derive(Default)]
pub(super) struct Members {
    /// Oldest first. Removing a member through the index leaves a gap, so that the other members
    /// stay where the index has them.
    places: Vec<Option<Member>>,
    /// Made only when a long list has to be searched, since most scopes never detach a pointer.
    index: Option<Box<MemberIndex>>,
}

/// Finds a member's place in the list by any of its likenesses. It has the first `covered` places,
/// and the next search adds the rest.
#[derive(Default)]
struct MemberIndex {
    places: BTreeSet<(Likeness, usize)>,
    covered: usize,
}

impl Members {
    pub(super) fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    /// Makes space, and only then calls `member` and adds the result. Making space may move
    /// released members to `stale`, which the caller drops after it has unlocked the scope.
    #[inline]
    pub(super) fn add(
        &mut self,
        stale: &mut Vec<Member>,
        member: impl FnOnce() -> Member,
    ) -> Result<(), NoSpace> {
        if self.places.len() == self.places.capacity() {
            self.make_space(stale)?;
        }
        self.places.push(Some(member()));
        Ok(())
    }

    /// Removes the member of `wanted`'s block that matches `wanted` most exactly. Of equal matches,
    /// removes the newest.
    pub(super) fn remove(&mut self, wanted: &Member) -> Option<Member> {
        let Self { places, index } = self;
        let has = |place: &Option<Member>, likeness| {
            place.as_ref().is_some_and(|it| it.likenesses().contains(&likeness))
        };
        let likenesses = wanted.likenesses();
        if index.is_none() && has(places.last()?, likenesses[0]) {
            return places.pop()?;
        } else if index.is_none() && places.len() <= SHORT {
            let found = likenesses
                .into_iter()
                .find_map(|likeness| places.iter().rposition(|it| has(it, likeness)));
            return places.remove(found?);
        }
        let index = index.get_or_insert_default();
        for (at, member) in
            places.iter().enumerate().skip(std::mem::replace(&mut index.covered, places.len()))
        {
            index
                .places
                .extend(member.iter().flat_map(Member::likenesses).map(|likeness| (likeness, at)));
        }
        let newest =
            |likeness| index.places.range((likeness, 0)..=(likeness, usize::MAX)).next_back();
        let &(_, at) = likenesses.into_iter().find_map(newest)?;
        places[at].take().inspect(|member| {
            member.likenesses().into_iter().for_each(|it| _ = index.places.remove(&(it, at)))
        })
    }

    pub(super) fn newest_first(self) -> impl Iterator<Item = Member> {
        self.places.into_iter().rev().flatten()
    }

    /// Removes the gaps and the released members before the list grows. So the list of a long-lived
    /// scope grows only with the number of its live pointers.
    #[cold]
    fn make_space(&mut self, stale: &mut Vec<Member>) -> Result<(), NoSpace> {
        let places = &mut self.places;
        let is_stale = |member: &Member| member.block.state().is_released();
        let count = places.iter().flatten().filter(|member| is_stale(member)).count();
        if count > 0 && stale.try_reserve_exact(count).is_ok() {
            stale.extend(
                places.iter_mut().filter_map(|place| place.take_if(|it| is_stale(it))).take(count),
            );
        }
        if places.iter().any(Option::is_none) {
            places.retain(Option::is_some);
            places.shrink_to(4 * places.len() + SHORT);
            self.index = None;
        }
        let more = places.len().max(SHORT);
        match places.try_reserve(more) {
            Err(_) if places.len() == places.capacity() => Err(NoSpace(more * size_of::<Member>())),
            _ => Ok(()),
        }
    }
}
