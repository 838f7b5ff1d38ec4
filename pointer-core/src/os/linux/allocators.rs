//! The figures and the trimming of the C library's allocator. Only glibc offers either.

#![allow(unsafe_code)]

/// The used bytes of all arenas, the free ones, and the used ones that lie outside the arenas. `None`
/// unless the allocator is that of glibc 2.33 or later.
pub fn glibc_figures() -> Option<[u64; 3]> {
    #[cfg(all(target_env = "gnu", not(miri)))]
    {
        type Mallinfo2 = unsafe extern "C" fn() -> libc::mallinfo2;
        // Looked up by name, so that a binary still starts on an older glibc.
        // SAFETY: the name is a C string, and glibc's function of that name has this signature.
        let info = unsafe {
            let address = libc::dlsym(libc::RTLD_DEFAULT, c"mallinfo2".as_ptr());
            std::mem::transmute::<*mut libc::c_void, Option<Mallinfo2>>(address)?()
        };
        let (used, free) = ((info.uordblks + info.hblkhd) as u64, info.fordblks as u64);
        // Where another allocator replaces `malloc`, glibc's own has never been used.
        (used > 0).then_some([used, free, info.hblkhd as u64])
    }
    #[cfg(not(all(target_env = "gnu", not(miri))))]
    None
}

/// Trims glibc's allocator. That takes a system call for each hole in its heap, even one that an
/// earlier trim has given back.
pub(crate) fn trim() -> bool {
    #[cfg(target_env = "gnu")]
    // SAFETY: `malloc_trim` has no preconditions.
    return trim_end_of_own_arena() | (unsafe { libc::malloc_trim(0) } != 0);
    #[cfg(not(target_env = "gnu"))]
    false
}

/// Has glibc give back a free allocation, or the free end of an arena, from `bytes` on. By default it
/// comes to keep up to 64 MiB for each thread, which no trim reaches.
pub(crate) fn keep_less_than(bytes: u64) {
    #[cfg(target_env = "gnu")]
    if let Ok(bytes @ ..=0x200_0000) = i32::try_from(bytes) {
        // SAFETY: both settings may change at any time.
        unsafe {
            libc::mallopt(libc::M_MMAP_THRESHOLD, bytes);
            libc::mallopt(libc::M_TRIM_THRESHOLD, bytes);
        }
    }
    _ = bytes;
}

/// `malloc_trim` leaves the free end of each thread's arena resident, and that end can be 64 MiB.
/// So this thread allocates the end of its own arena in pieces, discards their pages, and frees
/// them again. No call reaches the arenas of other threads.
#[cfg(target_env = "gnu")]
fn trim_end_of_own_arena() -> bool {
    use crate::os::own_call::own_call;

    const MIB: usize = 1 << 20;
    let free = glibc_figures().map_or(0, |[_, free, _]| free);
    // SAFETY: each piece is this function's own, has `size` bytes, and is freed once.
    own_call(|| unsafe {
        let pieces = [32 * MIB, 16 * MIB, 8 * MIB, 4 * MIB, 2 * MIB, MIB].map(|size| {
            let piece = if size as u64 <= free { libc::malloc(size) } else { std::ptr::null_mut() };
            if !piece.is_null() {
                super::residence::discard(piece.cast(), size);
            }
            piece
        });
        for piece in pieces.into_iter().filter(|piece| !piece.is_null()) {
            // Freeing a large allocation would raise glibc's thresholds, and it would keep more
            // from then on.
            let shrunk = std::hint::black_box(libc::realloc(piece, 1));
            libc::free(if shrunk.is_null() { piece } else { shrunk });
        }
        pieces.iter().any(|piece| !piece.is_null())
    })
}
