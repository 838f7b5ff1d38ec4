//! The primitives that the lock-free parts are built from. `--cfg loom` swaps in loom's, so that
//! its models run the shipped code.

#[cfg(loom)]
pub(crate) use loom::{
    cell::UnsafeCell,
    sync::Mutex,
    sync::atomic::{AtomicBool, AtomicU64, AtomicUsize},
    thread::LocalKey,
};
#[cfg(not(loom))]
pub(crate) use std::{
    sync::Mutex,
    sync::atomic::{AtomicBool, AtomicU64, AtomicUsize},
    thread::LocalKey,
};

/// Defines a function that is `const` except under loom, whose constructors are not.
macro_rules! const_fn {
    ($(#[$meta:meta])* $vis:vis fn $($rest:tt)*) => {
        #[cfg(not(loom))]
        $(#[$meta])* $vis const fn $($rest)*
        #[cfg(loom)]
        $(#[$meta])* $vis fn $($rest)*
    };
}
pub(crate) use const_fn;

/// Declares statics. Under loom, each run of a model gets new ones.
macro_rules! process_wide {
    ($($(#[$meta:meta])* static $name:ident: $type:ty = $value:expr;)*) => {$(
        #[cfg(not(loom))]
        $(#[$meta])* static $name: $type = $value;
        #[cfg(loom)]
        loom::lazy_static! { static ref $name: $type = $value; }
    )*};
}
pub(crate) use process_wide;

/// Declares thread-locals with constant values. Under loom, each modelled thread gets its own.
macro_rules! per_thread {
    ($($(#[$meta:meta])* static $name:ident: $type:ty = $value:expr;)*) => {$(
        #[cfg(not(loom))]
        std::thread_local!($(#[$meta])* static $name: $type = const { $value });
        #[cfg(loom)]
        loom::thread_local!(static $name: $type = $value);
    )*};
}
pub(crate) use per_thread;

/// Takes a lock whether or not it is poisoned. No user code runs under these locks.
pub(crate) fn unpoisoned<G>(result: std::sync::LockResult<G>) -> G {
    result.unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Locks a mutex. Under `--cfg tsan` it polls with `try_lock` instead. A plain `lock` waits in
/// `std`'s precompiled code, where ThreadSanitizer would not see the lock being taken.
macro_rules! lock {
    ($mutex:expr) => {
        match cfg!(tsan) {
            true => $crate::base::sync::spin_until(|| $mutex.try_lock().ok()),
            false => $crate::base::sync::unpoisoned($mutex.lock()),
        }
    };
}
pub(crate) use lock;

/// `std`'s cell behind loom's interface.
#[cfg(not(loom))]
pub(crate) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

#[cfg(not(loom))]
impl<T> UnsafeCell<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(std::cell::UnsafeCell::new(value))
    }

    #[inline]
    pub(crate) fn with_mut<R>(&self, use_value: impl FnOnce(*mut T) -> R) -> R {
        use_value(self.0.get())
    }
}

/// Repeats `attempt` until it succeeds, to wait for another thread to leave a short critical
/// section. It spins at first, then yields, and then sleeps.
#[cold]
pub(crate) fn spin_until<R>(mut attempt: impl FnMut() -> Option<R>) -> R {
    #[cfg(not(loom))]
    let backoff = crossbeam_utils::Backoff::new();
    loop {
        if let Some(result) = attempt() {
            return result;
        }
        #[cfg(loom)]
        loom::thread::yield_now();
        #[cfg(not(loom))]
        if backoff.is_completed() {
            // The other thread is descheduled or copies a lot. Yielding alone would keep a core
            // busy.
            std::thread::sleep(std::time::Duration::from_micros(1));
        } else {
            backoff.snooze();
        }
    }
}
