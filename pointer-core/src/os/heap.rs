//! The C allocator. Payloads come from it so that C code may treat them as its own.
//!
//! A payload is charged to a budget already. Its calls are therefore marked as [own calls](own_call),
//! which `charge_malloc!` does not charge again. Only the functions that end in `_for_c` use
//! `malloc` as a C library does.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ptr::NonNull;

use super::backend::aligned;
use super::own_call::own_call;
use crate::base::error::{Error, Result};

/// The alignment that `malloc` gives to every request of at least this size.
pub(crate) const ALIGN: usize = 16;

#[inline]
fn checked(block: *mut c_void, bytes: usize) -> Result<NonNull<u8>> {
    NonNull::new(block.cast()).ok_or_else(|| Error::allocator(bytes))
}

/// Uninitialised bytes, aligned to `align`, which is a power of two.
#[inline]
pub(crate) fn allocate(bytes: usize, align: usize) -> Result<NonNull<u8>> {
    // Some allocators align smaller requests less, or answer 0 with null.
    let size = bytes.max(ALIGN);
    let block = if align <= ALIGN {
        // SAFETY: `malloc` accepts any size.
        own_call(|| unsafe { libc::malloc(size) })
    } else {
        own_call(|| aligned::allocate(size, align))
    };
    checked(block, bytes)
}

/// Zeroed bytes, aligned to `align`, which is a power of two.
#[inline]
pub(crate) fn allocate_zeroed(bytes: usize, align: usize) -> Result<NonNull<u8>> {
    if align <= ALIGN {
        // SAFETY: `calloc` accepts any size.
        return checked(own_call(|| unsafe { libc::calloc(bytes.max(ALIGN), 1) }), bytes);
    }
    let block = allocate(bytes, align)?;
    // SAFETY: the block is new and holds at least `bytes` bytes.
    unsafe { block.write_bytes(0, bytes) };
    Ok(block)
}

/// Resizes a block to `new` bytes aligned to `align`, and keeps its first `old.size()` bytes as far
/// as they fit. On failure the old block stays as it was.
///
/// # Safety
/// `block` came from [`allocate`] with the alignment of `old`, holds at least its size, and is not
/// used again if this succeeds.
#[cfg(feature = "allocator-api2")]
pub(crate) unsafe fn resize(
    block: NonNull<u8>,
    old: std::alloc::Layout,
    new: usize,
    align: usize,
) -> Result<NonNull<u8>> {
    // SAFETY: the caller's promise. A new block cannot overlap the old one.
    unsafe {
        if align <= ALIGN && special_free(old.align()).is_none() {
            return checked(own_call(|| libc::realloc(block.as_ptr().cast(), new.max(ALIGN))), new);
        }
        let resized = allocate(new, align)?;
        resized.copy_from_nonoverlapping(block, old.size().min(new));
        free_aligned(block, old.align());
        Ok(resized)
    }
}

/// Zeroed bytes that count in the C heap.
pub(crate) fn allocate_for_c(bytes: usize) -> Result<NonNull<u8>> {
    // SAFETY: `calloc` accepts any size.
    checked(unsafe { libc::calloc(bytes.max(ALIGN), 1) }, bytes)
}

/// Resizes a block and zeroes what it gained. On failure the old block stays as it was.
///
/// # Safety
/// `block` counts in the C heap, holds `old` bytes, and is not used again if this succeeds.
pub(crate) unsafe fn resize_for_c(
    block: NonNull<u8>,
    old: usize,
    new: usize,
) -> Result<NonNull<u8>> {
    // SAFETY: the caller gives up a live block of this allocator.
    let block = checked(unsafe { libc::realloc(block.as_ptr().cast(), new.max(ALIGN)) }, new)?;
    if new > old {
        // SAFETY: the block now holds `new` bytes.
        unsafe { block.add(old).write_bytes(0, new - old) };
    }
    Ok(block)
}

/// The function that frees a block of this alignment, where `free` cannot. Windows has one.
#[inline]
pub(crate) fn special_free(align: usize) -> Option<unsafe extern "C" fn(*mut c_void)> {
    aligned::SPECIAL_FREE.filter(|_| align > ALIGN)
}

/// # Safety
/// `block` came from this module with the alignment `align`, and is not used again.
#[inline]
pub(crate) unsafe fn free_aligned(block: NonNull<u8>, align: usize) {
    // SAFETY: the caller gives the block up, and its alignment selects the function that frees it.
    unsafe {
        match special_free(align) {
            Some(special_free) => special_free(block.as_ptr().cast()),
            None => free(block),
        }
    }
}

/// # Safety
/// `block` came from this module, needs no [`special_free`], and is not used again.
#[inline]
pub(crate) unsafe fn free(block: NonNull<u8>) {
    // SAFETY: both functions ask the same of their caller.
    own_call(|| unsafe { free_for_c(block) });
}

/// # Safety
/// As for [`free`].
#[inline]
pub(crate) unsafe fn free_for_c(block: NonNull<u8>) {
    // SAFETY: the caller gives up a live block of `malloc`.
    unsafe { libc::free(block.as_ptr().cast()) }
}

/// What glibc's allocator takes for a block of `bytes`: a word of header, rounded up to 16 bytes
/// and to at least 32, or to whole pages for a block that is large enough to be mapped alone. For
/// other allocators this is an estimate.
#[inline(always)]
pub(crate) fn footprint(bytes: u64) -> u64 {
    const MAPPED_ALONE: u64 = 128 << 10;
    match bytes {
        ..MAPPED_ALONE => ((bytes + 8 + 15) & !15).max(32),
        _ => bytes.saturating_add(16 + 4095) & !4095,
    }
}
