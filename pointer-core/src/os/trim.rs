//! Has the allocators give their free pages back to the kernel.

#![allow(unsafe_code)]

use super::jemalloc::Jemalloc;
use super::symbol::optional_function;

/// Asks the allocators to give their free pages back to the system, and says whether one may have.
///
/// It reaches glibc's, jemalloc and mimalloc, whether they are linked in or preloaded.
#[doc(alias = "trimMemory")]
pub fn trim_memory() -> bool {
    trim_others() | trim_glibc()
}

/// Trims jemalloc and mimalloc. Their time grows with the pages that they give back.
pub(crate) fn trim_others() -> bool {
    let has_purged = Jemalloc::all().filter(|jemalloc| jemalloc.purge()).count() > 0;
    // SAFETY: these are mimalloc's signatures. Any thread may make these calls at any time.
    let has_collected = unsafe {
        // mimalloc does nothing for a thread that it has not met.
        optional_function!("mi_thread_init": unsafe extern "C" fn())
            .into_iter()
            .for_each(|meet| meet());
        optional_function!("mi_collect": unsafe extern "C" fn(bool)).map(|collect| collect(true))
    };
    has_purged || has_collected.is_some()
}

/// Trims glibc's allocator. That takes a system call for each hole in its heap, even one that an
/// earlier trim has given back.
pub(crate) fn trim_glibc() -> bool {
    #[cfg(target_env = "gnu")]
    // SAFETY: `malloc_trim` has no preconditions.
    return trim_end_of_own_arena() | (unsafe { libc::malloc_trim(0) } != 0);
    #[cfg(not(target_env = "gnu"))]
    false
}

/// `malloc_trim` leaves the free end of each thread's arena resident, and that end can be 64 MiB.
/// No call reaches the other threads' arenas, but this thread can take its own end as blocks.
#[cfg(target_env = "gnu")]
fn trim_end_of_own_arena() -> bool {
    use super::own_call::own_call;

    const MIB: usize = 1 << 20;
    let free = super::heap::figures().map_or(0, |figures| figures.free);
    // SAFETY: each block is this function's own, has `size` bytes, and is freed once.
    own_call(|| unsafe {
        let blocks = [32 * MIB, 16 * MIB, 8 * MIB, 4 * MIB, 2 * MIB, MIB].map(|size| {
            let block = if size as u64 <= free { libc::malloc(size) } else { std::ptr::null_mut() };
            if !block.is_null() {
                super::written::discard(block.cast(), size);
            }
            block
        });
        for block in blocks.into_iter().filter(|block| !block.is_null()) {
            // Freeing a large block whole would teach glibc to keep more from now on.
            let shrunk = std::hint::black_box(libc::realloc(block, 1));
            libc::free(if shrunk.is_null() { block } else { shrunk });
        }
        blocks.iter().any(|block| !block.is_null())
    })
}
