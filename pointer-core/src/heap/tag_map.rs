//! The tags of large blocks, by the stretch of addresses in which each block starts.
//!
//! A tag after the block would push a power-of-two buffer into the allocator's next size class. No
//! two blocks of at least 512 bytes start in the same stretch of 512, so the stretch's number finds
//! the tag. Blocks of a page or more have a coarser map, which takes a thousandth of their size.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::budget::meter::tag::Tag;
use crate::os::pages::Mapped;

/// The size from which a block is large.
pub(super) const LARGE: usize = 512;
const PAGE: usize = 4096;

const FAN_OUT: usize = 1 << 16;

type Leaf = [AtomicU32; FAN_OUT];
type Branch = [Mapped<Leaf>; FAN_OUT];

/// The fine map and the coarse one. Each covers 57 bits of address, the most that any processor has.
static ROOTS: [Mapped<Branch>; 2 * FAN_OUT] = [const { Mapped::new() }; 2 * FAN_OUT];

/// The entry of one block. Only the thread that allocates or frees the block uses it, and the
/// allocator orders one block's use of an address before the next's.
pub(super) struct Entry(&'static AtomicU32);

impl Entry {
    /// The entry of a block at `address`, if there may be one.
    #[inline]
    pub(super) fn find(address: usize, size: usize) -> Option<Self> {
        let [root, branch, leaf] = indexes(address, size);
        Some(Self(&ROOTS[root].get()?[branch].get()?[leaf]))
    }

    /// `None` if the kernel has no room for the entry.
    #[inline]
    pub(super) fn make(address: usize, size: usize) -> Option<Self> {
        let [root, branch, leaf] = indexes(address, size);
        Some(Self(&ROOTS[root].get_or_map()?[branch].get_or_map()?[leaf]))
    }

    #[inline]
    pub(super) fn set(&self, tag: Tag) {
        self.0.store(tag.0, Relaxed);
    }

    #[inline]
    pub(super) fn take(&self) -> Tag {
        let tag = Tag(self.0.load(Relaxed));
        self.set(Tag::NOBODY);
        tag
    }
}

#[inline]
fn indexes(address: usize, size: usize) -> [usize; 3] {
    let (map, stretch) = if size < PAGE { (0, address / LARGE) } else { (FAN_OUT, address / PAGE) };
    [map + stretch / FAN_OUT / FAN_OUT % FAN_OUT, stretch / FAN_OUT % FAN_OUT, stretch % FAN_OUT]
}
