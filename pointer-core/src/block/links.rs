//! Links: the record of which block each pointer field was last set to.
//!
//! A *pointer field* is a place in a payload that stores an address, such as a struct's member or
//! an entry of a `PointerPointer`. The block that has the field is the *parent*, and the block that
//! the field was set to is the *target*. The parent keeps its links in a table beside the payload.
//!
//! A link keeps its target alive. It does not prove where the field points, since C or a cast can
//! overwrite the field's bytes. So reading a field gives the target's bounds only if the stored
//! address still lies within the target.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::latch::Latched;
use super::state::{Denied, State};
use super::{Block, Links, Owned, Target};
use crate::base::fork::Global;

const FIELD_BYTES: usize = size_of::<usize>();

impl Target {
    fn new(target: &Block, parent: &Block) -> Self {
        if target == parent { Self::Itself } else { Self::Other(target.clone()) }
    }

    fn block<'a>(&'a self, parent: &'a Block) -> &'a Block {
        match self {
            Self::Other(block) => block,
            Self::Itself => parent,
        }
    }
}

impl Links {
    /// Takes out the fields that overlap `range`.
    pub(super) fn remove(&mut self, range: Range<usize>) -> Self {
        if range.is_empty() {
            return Self::default();
        }
        let touched = range.start.saturating_sub(FIELD_BYTES - 1)..range.end;
        let offsets: Vec<usize> = self.0.range(touched).map(|(&offset, _)| offset).collect();
        Self(offsets.iter().filter_map(|offset| self.0.remove_entry(offset)).collect())
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn into_blocks(self) -> impl Iterator<Item = Block> {
        self.0.into_values().filter_map(|target| match target {
            Target::Other(block) => Some(block),
            Target::Itself => None,
        })
    }
}

/// The links of the structs that C owns, by the address of each field.
///
/// Such a struct can have many views, each with a short-lived block of its own, so no block can
/// keep the struct's links. natptr is not told when C frees the struct. A link therefore stays
/// until its field is set again, its target is released, or the struct's owner runs its destructor.
static FIELDS_OF_C: Global<Links> = Global::new(Links(BTreeMap::new()), |_| {});
static HAS_FIELDS_OF_C: AtomicBool = AtomicBool::new(false);

fn look_at_fields_of_c<R>(look: impl FnOnce(&Links) -> Option<R>) -> Option<R> {
    HAS_FIELDS_OF_C.load(Relaxed).then(|| look(&FIELDS_OF_C.lock()))?
}

/// Like [`Latched::replace_links`], for the struct of C's at the address `base`.
fn replace_fields_of_c(base: usize, range: Range<usize>, mut links: Links) -> Links {
    links.0.retain(|_, target| matches!(target, Target::Other(_)));
    if links.is_empty() && !HAS_FIELDS_OF_C.load(Relaxed) {
        return links;
    }
    let mut table = FIELDS_OF_C.lock();
    let mut replaced = table.remove(base + range.start..base + range.end);
    // Remove the links to released targets each time that the table has doubled in size.
    static SWEEP_AT: AtomicUsize = AtomicUsize::new(0);
    if table.0.len() > SWEEP_AT.load(Relaxed) {
        let is_released = |(_, target): &(usize, Target)| matches!(target, Target::Other(block) if block.state().is_released());
        let (released, live): (Vec<_>, Vec<_>) =
            std::mem::take(&mut table.0).into_iter().partition(is_released);
        replaced.0.extend(released);
        table.0.extend(live);
        SWEEP_AT.store(2 * table.0.len() + 64, Relaxed);
    }
    table.0.extend(links.0.into_iter().map(|(at, target)| (base + at, target)));
    HAS_FIELDS_OF_C.store(!table.is_empty(), Relaxed);
    replaced
}

/// Drops the links of a struct that C has freed.
pub(crate) fn forget_fields_of_c(addresses: Range<usize>) {
    drop(replace_fields_of_c(0, addresses, Links::default()));
}

impl Latched<'_> {
    /// Whether the payload is C's and outlives this block, so that its links are in
    /// [`FIELDS_OF_C`].
    #[inline(always)]
    fn is_owned_by_c(&mut self) -> bool {
        !self.state.has(State::INLINE | State::HEAP)
            && (self.block().is_unbounded()
                || self.with_owned(|owned| owned.deallocator().is_none()))
    }

