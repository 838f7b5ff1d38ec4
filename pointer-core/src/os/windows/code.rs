//! Memory for code that is made at run time.

#![allow(unsafe_code)]

use std::io::{Error, Result};

use windows_sys::Win32::System::Diagnostics::Debug::FlushInstructionCache;
use windows_sys::Win32::System::Memory::{PAGE_EXECUTE_READ, VirtualProtect};
use windows_sys::Win32::System::Threading::GetCurrentProcess;

use super::mapping::{map_table, unmap};

/// Copies `code` to new pages, which are never writable and executable at once, and never freed.
pub(crate) fn make_executable(code: &[u8]) -> Result<usize> {
    let pages = map_table(code.len()).ok_or_else(Error::last_os_error)?;
    let start = pages.as_ptr();
    // SAFETY: the pages are new and large enough, and nothing else knows of them.
    unsafe {
        start.copy_from_nonoverlapping(code.as_ptr(), code.len());
        if VirtualProtect(start.cast(), code.len(), PAGE_EXECUTE_READ, &mut 0) == 0 {
            let error = Error::last_os_error();
            unmap(pages, code.len());
            return Err(error);
        }
        FlushInstructionCache(GetCurrentProcess(), start.cast(), code.len());
    }
    Ok(start.expose_provenance())
}
