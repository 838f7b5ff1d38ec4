//! Has the allocators give their free pages back to the kernel.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;

use super::symbol::optional_function;

/// The signature of jemalloc's `mallctl`.
type Control =
    unsafe extern "C" fn(*const c_char, *mut c_void, *mut usize, *mut c_void, usize) -> c_int;
/// The signature of mimalloc's `mi_collect`.
type Collect = unsafe extern "C" fn(bool);

/// jemalloc takes arena 4096 to mean all of them.
const PURGE_ALL_ARENAS: &CStr = c"arena.4096.purge";

/// Asks the allocators to give their free pages back to the system, and says whether one may have.
///
/// It reaches glibc's, jemalloc and mimalloc, whether they are linked in or preloaded.
#[doc(alias = "trimMemory")]
pub fn trim_memory() -> bool {
    // SAFETY: these are the allocators' signatures. Any thread may make these calls at any time.
    unsafe {
        // Rust's jemalloc crate puts a prefix before each name.
        let jemallocs =
            [optional_function!("_rjem_mallctl": Control), optional_function!("mallctl": Control)];
        let purge = |control: &Control| {
            control(PURGE_ALL_ARENAS.as_ptr(), null_mut(), null_mut(), null_mut(), 0) == 0
        };
        let has_purged = jemallocs.iter().flatten().copied().filter(purge).count() > 0;
        // mimalloc does nothing for a thread that it has not met.
        optional_function!("mi_thread_init": unsafe extern "C" fn())
            .into_iter()
            .for_each(|meet| meet());
        let has_collected =
            optional_function!("mi_collect": Collect).map(|collect| collect(true)).is_some();
        trim_glibc() || has_purged || has_collected
    }
}

fn trim_glibc() -> bool {
    #[cfg(target_env = "gnu")]
    // SAFETY: `malloc_trim` has no preconditions.
    return unsafe { libc::malloc_trim(0) } != 0;
    #[cfg(not(target_env = "gnu"))]
    false
}
