//! Pages straight from the kernel.

#![allow(unsafe_code)]

use std::ptr::{NonNull, null};

use windows_sys::Win32::System::Memory::{
    MEM_COMMIT, MEM_RELEASE, MEM_RESERVE, PAGE_READWRITE, VirtualAlloc, VirtualFree,
};

/// Zeroed pages. All are committed at once, and each takes RAM only once it is written.
pub(crate) fn map_table(len: usize) -> Option<NonNull<u8>> {
    // SAFETY: new pages overlap nothing.
    NonNull::new(
        unsafe { VirtualAlloc(null(), len, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE) }.cast(),
    )
}

/// # Safety
/// `pages` came from [`map_table`], and is not used again.
pub(crate) unsafe fn unmap(pages: NonNull<u8>, _len: usize) {
    // SAFETY: the caller gives the pages up. A size of 0 means all of them.
    unsafe { VirtualFree(pages.as_ptr().cast(), 0, MEM_RELEASE) };
}
