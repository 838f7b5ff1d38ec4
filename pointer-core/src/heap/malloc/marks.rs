//! Which of C's small allocations have a tag, and where.
//!
//! `free` also gets allocations that never had a tag, such as a pointer's payload after `untrack`. Their
//! last bytes are their user's, and no look at those could tell. So a table has one byte, a *mark*, for
//! every 32 bytes of addresses. A tagged allocation has at least 24, and no allocator
//! starts another so close to it.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use crate::os::pages::Mapped;

const STRETCH: usize = 32;
/// A mark holds an allocation's cost in these units.
const UNIT: usize = 8;

/// A leaf takes 16 MiB of addresses, of which only the touched pages take memory.
const LEAF_LEN: usize = 1 << 24;
const LEAVES: usize = (1 << 48) / STRETCH / LEAF_LEN;

static MARKS: [Mapped<[AtomicU8; LEAF_LEN]>; LEAVES] = [const { Mapped::new() }; LEAVES];

/// Linux gives no allocator an address beyond 48 bits.
#[inline(always)]
fn leaf_of(address: usize) -> &'static Mapped<[AtomicU8; LEAF_LEN]> {
    &MARKS[address / STRETCH / LEAF_LEN % LEAVES]
}

/// The mark of one allocation. Relaxed accesses suffice, as they do for the tag map.
#[derive(Clone, Copy)]
pub(super) struct Mark(&'static AtomicU8);

impl Mark {
    /// `None` if the mark's leaf was never mapped.
    #[inline(always)]
    pub(super) fn find(address: usize) -> Option<Self> {
        Some(Self::within(leaf_of(address).get()?, address))
    }

    /// Like [`find`](Self::find), but maps the leaf if need be. `None` if the kernel refuses that.
    pub(super) fn make(address: usize) -> Option<Self> {
        Some(Self::within(leaf_of(address).get_or_map()?, address))
    }

    #[inline(always)]
    fn within(leaf: &'static [AtomicU8; LEAF_LEN], address: usize) -> Self {
        Self(&leaf[address / STRETCH % LEAF_LEN])
    }

    /// The cost of the allocation, if it has a tag.
    #[inline(always)]
    pub(super) fn cost(self) -> Option<usize> {
        Some(usize::from(self.0.load(Relaxed)) * UNIT).filter(|&cost| cost > 0)
    }

    #[inline(always)]
    pub(super) fn set(self, cost: usize) {
        self.0.store((cost / UNIT) as u8, Relaxed);
    }

    #[inline(always)]
    pub(super) fn clear(self) {
        self.0.store(0, Relaxed);
    }
}
