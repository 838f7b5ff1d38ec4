//! Charging and refunding one allocation of either heap, and the places where its tag is kept.
//!
//! ```text
//! small:  [ the user's bytes | tag ]
//! large:  [ the user's bytes ]        tag map: [ .. | tag | .. ]
//! ```

#![allow(unsafe_code)]

use super::samples;
use super::tag_map::{LARGE, TagEntry};
use crate::base::refusal::Heap;
use crate::budget::meter::{self, tag::Tag};

pub(super) const TAG_BYTES: usize = size_of::<Tag>();

/// The size to ask the allocator for.
#[inline(always)]
pub(super) fn size_with_tag(size: usize) -> usize {
    if size < LARGE { size + TAG_BYTES } else { size }
}

/// Where a live allocation's tag is.
#[derive(Clone, Copy)]
pub(super) struct TagPlace {
    heap: Heap,
    memory: *mut u8,
    /// The bytes that the allocation's user has.
    pub(super) size: usize,
    is_small: bool,
}

/// A tag need not be aligned.
#[repr(C, packed)]
struct StoredTag(u32);

impl TagPlace {
    /// # Safety
    /// `memory` is live while the result is used, and no other thread resizes or frees it. It has
    /// `size` bytes, which is not 0. If `is_small`, it has space for a tag after those bytes.
    #[inline(always)]
    pub(super) unsafe fn new(heap: Heap, memory: *mut u8, size: usize, is_small: bool) -> Self {
        Self { heap, memory, size, is_small }
    }

    /// Charges a new allocation to the current budget, and returns it.
    #[inline(always)]
    pub(super) fn charge(self) -> *mut u8 {
        // This function returns the allocation so that the caller can end with a jump to it, and
        // need not save a register across a call.
        #[cold]
        #[inline(never)]
        fn outside_batch(heap: Heap, memory: *mut u8, size: usize, is_small: bool) -> *mut u8 {
            let place = TagPlace { heap, memory, size, is_small };
            // If the tag map cannot get memory for the entry, the allocation stays uncharged.
            if is_small || TagEntry::make(memory.addr(), size).is_some() {
                let (tag, interval) = meter::charge(heap, size);
                let record = |interval| samples::record(memory.addr(), tag, size, interval);
                place.put(tag.with_sample(interval.is_some_and(record)));
            }
            memory
        }
        let Self { heap, memory, size, is_small } = self;
        let in_batch = || meter::charge_in_batch(heap, size);
        let charged = match is_small {
            true => in_batch().map(|tag| self.write(tag)),
            false => TagEntry::find(memory.addr(), size)
                .and_then(|entry| in_batch().map(|tag| entry.set(tag))),
        };
        if charged.is_some() { memory } else { outside_batch(heap, memory, size, is_small) }
    }

    /// Refunds an allocation that is about to be freed, and returns it.
    #[inline(always)]
    pub(super) fn refund(self) -> *mut u8 {
        #[cold]
        #[inline(never)]
        fn outside_batch(memory: *mut u8, size: usize, tag: Tag) -> *mut u8 {
            meter::refund(without_sample(tag, memory.addr()), size);
            memory
        }
        let (Self { heap, memory, size, .. }, tag) = (self, self.take());
        if meter::refund_in_batch(heap, tag, size) {
            memory
        } else {
            outside_batch(memory, size, tag)
        }
    }

    /// Calls `resize`. If that succeeds, the old allocation is refunded, and the caller charges the
    /// new one. If it returns null, the old one keeps its charge.
    #[inline(always)]
    pub(super) fn refund_if_resized(self, resize: impl FnOnce() -> *mut u8) -> *mut u8 {
        // Take the tag and the sample out first. Once `resize` has freed the address, another
        // thread may get that address and store its own tag and sample under it.
        let tag = without_sample(self.take(), self.memory.addr());
        let resized = resize();
        if resized.is_null() {
            tag.heap_account().into_iter().for_each(|_| self.put(tag));
        } else if !meter::refund_in_batch(self.heap, tag, self.size) {
            meter::refund(tag, self.size);
        }
        resized
    }

    #[inline(always)]
    fn take(self) -> Tag {
        if !self.is_small {
            return TagEntry::find(self.memory.addr(), self.size)
                .map_or(Tag::NOBODY, |entry| entry.take());
        }
        let tag = self.read();
        // `free` and `realloc` also get allocations that never had a tag, such as those of natptr's
        // own calls. The last bytes of such an allocation are its user's data, so leave them alone.
        // Erase a real tag, so that it is not found again in an untagged allocation that reuses
        // this memory.
        if self.heap == Heap::C {
            if tag.heap_account().is_none() {
                return Tag::NOBODY;
            }
            self.write(Tag::NOBODY);
        }
        tag
    }

    fn put(self, tag: Tag) {
        match self.is_small {
            true => self.write(tag),
            false => TagEntry::find(self.memory.addr(), self.size)
                .into_iter()
                .for_each(|entry| entry.set(tag)),
        }
    }

    /// The tag of a small allocation.
    #[inline(always)]
    pub(super) fn read(self) -> Tag {
        // The read is volatile because the compiler takes the allocation to end after the user's
        // bytes, and could optimize away an ordinary access beyond them.
        // SAFETY: the caller of `new` guarantees that a small allocation is live and has space for
        // a tag after `size` bytes. `StoredTag` needs no alignment.
        Tag(unsafe { self.memory.add(self.size).cast::<StoredTag>().read_volatile() }.0
            ^ self.mask())
    }

    #[inline(always)]
    fn write(self, tag: Tag) {
        // SAFETY: the caller of `new` guarantees that a small allocation is live and has space for
        // a tag after `size` bytes.
        unsafe { self.memory.add(self.size).cast::<u32>().write_unaligned(tag.0 ^ self.mask()) };
        // The volatile read keeps the compiler from dropping the write, and is cheaper than an
        // unaligned volatile write.
        self.read();
    }

    /// What a stored tag is XORed with. For a C allocation this is its address, so a tag that is
    /// copied into another allocation is unlikely to name a heap account there.
    #[inline(always)]
    fn mask(self) -> u32 {
        if self.heap == Heap::C { self.memory.addr() as u32 } else { 0 }
    }
}

#[inline(always)]
fn without_sample(tag: Tag, address: usize) -> Tag {
    if tag.is_sampled() {
        samples::forget(address);
    }
    tag.with_sample(false)
}
