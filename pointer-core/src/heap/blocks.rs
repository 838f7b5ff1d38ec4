//! Charging and refunding one block of either heap, and the places where its tag is kept.
//!
//! ```text
//! small block:  [ the user's bytes | tag ]
//! large block:  [ the user's bytes ]        page map: [ .. | tag | .. ]
//! ```

#![allow(unsafe_code)]

use super::page_map::{Entry, PAGE};
use super::samples;
use crate::base::refusal::Heap;
use crate::budget::meter::{self, tag::Tag};

pub(super) const TAG_BYTES: usize = size_of::<Tag>();

/// The size to ask the allocator for.
#[inline(always)]
pub(super) fn with_room_for_tag(size: usize) -> usize {
    if size < PAGE { size + TAG_BYTES } else { size }
}

/// Where a live block's tag is.
#[derive(Clone, Copy)]
pub(super) struct Place {
    heap: Heap,
    block: *mut u8,
    /// The bytes that the block's user has.
    pub(super) size: usize,
    is_small: bool,
}

/// A tag need not be aligned.
#[repr(C, packed)]
struct StoredTag(u32);

impl Place {
    /// # Safety
    /// `block` is live while this is used, and no other thread resizes or frees it. It has `size`
    /// bytes, which is not 0, and is large or has room for a tag after them.
    #[inline(always)]
    pub(super) unsafe fn new(heap: Heap, block: *mut u8, size: usize, is_small: bool) -> Self {
        Self { heap, block, size, is_small }
    }

    /// Charges a new block to the current budget.
    #[inline(always)]
    pub(super) fn charge(self) {
        #[inline(never)]
        fn charge_large(heap: Heap, address: usize, size: usize) {
            if let Some(entry) = Entry::make(address) {
                entry.set(new_tag(heap, address, size));
            }
        }
        match self.is_small {
            true => self.write(new_tag(self.heap, self.block.addr(), self.size)),
            false => charge_large(self.heap, self.block.addr(), self.size),
        }
    }

    /// Refunds a block that is about to be freed.
    #[inline(always)]
    pub(super) fn refund(self) {
        #[inline(never)]
        fn outside_batch(tag: Tag, address: usize, size: usize) {
            meter::refund(without_sample(tag, address), size);
        }
        let tag = self.take();
        if !meter::refund_in_batch(tag, self.size) {
            outside_batch(tag, self.block.addr(), self.size);
        }
    }

    /// Refunds the block if `resize` returns a new one, which the caller then charges.
    #[inline(always)]
    pub(super) fn refund_if_resized(self, resize: impl FnOnce() -> *mut u8) -> *mut u8 {
        // Once `resize` has freed the address, another thread may use its entries.
        let tag = without_sample(self.take(), self.block.addr());
        let resized = resize();
        if resized.is_null() {
            self.put_back(tag);
        } else if !meter::refund_in_batch(tag, self.size) {
            meter::refund(tag, self.size);
        }
        resized
    }

    #[inline(always)]
    fn take(self) -> Tag {
        if !self.is_small {
            return Entry::find(self.block.addr()).map_or(Tag::NOBODY, |entry| entry.take());
        }
        let tag = self.read();
        // `free` also gets blocks that never had a tag, and must not find an old one in those.
        if self.heap == Heap::C {
            self.write(Tag::NOBODY);
        }
        tag
    }

    #[cold]
    fn put_back(self, tag: Tag) {
        match self.is_small {
            true => self.write(tag),
            false => Entry::find(self.block.addr()).into_iter().for_each(|entry| entry.set(tag)),
        }
    }

    /// The tag of a small block.
    #[inline(always)]
    pub(super) fn read(self) -> Tag {
        // The compiler knows only of the user's bytes, and could fold an ordinary access past them.
        // SAFETY: the promise made to `new`.
        Tag(unsafe { self.block.add(self.size).cast::<StoredTag>().read_volatile() }.0
            ^ self.mask())
    }

    #[inline(always)]
    fn write(self, tag: Tag) {
        // SAFETY: the promise made to `new`.
        unsafe {
            self.block
                .add(self.size)
                .cast::<StoredTag>()
                .write_volatile(StoredTag(tag.0 ^ self.mask()))
        }
    }

    /// Ties a C block's tag to its address, so that a copy of the tag means nothing elsewhere.
    #[inline(always)]
    fn mask(self) -> u32 {
        if self.heap == Heap::C { self.block.addr() as u32 } else { 0 }
    }
}

#[inline(always)]
fn new_tag(heap: Heap, address: usize, size: usize) -> Tag {
    #[inline(never)]
    fn outside_batch(heap: Heap, address: usize, size: usize) -> Tag {
        let (tag, interval) = meter::charge(heap, size);
        tag.with_sample(
            interval.is_some_and(|interval| samples::record(address, tag, size, interval)),
        )
    }
    meter::charge_in_batch(heap, size).unwrap_or_else(|| outside_batch(heap, address, size))
}

#[inline(always)]
fn without_sample(tag: Tag, address: usize) -> Tag {
    if tag.is_sampled() {
        samples::forget(address);
    }
    tag.with_sample(false)
}
