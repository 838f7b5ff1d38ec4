//! Charging and refunding one allocation of either heap, and the places where its tag is kept.
//!
//! ```text
//! small:  [ the user's bytes | tag ]
//! large:  [ the user's bytes ]        tag map: [ .. | tag | .. ]
//! ```

#![allow(unsafe_code)]

use super::tag_map::{LARGE, TagEntry};
use super::{overflow, samples};
use crate::base::refusal::Heap;
use crate::budget::meter;
use crate::budget::meter::tag::{TAG_BYTES, Tag};

/// The size to ask the allocator for.
#[inline(always)]
pub(super) fn size_with_tag(size: usize) -> usize {
    if size < LARGE { size + TAG_BYTES } else { size }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum TagPlace {
    AfterBytes,
    /// Also after the bytes, whatever their number, since the map would take RAM.
    InFile,
    InMap,
}

/// A live allocation that has a place for a tag.
#[derive(Clone, Copy)]
pub(super) struct Tagged {
    heap: Heap,
    memory: *mut u8,
    /// The bytes that the allocation's user has.
    size: usize,
    /// The bytes that it is charged.
    cost: u64,
    place: TagPlace,
}

/// A tag need not be aligned.
#[repr(C, packed)]
struct StoredTag(u32);

impl Tagged {
    /// # Safety
    /// `memory` is live while the result is used, and no other thread resizes or frees it. It has
    /// `size` bytes. If its tag is in the map, those are at least [`LARGE`]. Otherwise it has space
    /// for a tag after them.
    #[inline(always)]
    pub(super) unsafe fn new(
        heap: Heap,
        memory: *mut u8,
        size: usize,
        cost: u64,
        place: TagPlace,
    ) -> Self {
        Self { heap, memory, size, cost, place }
    }

    /// Charges a new allocation to the current budget, and returns it.
    #[inline(always)]
    pub(super) fn charge(self) -> *mut u8 {
        let in_batch = || meter::charge_in_batch(self.heap, self.cost);
        let charged = match self.place {
            TagPlace::AfterBytes => in_batch().map(|tag| _ = self.write(tag)),
            TagPlace::InMap => self.entry().and_then(|entry| in_batch().map(|tag| entry.set(tag))),
            TagPlace::InFile => None,
        };
        if charged.is_some() { self.memory } else { self.charge_outside_batch() }
    }

    #[cold]
    #[inline(never)]
    fn charge_outside_batch(self) -> *mut u8 {
        let (Self { heap, memory, size, cost, place }, address) = (self, self.memory.addr());
        // If the tag map cannot get memory for the entry, the allocation stays uncharged.
        let entry = (place == TagPlace::InMap).then(|| TagEntry::make(address, size));
        if !matches!(entry, Some(None)) {
            let (tag, interval) = meter::charge(heap, cost, overflow::left_in_ram());
            let is_sampled = interval.is_some_and(|it| samples::record(address, tag, cost, it));
            let tag = tag.with(is_sampled, place == TagPlace::InFile);
            entry.flatten().map_or_else(|| _ = self.write(tag), |entry| entry.set(tag));
        }
        memory
    }

    /// Refunds an allocation with its tag after its bytes, if an open batch can take it. It then is
    /// not in the overflow file.
    #[inline(always)]
    pub(super) fn refund_in_batch(self) -> bool {
        meter::refund_in_batch(self.heap, self.read(), self.cost)
    }

    /// Refunds an allocation that is about to be freed.
    #[inline(always)]
    pub(super) fn refund(self) {
        self.refund_to(self.take());
    }

    /// Calls `resize`. If that succeeds, the old allocation is refunded, and the caller charges the
    /// new one. If it returns null, the old one keeps its charge.
    #[inline(always)]
    pub(super) fn refund_if_resized(self, resize: impl FnOnce() -> *mut u8) -> *mut u8 {
        // Take the tag and the sample out first. Once `resize` has freed the address, another
        // thread may get that address and store its own tag and sample under it.
        let (tag, resized) = (self.take(), resize());
        if !resized.is_null() {
            self.refund_to(tag);
        } else if self.place == TagPlace::InMap {
            self.entry().into_iter().for_each(|entry| entry.set(tag));
        }
        resized
    }

    #[inline(always)]
    fn refund_to(self, tag: Tag) {
        if !meter::refund_in_batch(self.heap, tag, self.cost) {
            meter::refund(tag, self.cost);
        }
    }

    /// This writes nothing to the allocation.
    #[inline(always)]
    fn take(self) -> Tag {
        let tag = match self.place {
            TagPlace::InMap => self.entry().map_or(Tag::NOBODY, |entry| entry.take()),
            _ => self.read(),
        };
        if tag.is_sampled() {
            samples::forget(self.memory.addr());
        }
        tag
    }

    #[inline(always)]
    fn entry(self) -> Option<TagEntry> {
        TagEntry::find(self.memory.addr(), self.size)
    }

    #[inline(always)]
    fn read(self) -> Tag {
        debug_assert!(self.place != TagPlace::InMap);
        // The read is volatile because the compiler takes the allocation to end after the user's
        // bytes, and could optimize away an ordinary access beyond them.
        // SAFETY: the caller of `new` guarantees that the allocation is live and has space for a tag
        // after `size` bytes. `StoredTag` needs no alignment.
        Tag(unsafe { self.memory.add(self.size).cast::<StoredTag>().read_volatile() }.0)
    }

    /// Stores the tag after the bytes of a new allocation, and returns that.
    #[inline(always)]
    pub(super) fn write(self, tag: Tag) -> *mut u8 {
        // SAFETY: the caller of `new` guarantees that the allocation is live and has space for a tag
        // after `size` bytes.
        unsafe { self.memory.add(self.size).cast::<u32>().write_unaligned(tag.0) };
        // The volatile read keeps the compiler from dropping the write, and is cheaper than an
        // unaligned volatile write. C's allocations are out of the compiler's sight anyway.
        if self.heap == Heap::Rust {
            self.read();
        }
        self.memory
    }
}
