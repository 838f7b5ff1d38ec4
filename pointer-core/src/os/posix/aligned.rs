//! Memory that is aligned more than `malloc` aligns it.

#![allow(unsafe_code)]

use std::ffi::c_void;

/// `free` takes these allocations too.
pub(crate) const SPECIAL_FREE: Option<unsafe extern "C" fn(*mut c_void)> = None;

/// Null if there is no memory. `align` is a power of two.
#[inline]
pub(crate) fn allocate(size: usize, align: usize) -> *mut c_void {
    let mut memory = std::ptr::null_mut();
    // SAFETY: `memory` is a valid place for the result. On failure it stays null.
    unsafe { libc::posix_memalign(&mut memory, align, size) };
    memory
}
