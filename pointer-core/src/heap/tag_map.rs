//! The tags of large allocations, in a table that is indexed by the allocation's address.
//!
//! A tag after the allocation would push a power-of-two buffer into the allocator's next size
//! class. So large allocations keep their tags here. The address space is divided into stretches of
//! 512 bytes, with one entry each. No two allocations of at least 512 bytes start in the same
//! stretch, so each allocation has an entry to itself.
//!
//! Allocations of a page or more use a second map, whose stretches are pages. That map takes only a
//! thousandth of the allocations' size.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::budget::meter::tag::Tag;
use crate::os::pages::Mapped;

/// The size from which an allocation is large. Under a sanitizer all are, since a tag after the bytes
/// would hide a small overrun. Its allocations are at least 16 bytes apart.
pub(super) const LARGE: usize = if cfg!(sanitized) { 1 } else { 512 };
const STRETCH: usize = if cfg!(sanitized) { 16 } else { LARGE };
const PAGE: usize = 4096;

/// The number of entries in a *leaf*, a part of a map that is mapped on first use. A leaf spans 16
/// MiB, of which only the touched pages take memory.
const LEAF_LEN: usize = 1 << 22;
/// Linux hands out no address beyond 48 bits, unless a program asks for one.
const ADDRESSES: usize = 1 << 48;

type Leaf = Mapped<[AtomicU32; LEAF_LEN]>;

static FINE: [Leaf; ADDRESSES / STRETCH / LEAF_LEN] =
    [const { Mapped::new() }; ADDRESSES / STRETCH / LEAF_LEN];
static COARSE: [Leaf; ADDRESSES / PAGE / LEAF_LEN] =
    [const { Mapped::new() }; ADDRESSES / PAGE / LEAF_LEN];

/// The entry of one allocation.
///
/// Relaxed accesses suffice. Only the thread that makes or frees the allocation uses the entry. If
/// another allocation later gets the same address, the inner allocator orders the free before that
/// allocation.
pub(super) struct TagEntry(&'static AtomicU32);

impl TagEntry {
    /// The entry of an allocation at `address`. `None` if its leaf was never mapped.
    #[inline]
    pub(super) fn find(address: usize, size: usize) -> Option<Self> {
        locate(address, size, Mapped::get)
    }

    /// Like [`find`](Self::find), but maps the leaf if need be. `None` if the kernel refuses that.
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
    if size < PAGE { entry(&FINE, address / STRETCH) } else { entry(&COARSE, address / PAGE) }
}
