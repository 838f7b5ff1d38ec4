//! Recognises the calls of `malloc` at whose failure glibc ends the process.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};

use super::elf::Object;

/// More than natptr's own frames above `malloc`, even without inlining.
const MOST_FRAMES: usize = 24;
const GO_ON: c_int = 0;
const STOP: c_int = 4;

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        argument: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetRegionStart(frame: *mut c_void) -> usize;
    fn __tls_get_addr();
    fn __cxa_thread_atexit_impl();
}

struct Search {
    loader: Option<Object>,
    frames_left: usize,
    is_found: bool,
}

/// Whether this call comes from the dynamic loader, as for a library's thread-locals, or from the
/// registering of a thread-local's destructor. It takes microseconds.
pub(crate) fn is_vital_call() -> bool {
    unsafe extern "C" fn visit(frame: *mut c_void, search: *mut c_void) -> c_int {
        // SAFETY: the unwinder passes one of its frames, and the search that it was given.
        let (function, search) =
            unsafe { (_Unwind_GetRegionStart(frame), &mut *search.cast::<Search>()) };
        search.is_found = search.loader.is_some_and(|loader| loader.contains(function))
            || function == (__cxa_thread_atexit_impl as *const ()).addr();
        search.frames_left -= 1;
        if search.is_found || search.frames_left == 0 { STOP } else { GO_ON }
    }
    // SAFETY: the loader is never unloaded, and `visit` takes its argument for what it is.
    unsafe {
        let loader = Object::containing((__tls_get_addr as *const ()).addr());
        let mut search = Search { loader, frames_left: MOST_FRAMES, is_found: false };
        _Unwind_Backtrace(visit, (&raw mut search).cast());
        search.is_found
    }
}
