//! What the C library knows of threads: whether there is only one, and when one ends.

#![allow(unsafe_code)]

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU64};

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

/// A function to call at the end of threads. The allocator needs this, because it may not use a
/// thread-local with a destructor: registering one allocates, and takes the dynamic loader's lock.
pub(crate) struct ExitHook {
    /// The `pthread` key plus one, or 0 before there is a key.
    key: AtomicU64,
    run: unsafe extern "C" fn(*mut libc::c_void),
}

impl ExitHook {
    pub(crate) const fn new(run: extern "C" fn(*mut libc::c_void)) -> Self {
        Self { key: AtomicU64::new(0), run }
    }

    /// Has the hook run when the calling thread ends, and says whether that could be arranged.
    /// The C library may call `calloc` for it.
    pub(crate) fn register(&self) -> bool {
        // SAFETY: the key exists. The value only has to be other than null, and nobody reads it.
        self.key()
            .is_some_and(|key| unsafe { libc::pthread_setspecific(key, ptr::dangling()) == 0 })
    }

    fn key(&self) -> Option<libc::pthread_key_t> {
        let mut key = 0;
        // SAFETY: `key` is a valid place for the result, and `run` accepts any argument. A thread
        // that loses the race deletes a key that nobody else has seen.
        unsafe {
            if self.key.load(Acquire) == 0
                && libc::pthread_key_create(&mut key, Some(self.run)) == 0
                && self.key.compare_exchange(0, u64::from(key) + 1, Release, Relaxed).is_err()
            {
                libc::pthread_key_delete(key);
            }
        }
        self.key.load(Acquire).checked_sub(1).map(|key| key as libc::pthread_key_t)
    }
}
