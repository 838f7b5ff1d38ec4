//! The trimming of the system's heaps.

#![allow(unsafe_code)]

use windows_sys::Win32::System::Memory::{HeapOptimizeResources, HeapSetInformation};

/// Has all heaps of the process decommit their free pages, and says whether Windows took the request.
pub(crate) fn trim() -> bool {
    // `HEAP_OPTIMIZE_RESOURCES_INFORMATION`: version 1, and no flags.
    let request = [1_u32, 0];
    // SAFETY: the request has the size that is given, and a null heap means all heaps.
    unsafe {
        HeapSetInformation(
            std::ptr::null_mut(),
            HeapOptimizeResources,
            request.as_ptr().cast(),
            size_of_val(&request),
        ) != 0
    }
}
