//! Memory for code that is made at run time.

#![allow(unsafe_code)]

use std::io::{Error, Result};

#[cfg(target_os = "macos")]
unsafe extern "C" {
    fn sys_icache_invalidate(start: *mut std::ffi::c_void, len: usize);
}

/// Copies `code` to new pages, which are never writable and executable at once, and never freed.
pub(crate) fn make_executable(code: &[u8]) -> Result<usize> {
    let (writable, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the pages are new and large enough, and nothing else knows of them.
    unsafe {
        let start = libc::mmap(std::ptr::null_mut(), code.len(), writable, flags, -1, 0);
        if start == libc::MAP_FAILED {
            return Err(Error::last_os_error());
        }
        start.cast::<u8>().copy_from_nonoverlapping(code.as_ptr(), code.len());
        if libc::mprotect(start, code.len(), libc::PROT_READ | libc::PROT_EXEC) != 0 {
            let error = Error::last_os_error();
            libc::munmap(start, code.len());
            return Err(error);
        }
        // Linux does the like itself, when a page is first executed.
        #[cfg(target_os = "macos")]
        sys_icache_invalidate(start, code.len());
        Ok(start.expose_provenance())
    }
}
