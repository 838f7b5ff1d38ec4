//! The C allocator. Payloads come from it so that C code may treat them as its own.
//!
//! A payload is charged to a budget already, so it comes from [`uncharged`]. Only the functions that end
//! in `_for_c` use `malloc` as a C library does.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ptr::NonNull;

use super::own_call::own_call;
use super::platform::aligned;
#[cfg(charges_malloc)]
pub(crate) use super::platform::{next_allocator as uncharged, recycled};
use crate::base::error::{Error, Result};

/// Only a charged `malloc` lets a thread keep freed allocations.
#[cfg(not(charges_malloc))]
pub(crate) mod recycled {
    pub(crate) fn start() {}

    pub(crate) fn stop() {}

    pub(crate) fn take(_cost: usize) -> Option<*mut u8> {
        None
    }

    pub(crate) unsafe fn keep(_memory: *mut u8, _cost: usize) -> bool {
        false
    }
}

/// C's functions, where nothing charges them.
#[cfg(not(charges_malloc))]
pub(crate) mod uncharged {
    pub(crate) use libc::{calloc, free, malloc, realloc};
}

/// What glibc keeps before each allocation.
pub(crate) const HEADER: usize = 8;
/// The alignment that `malloc` gives to every request of at least this size.
pub(crate) const ALIGN: usize = 16;

#[inline]
fn checked(memory: *mut c_void, bytes: usize) -> Result<NonNull<u8>> {
    NonNull::new(memory.cast()).ok_or_else(|| Error::allocator(bytes))
}

/// Uninitialised bytes, aligned to `align`, which is a power of two.
#[inline]
pub(crate) fn allocate(bytes: usize, align: usize) -> Result<NonNull<u8>> {
    // Some allocators align smaller requests less, or answer 0 with null.
    let size = bytes.max(ALIGN);
    let memory = if align <= ALIGN {
        // SAFETY: `malloc` accepts any size.
        unsafe { uncharged::malloc(size) }
    } else {
        own_call(|| aligned::allocate(size, align))
    };
    checked(memory, bytes)
}

/// Zeroed bytes, aligned to `align`, which is a power of two.
#[inline]
pub(crate) fn allocate_zeroed(bytes: usize, align: usize) -> Result<NonNull<u8>> {
    if align <= ALIGN {
        // SAFETY: `calloc` accepts any size.
        return checked(unsafe { uncharged::calloc(bytes.max(ALIGN), 1) }, bytes);
    }
    let memory = allocate(bytes, align)?;
    // SAFETY: the allocation is new and holds at least `bytes` bytes.
    unsafe { memory.write_bytes(0, bytes) };
    Ok(memory)
}

/// Resizes an allocation to `new` bytes aligned to `align`, and keeps its first `old.size()` bytes
/// as far as they fit. On failure the old allocation stays as it was.
///
/// # Safety
/// `memory` came from [`allocate`] with the alignment of `old`, holds at least its size, and is not
/// used again if this succeeds.
#[cfg(feature = "allocator-api2")]
pub(crate) unsafe fn resize(
    memory: NonNull<u8>,
    old: std::alloc::Layout,
    new: usize,
    align: usize,
) -> Result<NonNull<u8>> {
    // SAFETY: the caller's promise. A new allocation cannot overlap the old one.
    unsafe {
        if align <= ALIGN && special_free(old.align()).is_none() {
            return checked(uncharged::realloc(memory.as_ptr().cast(), new.max(ALIGN)), new);
        }
        let resized = allocate(new, align)?;
        resized.copy_from_nonoverlapping(memory, old.size().min(new));
        free_aligned(memory, old.align());
        Ok(resized)
    }
}

/// Zeroed bytes that count in the C heap.
pub(crate) fn allocate_for_c(bytes: usize) -> Result<NonNull<u8>> {
    // SAFETY: `calloc` accepts any size.
    checked(unsafe { libc::calloc(bytes.max(ALIGN), 1) }, bytes)
}

/// Resizes an allocation and zeroes what it gained. On failure the old allocation stays as it was.
///
/// # Safety
/// `memory` counts in the C heap, holds `old` bytes, and is not used again if this succeeds.
pub(crate) unsafe fn resize_for_c(
    memory: NonNull<u8>,
    old: usize,
    new: usize,
) -> Result<NonNull<u8>> {
    // SAFETY: the caller gives up live memory from this allocator.
    let memory = checked(unsafe { libc::realloc(memory.as_ptr().cast(), new.max(ALIGN)) }, new)?;
    if new > old {
        // SAFETY: the allocation now holds `new` bytes.
        unsafe { memory.add(old).write_bytes(0, new - old) };
    }
    Ok(memory)
}

/// The function that frees an allocation of this alignment, where `free` cannot. Windows has one.
#[inline]
pub(crate) fn special_free(align: usize) -> Option<unsafe extern "C" fn(*mut c_void)> {
    aligned::SPECIAL_FREE.filter(|_| align > ALIGN)
}

/// # Safety
/// `memory` came from this module with the alignment `align`, and is not used again.
#[inline]
pub(crate) unsafe fn free_aligned(memory: NonNull<u8>, align: usize) {
    // SAFETY: the caller gives the allocation up, and its alignment selects the function that frees
    // it.
    unsafe {
        match special_free(align) {
            Some(special_free) => special_free(memory.as_ptr().cast()),
            None => free(memory),
        }
    }
}

/// # Safety
/// `memory` came from this module, needs no [`special_free`], and is not used again.
#[inline]
pub(crate) unsafe fn free(memory: NonNull<u8>) {
    // SAFETY: the caller gives up live memory from that allocator.
    unsafe { uncharged::free(memory.as_ptr().cast()) }
}

/// # Safety
/// `memory` came from `malloc`, and is not used again.
#[inline]
pub(crate) unsafe fn free_for_c(memory: NonNull<u8>) {
    // SAFETY: the caller gives up live memory from `malloc`.
    unsafe { libc::free(memory.as_ptr().cast()) }
}

/// What glibc's allocator takes for an allocation of `bytes`: a word of header, rounded up to 16
/// bytes and to at least 32, or to whole pages for an allocation that is large enough to be mapped
/// alone. For other allocators this is an estimate.
#[inline(always)]
pub(crate) fn footprint(bytes: u64) -> u64 {
    const MAPPED_ALONE: u64 = 128 << 10;
    match bytes {
        ..MAPPED_ALONE => ((bytes + HEADER as u64 + 15) & !15).max(32),
        _ => bytes.saturating_add(16 + 4095) & !4095,
    }
}
