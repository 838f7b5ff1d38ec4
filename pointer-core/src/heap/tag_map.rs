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

/// A leaf is 16 MiB of addresses, of which only the touched pages take memory.
const LEAF_LEN: usize = 1 << 22;
/// Linux hands out no address beyond 48 bits, unless a program asks for one.
const ADDRESSES: usize = 1 << 48;

type Leaf = Mapped<[AtomicU32; LEAF_LEN]>;

static FINE: [Leaf; ADDRESSES / LARGE / LEAF_LEN] =
    [const { Mapped::new() }; ADDRESSES / LARGE / LEAF_LEN];
static COARSE: [Leaf; ADDRESSES / PAGE / LEAF_LEN] =
    [const { Mapped::new() }; ADDRESSES / PAGE / LEAF_LEN];

/// The entry of one block. Only the thread that allocates or frees the block uses it, and the
/// allocator orders one block's use of an address before the next's.
pub(super) struct TagEntry(&'static AtomicU32);

impl TagEntry {
    /// The entry of a block at `address`, if there may be one.
    #[inline]
    pub(super) fn find(address: usize, size: usize) -> Option<Self> {
        locate(address, size, Mapped::get)
    }

    /// `None` if the kernel has no room for the entry.
    #[inline]
    pub(super) fn make(address: usize, size: usize) -> Option<Self> {
        locate(address, size, Mapped::get_or_map)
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

#[inline(always)]
fn locate(
    address: usize,
    size: usize,
    open: impl Fn(&Leaf) -> Option<&'static [AtomicU32; LEAF_LEN]>,
) -> Option<TagEntry> {
    let entry = |map: &[Leaf], stretch: usize| {
        Some(TagEntry(&open(map.get(stretch / LEAF_LEN)?)?[stretch % LEAF_LEN]))
    };
    if size < PAGE { entry(&FINE, address / LARGE) } else { entry(&COARSE, address / PAGE) }
}
