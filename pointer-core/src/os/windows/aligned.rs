//! Memory that is aligned more than `malloc` aligns it.

#![allow(unsafe_code)]

use std::ffi::c_void;

/// `free` cannot take these allocations.
pub(crate) const SPECIAL_FREE: Option<unsafe extern "C" fn(*mut c_void)> = Some(libc::aligned_free);

/// Null if there is no memory. `align` is a power of two.
#[inline]
pub(crate) fn allocate(size: usize, align: usize) -> *mut c_void {
    // The C runtime ends the process if the size overflows once the padding is added.
    if size.saturating_add(align) > isize::MAX as usize {
        return std::ptr::null_mut();
    }
    // SAFETY: the alignment is a power of two, and the size does not overflow.
    unsafe { libc::aligned_malloc(size, align) }
}
