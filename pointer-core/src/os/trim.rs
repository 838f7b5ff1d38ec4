//! Has the allocators give their free pages back to the kernel.

#![allow(unsafe_code)]

use super::jemalloc::Jemalloc;
pub(crate) use super::platform::allocators::trim as trim_c_heap;
use super::platform::symbol::optional_function;

/// Asks the allocators to give their free pages back to the system, and says whether one may have.
///
/// It reaches the allocators of glibc, macOS and Windows. On Linux it also reaches jemalloc,
/// mimalloc and tcmalloc, whether they are linked in or preloaded.
#[doc(alias = "trimMemory")]
pub fn trim_memory() -> bool {
    trim_others() | trim_c_heap()
}

/// Has the C library's allocator keep no more than about `bytes` free for each thread.
pub fn keep_less_than(bytes: u64) {
    #[cfg(target_os = "linux")]
    super::platform::allocators::keep_less_than(bytes);
    _ = bytes;
}

/// Trims jemalloc, mimalloc and tcmalloc. Their time grows with the pages that they give back.
pub(crate) fn trim_others() -> bool {
    let has_purged = Jemalloc::all().filter(|jemalloc| jemalloc.purge()).count() > 0;
    // SAFETY: these are mimalloc's signatures. Any thread may make these calls at any time.
    let has_collected = unsafe {
        // `mi_collect` does nothing on a thread that has not been through `mi_thread_init`.
        optional_function!("mi_thread_init": unsafe extern "C" fn())
            .into_iter()
            .for_each(|init| init());
        optional_function!("mi_collect": unsafe extern "C" fn(bool)).map(|collect| collect(true))
    };
    // SAFETY: this is tcmalloc's signature, and any thread may make the call at any time.
    let has_released = unsafe {
        optional_function!("MallocExtension_ReleaseFreeMemory": unsafe extern "C" fn())
            .map(|release| release())
    };
    has_purged || has_collected.or(has_released).is_some()
}
