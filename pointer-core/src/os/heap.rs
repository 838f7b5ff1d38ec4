//! The C allocator. Payloads come from it so that C code may treat them as its own.
//!
//! A payload is charged as a pointer, so its calls are [own calls](own_call), which a charged
//! `malloc` lets pass. Only the functions that end in `_for_c` use `malloc` as a C library does.

#![allow(unsafe_code)]

use std::ptr::NonNull;

use super::own_call::own_call;
use crate::base::error::{Error, Result};

/// The alignment that `malloc` gives to every request of at least this size.
pub(crate) const ALIGN: usize = 16;

#[inline]
fn checked(block: *mut libc::c_void, bytes: usize) -> Result<NonNull<u8>> {
    NonNull::new(block.cast()).ok_or_else(|| Error::allocator(bytes))
}

/// Uninitialised bytes, aligned to `align`, which is a power of two.
#[inline]
pub(crate) fn allocate(bytes: usize, align: usize) -> Result<NonNull<u8>> {
    // Some allocators align smaller requests less, or answer 0 with null.
    let size = bytes.max(ALIGN);
    let mut block = std::ptr::null_mut();
    if align <= ALIGN {
        // SAFETY: `malloc` accepts any size.
        block = own_call(|| unsafe { libc::malloc(size) });
    } else {
        // SAFETY: `block` is a valid place for the result. On failure it stays null.
        own_call(|| unsafe { libc::posix_memalign(&mut block, align, size) });
    }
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

/// Resizes a block to `new` bytes, and keeps its first `kept` bytes as far as they fit. On failure
/// the old block stays as it was.
///
/// # Safety
/// `block` came from [`allocate`], holds `kept` bytes, and is not used again if this succeeds.
#[cfg(feature = "allocator-api2")]
pub(crate) unsafe fn resize(
    block: NonNull<u8>,
    kept: usize,
    new: usize,
    align: usize,
) -> Result<NonNull<u8>> {
    // SAFETY: the caller's promise. A new block cannot overlap the old one.
    unsafe {
        if align <= ALIGN {
            return checked(own_call(|| libc::realloc(block.as_ptr().cast(), new.max(ALIGN))), new);
        }
        let resized = allocate(new, align)?;
        resized.copy_from_nonoverlapping(block, kept.min(new));
        free(block);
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

/// # Safety
/// `block` came from this module and is not used again.
#[inline]
pub(crate) unsafe fn free(block: NonNull<u8>) {
    // SAFETY: the caller's promise.
    own_call(|| unsafe { free_for_c(block) });
}

/// # Safety
/// As for [`free`].
#[inline]
pub(crate) unsafe fn free_for_c(block: NonNull<u8>) {
    // SAFETY: the caller's promise.
    unsafe { libc::free(block.as_ptr().cast()) }
}

/// What glibc's allocator takes for a block of `bytes`: a word of header, rounded up to 16 bytes
/// and to at least 32, or to whole pages for a block that is large enough to be mapped alone.
#[inline(always)]
pub(crate) fn footprint(bytes: u64) -> u64 {
    const MAPPED_ALONE: u64 = 128 << 10;
    match bytes {
        ..MAPPED_ALONE => ((bytes + 8 + 15) & !15).max(32),
        _ => bytes.saturating_add(16 + 4095) & !4095,
    }
}

/// What the C allocator has taken from the system, in all its arenas.
#[derive(Clone, Copy)]
pub(crate) struct HeapFigures {
    pub(crate) used: u64,
    pub(crate) free: u64,
    /// The part of `used` that lies outside the arenas.
    pub(crate) mapped_alone: u64,
}

/// `None` unless the allocator is that of glibc 2.33 or later.
pub(crate) fn figures() -> Option<HeapFigures> {
    #[cfg(all(target_env = "gnu", not(miri)))]
    {
        type Mallinfo2 = unsafe extern "C" fn() -> libc::mallinfo2;
        // Looked up by name, so that a binary still starts on an older glibc.
        // SAFETY: the name is a C string, and glibc's function of that name has this signature.
        let info = unsafe {
            let address = libc::dlsym(libc::RTLD_DEFAULT, c"mallinfo2".as_ptr());
            std::mem::transmute::<*mut libc::c_void, Option<Mallinfo2>>(address)?()
        };
        let (used, free) = ((info.uordblks + info.hblkhd) as u64, info.fordblks as u64);
        // Where another allocator replaces `malloc`, glibc's own has never been used.
        (used > 0).then_some(HeapFigures { used, free, mapped_alone: info.hblkhd as u64 })
    }
    #[cfg(not(all(target_env = "gnu", not(miri))))]
    None
}
