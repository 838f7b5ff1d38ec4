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
pub(crate) const MAX_BYTES: usize = 256;

/// Class `n` holds `16 n + 8` bytes, since that is what the C allocator rounds to anyway.
#[inline]
const fn class_of(len: usize) -> usize {
    (len + 7) / 16
}

type Spare = Cell<Option<NonNull<u8>>>;

/// Has no destructor of its own, so that using it takes no check.
struct Spares {
    rooms: [Spare; class_of(MAX_BYTES) + 1],
    /// Whether `FreeSpares` is yet to run on this thread. Only then may a room be kept.
    will_be_freed: Cell<bool>,
}

struct FreeSpares;

impl Drop for FreeSpares {
    fn drop(&mut self) {
        SPARES.with(|spares| {
            spares.will_be_freed.set(false);
            // SAFETY: a spare room is an unused allocation of the heap.
            spares.rooms.iter().filter_map(Cell::take).for_each(|room| unsafe { heap::free(room) });
        });
    }
}

thread_local! {
    static SPARES: Spares = const {
        Spares { rooms: [const { Cell::new(None) }; class_of(MAX_BYTES) + 1], will_be_freed: Cell::new(false) }
    };
    static FREE_SPARES: FreeSpares = const { FreeSpares };
}

/// This thread's spare room for `len` bytes, if it has one and `pay` then succeeds.
#[inline(always)]
pub(super) fn take_spare<P>(
    len: usize,
    pay: impl FnOnce() -> Option<P>,
) -> Option<(NonNull<u8>, P)> {
    SPARES.with(|spares| {
        let spare = spares.rooms.get(class_of(len)).filter(|spare| spare.get().is_some())?;
        let paid = pay()?;
        Some((spare.take()?, paid))
    })
}

/// Uninitialised room for a header and `len` bytes, which are at most [`MAX_BYTES`].
#[inline(always)]
pub(super) fn take(len: usize) -> Result<NonNull<u8>> {
    match take_spare(len, || Some(())) {
        Some((room, ())) => Ok(room),
        None => heap::allocate(size_of::<Header>() + 16 * class_of(len) + 8, heap::ALIGN),
    }
}

/// Makes `room` the spare for `len` bytes, if that place is free.
///
/// # Safety
/// As for [`put`], if it returns true.
#[inline(always)]
pub(super) unsafe fn keep(room: NonNull<u8>, len: usize) -> bool {
    SPARES.with(|spares| match spares.rooms.get(class_of(len)) {
        Some(spare) if spare.get().is_none() && spares.will_be_freed.get() => {
            spare.set(Some(room));
            true
        }
        _ => false,
    })
}

/// # Safety
/// `room` came from [`take`] for `len` bytes, and is no longer used.
#[inline(always)]
pub(super) unsafe fn put(room: NonNull<u8>, len: usize) {
    // A kept room would hide a use after free from AddressSanitizer, and outlive a run of loom.
    if !SPARES.with(|spares| spares.will_be_freed.get()) && !cfg!(any(asan, loom)) {
        let _ = FREE_SPARES.try_with(|_| SPARES.with(|spares| spares.will_be_freed.set(true)));
    }
    // SAFETY: the caller gives the room up.
    unsafe {
        if !keep(room, len) {
            heap::free(room);
        }
    }
}
