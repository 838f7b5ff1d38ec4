//! The side table: which block each pointer field was last set to.
//!
//! The bytes of a field are untrusted, since C or a cast can overwrite them. The table only keeps
//! targets alive and lends their bounds to an address that lies within them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::latch::Latched;
use super::state::{Denied, State};
use super::{Block, Links, Owned, Target};
use crate::base::fork::Global;

const FIELD_BYTES: usize = size_of::<usize>();

impl Target {
    fn new(target: &Block, holder: &Block) -> Self {
        if target == holder { Self::Itself } else { Self::Other(target.clone()) }
    }

    fn block<'a>(&'a self, holder: &'a Block) -> &'a Block {
        match self {
            Self::Other(block) => block,
            Self::Itself => holder,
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

/// The fields of structs that C owns, by their address. Any number of views of such a struct come
/// and go, so none of them can have its table. natptr does not hear when C frees the struct: a target
/// stays until its field is set again, it is released, or the struct's owner has run its destructor.
static FIELDS_OF_C: Global<Links> = Global::new(Links(BTreeMap::new()), |_| {});
static HAS_FIELDS_OF_C: AtomicBool = AtomicBool::new(false);

fn look_at_fields_of_c<R>(look: impl FnOnce(&Links) -> Option<R>) -> Option<R> {
    HAS_FIELDS_OF_C.load(Relaxed).then(|| look(&FIELDS_OF_C.lock()))?
}

/// Like `replace_links`, for the struct at `base`.
fn replace_fields_of_c(base: usize, range: Range<usize>, mut links: Links) -> Links {
    links.0.retain(|_, target| matches!(target, Target::Other(_)));
    if links.is_empty() && !HAS_FIELDS_OF_C.load(Relaxed) {
        return links;
    }
    let mut table = FIELDS_OF_C.lock();
    let mut replaced = table.remove(base + range.start..base + range.end);
    // Entries of released targets go whenever the table has doubled since the last time.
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

/// Lets go of the targets of a struct that C has freed.
pub(crate) fn forget_fields_of_c(addresses: Range<usize>) {
    drop(replace_fields_of_c(0, addresses, Links::default()));
}

impl Latched<'_> {
    /// Whether this is a view of memory that lives on after the view's block is gone.
    #[inline(always)]
    fn is_owned_by_c(&mut self) -> bool {
        !self.state.has(State::INLINE | State::HEAP)
            && (self.block().is_unbounded()
                || self.with_owned(|owned| owned.deallocator().is_none()))
    }

    /// Lends the table that has this block's fields, and what to add to an offset for its key.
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

    /// The fields that lie wholly in `from`, as they would be at `to` in `holder`.
    pub(super) fn copy_links(&mut self, from: Range<usize>, to: usize, holder: &Block) -> Links {
        let source = self.block();
        let copied = self.with_links(|links, base| {
            let from = base + from.start..base + from.end;
            let whole = links.0.range(from.clone()).filter(|&(at, _)| at + FIELD_BYTES <= from.end);
            let moved = whole.map(|(at, target)| {
                (at - from.start + to, Target::new(target.block(source), holder))
            });
            Some(Links(moved.collect()))
        });
        copied.unwrap_or_default()
    }

    /// Puts `links` in place of the fields that overlap `range`, and returns those.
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
    /// Writes `address` at offset `at`, and keeps `target` alive from there.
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
        // Setting a field again is the usual case, and leaves the old target in `target`.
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
            // An unbounded block reaches any address, even one that C has stored since its release.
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
    /// Into the block that it was set to, or further along a trusted chain.
    Into(Block),
    /// To memory of C's, which a caller has promised is valid.
    Trusted,
    Unknown,
}