    /// Calls `look` with the table that has this block's links, and with the number to add to a
    /// field's offset to get its key in that table. `None` if there is no such table.
    #[inline(always)]
    fn with_links<R>(&mut self, look: impl FnOnce(&Links, usize) -> Option<R>) -> Option<R> {
        match self.is_owned_by_c() {
            true => look_at_fields_of_c(|links| look(links, self.block().base())),
            false => self.with_owned(|owned| look(&owned.extra.as_ref()?.links, 0)),
        }
    }

    #[inline]
    pub(super) fn has_links(&mut self) -> bool {
        self.with_links(|links, _| (!links.is_empty()).then_some(())).is_some()
    }

    /// Copies of the links whose fields lie wholly in `from`, adjusted for a copy of those bytes to
    /// offset `to` of `parent`.
    pub(super) fn copy_links(&mut self, from: Range<usize>, to: usize, parent: &Block) -> Links {
        let source = self.block();
        let copied = self.with_links(|links, base| {
            let from = base + from.start..base + from.end;
            let whole = links.0.range(from.clone()).filter(|&(at, _)| at + FIELD_BYTES <= from.end);
            let moved = whole.map(|(at, target)| {
                (at - from.start + to, Target::new(target.block(source), parent))
            });
            Some(Links(moved.collect()))
        });
        copied.unwrap_or_default()
    }

    /// Replaces the links of the fields that overlap `range` with `links`. Returns the old links,
    /// for the caller to drop after the latch.
    pub(super) fn replace_links(&mut self, range: Range<usize>, links: Links) -> Links {
        if self.is_owned_by_c() {
            return replace_fields_of_c(self.block().base(), range, links);
        }
        self.with_owned(|owned| {
            if owned.extra.is_none() && links.is_empty() {
                return links;
            }
            let table = &mut owned.extra.get_or_insert_default().links;
            let replaced = table.remove(range);
            table.0.extend(links.0);
            replaced
        })
    }
}

impl Block {
    /// Writes `address` to the pointer field at offset `at`, and links the field to `target`.
    pub(crate) fn link(
        &self,
        at: usize,
        address: usize,
        target: Option<&Self>,
    ) -> Result<(), Denied> {
        // `target` is declared first, so that it is dropped after the latch.
        let mut target = target.map(|target| Target::new(target, self));
        let mut latched = self.latch();
        latched.store(at, address)?;
        // Usually the field has a link already. Swapping then leaves the old target in `target`.
        let swap = |owned: &mut Owned| {
            let old = owned.extra.as_mut()?.links.0.get_mut(&at)?;
            target.as_mut().map(|target| std::mem::swap(old, target))
        };
        if latched.with_owned(swap).is_none() {
            let link = Links(target.take().map(|target| (at, target)).into_iter().collect());
            let replaced = latched.replace_links(at..at + FIELD_BYTES, link);
            drop((latched, replaced));
        }
        Ok(())
    }

    /// The address at offset `at`, and what is known about the memory there.
    pub(crate) fn follow(&self, at: usize) -> Result<(usize, Followed), Denied> {
        let mut latched = self.latch();
        let address = latched.load(at)?;
        let target = latched.with_links(|links, base| {
            let target = links.0.get(&(base + at))?.block(self);
            // An unbounded target contains every address, even one that C stored after the target
            // was released. So the link to a released one says nothing about this address.
            let is_stale = target.is_unbounded() && target.state().is_released();
            (target.reaches(address) && !is_stale).then(|| target.clone())
        });
        let followed = match target {
            Some(target) => Followed::Into(target),
            None if address == 0 => Followed::Unknown,
            None if self.is_unbounded() => Followed::Into(self.clone()),
            None if latched
                .with_owned(|owned| owned.extra.as_ref().is_some_and(|it| it.trusts_fields)) =>
            {
                Followed::Trusted
            }
            None => Followed::Unknown,
        };
        Ok((address, followed))
    }
}

/// Where a pointer field leads.
pub(crate) enum Followed {
    /// Into the field's target. For a field of an unbounded block that has no such target, into
    /// that same unbounded block.
    Into(Block),
    /// To memory of C's, which a caller has promised is valid.
    Trusted,
    /// To null, or to memory of which nothing is known.
    Unknown,
}
