//! Room for a header with its payload behind it.
//!
//! Each thread keeps the last room of each size that it freed, which spares a temporary the trip
//! through `malloc`. Keeping only one costs a burst of allocations next to nothing.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr::NonNull;

use super::Header;
use crate::error::Result;
use crate::os::heap;

/// The largest payload that shares an allocation with its header.
pub(super) const MAX_BYTES: usize = 256;

/// Class `n` holds `16 n + 8` bytes, since that is what the C allocator rounds to anyway.
#[inline]
const fn class_of(len: usize) -> usize {
    (len + 7) / 16
}

struct Spares([Cell<Option<NonNull<u8>>>; class_of(MAX_BYTES) + 1]);

impl Drop for Spares {
    fn drop(&mut self) {
        // SAFETY: a spare room is an unused allocation of the heap.
        self.0.iter().filter_map(Cell::take).for_each(|room| unsafe { heap::free(room) });
    }
}

thread_local! {
    static SPARES: Spares = const { Spares([const { Cell::new(None) }; class_of(MAX_BYTES) + 1]) };
}

/// Puts `room` in the place of this thread's spare for `len` bytes, and returns what is left over.
#[inline(always)]
fn exchange(len: usize, room: Option<NonNull<u8>>) -> Option<NonNull<u8>> {
    // A kept room would hide a use after free from AddressSanitizer.
    let kept = |spares: &Spares| {
        spares
            .0
            .get(class_of(len))
            .filter(|_| !cfg!(asan))
            .map_or(room, |spare| spare.replace(room))
    };
    SPARES.try_with(kept).unwrap_or(room)
}

/// Uninitialised room for a header and `len` bytes, which are at most [`MAX_BYTES`].
#[inline(always)]
pub(super) fn take(len: usize) -> Result<NonNull<u8>> {
    match exchange(len, None) {
        Some(room) => Ok(room),
        None => heap::allocate(size_of::<Header>() + 16 * class_of(len) + 8, heap::ALIGN),
    }
}

/// # Safety
/// `room` came from [`take`] for `len` bytes, and is no longer used.
#[inline(always)]
pub(super) unsafe fn put(room: NonNull<u8>, len: usize) {
    if let Some(surplus) = exchange(len, Some(room)) {
        // SAFETY: it is the caller's room or an older spare, and unused either way.
        unsafe { heap::free(surplus) };
    }
}
