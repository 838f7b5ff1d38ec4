//! What the C library knows of threads: when one ends, and when one forks.
//!
//! `fork` and the locks build on these calls, and `os` builds on those. So the platforms' forms of
//! the calls are here, and not in `os`.

#![allow(unsafe_code)]

#[cfg(unix)]
mod posix;
#[cfg(windows)]
mod windows;

use std::ffi::c_void;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub(crate) use self::platform::on_fork;
use self::platform::stay_loaded;
#[cfg(unix)]
use self::posix as platform;
#[cfg(windows)]
use self::windows as platform;

/// A builder for one of natptr's threads, which may outlive the unloading of a shared library.
pub fn thread_named(name: &str) -> std::thread::Builder {
    stay_loaded();
    std::thread::Builder::new().name(name.into())
}

/// A function to call at the end of threads. The allocator needs this, because it may not use a
/// thread-local with a destructor: registering one allocates, and takes the dynamic loader's lock.
pub(crate) struct ExitHook {
    /// The key of a thread-local value whose destructor is `run`, plus one. It is 0 before there is a key.
    key: AtomicU64,
    run: extern "C" fn(*mut c_void),
}

impl ExitHook {
    pub(crate) const fn new(run: extern "C" fn(*mut c_void)) -> Self {
        Self { key: AtomicU64::new(0), run }
    }

    /// Has the hook run when the calling thread ends, and says whether that could be arranged.
    /// The C library may call `calloc` for it.
    pub(crate) fn register(&self) -> bool {
        // SAFETY: a key that was stored is never deleted.
        self.key().is_some_and(|key| unsafe { platform::set_key(key) })
    }

    fn key(&self) -> Option<u64> {
        if self.key.load(Acquire) == 0
            && let Some(key) = platform::create_key(self.run).inspect(|_| stay_loaded())
            && self.key.compare_exchange(0, key + 1, Release, Relaxed).is_err()
        {
            // SAFETY: another thread stored its key first, so no thread has used this one.
            unsafe { platform::delete_key(key) };
        }
        self.key.load(Acquire).checked_sub(1)
    }
}
