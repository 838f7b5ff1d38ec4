//! Whether this process has only one thread, as glibc keeps track of for its own locks.

#![allow(unsafe_code)]

use std::sync::atomic::{AtomicPtr, AtomicU8, Ordering::Relaxed};

static UNKNOWN: AtomicU8 = AtomicU8::new(0);
static FLAG: AtomicPtr<AtomicU8> = AtomicPtr::new((&raw const UNKNOWN).cast_mut());

/// Finds glibc's flag. It is looked up by name, so that a binary still starts where there is none.
pub(crate) fn find_flag() {
    // SAFETY: the name is a C string.
    let flag = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"__libc_single_threaded".as_ptr()) };
    if !flag.is_null() {
        FLAG.store(flag.cast(), Relaxed);
    }
}

/// If true, no other thread exists until this one starts one.
#[inline]
pub(crate) fn is_single_threaded() -> bool {
    // SAFETY: both flags are static bytes. glibc clears its own before a second thread starts.
    !cfg!(loom) && unsafe { (*FLAG.load(Relaxed)).load(Relaxed) } != 0
}
