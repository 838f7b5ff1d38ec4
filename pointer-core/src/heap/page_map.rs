//! The tags of large blocks, by the page in which each block starts.
//!
//! A tag after the block would push a power-of-two buffer into the allocator's next size class. No
//! two blocks of at least a page start in the same page, so the page's number finds the tag. The
//! map takes 4 bytes for each page, and only where a large block has started.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::budget::meter::tag::Tag;
use crate::os::pages::Mapped;

/// The size from which a block is large.
pub(super) const PAGE: usize = 4096;

const FAN_OUT: usize = 1 << 16;

type Leaf = [AtomicU32; FAN_OUT];
type Branch = [Mapped<Leaf>; FAN_OUT];

/// Covers addresses of 57 bits, the most that any processor has.
static ROOT: [Mapped<Branch>; 1 << 13] = [const { Mapped::new() }; 1 << 13];

/// The entry of one block. Only the thread that allocates or frees the block uses it, and the
/// allocator orders one block's use of an address before the next's.
pub(super) struct Entry(&'static AtomicU32);

impl Entry {
    /// The entry of a block at `address`, if there may be one.
    #[inline]
    pub(super) fn find(address: usize) -> Option<Self> {
        let [root, branch, leaf] = indexes(address);
        Some(Self(&ROOT[root].get()?[branch].get()?[leaf]))
    }

    /// `None` if the kernel has no room for the entry.
    #[inline]
    pub(super) fn make(address: usize) -> Option<Self> {
        let [root, branch, leaf] = indexes(address);
        Some(Self(&ROOT[root].get_or_map()?[branch].get_or_map()?[leaf]))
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
fn indexes(address: usize) -> [usize; 3] {
    let page = address / PAGE;
    [page / FAN_OUT / FAN_OUT % ROOT.len(), page / FAN_OUT % FAN_OUT, page % FAN_OUT]
}
