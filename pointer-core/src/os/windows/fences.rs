//! A memory fence on every core.

#![allow(unsafe_code)]

use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleA, GetProcAddress};
use windows_sys::Win32::System::Threading::FlushProcessWriteBuffers;

/// Says whether [`on_all_cores`] can be used. Under Wine 8 the call returns without a fence.
pub(crate) fn prepare() -> bool {
    // SAFETY: both names are C strings, and every process has `ntdll`.
    unsafe {
        let ntdll = GetModuleHandleA(c"ntdll.dll".as_ptr().cast());
        GetProcAddress(ntdll, c"wine_get_version".as_ptr().cast()).is_none()
    }
}

/// Runs a full fence on each core that is running this process. It cannot fail.
pub(crate) fn on_all_cores() -> bool {
    // SAFETY: the call has no preconditions.
    unsafe { FlushProcessWriteBuffers() };
    true
}
