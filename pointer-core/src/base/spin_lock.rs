//! A spin lock, for short critical sections on paths where speed matters.

#![allow(unsafe_code)]

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::base::sync::{AtomicBool, UnsafeCell, const_fn, spin_until};

/// A lock that costs one atomic exchange and one plain store, where a mutex costs two exchanges.
pub(crate) struct SpinLock<T> {
    locked: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: the lock lets one thread at a time reach the value.
unsafe impl<T: Send> Sync for SpinLock<T> {}

impl<T> SpinLock<T> {
    const_fn! {
        /// An unlocked lock.
        pub(crate) fn new(value: T) -> Self {
            Self { locked: AtomicBool::new(false), value: UnsafeCell::new(value) }
        }
    }

    /// Spins, and then sleeps, until the lock is free.
    #[inline]
    pub(crate) fn lock(&self) -> Locked<'_, T> {
        let when_free = || if self.locked.load(Relaxed) { None } else { self.try_lock() };
        self.try_lock().unwrap_or_else(|| spin_until(when_free))
    }

    #[inline(always)]
    pub(crate) fn try_lock(&self) -> Option<Locked<'_, T>> {
        // Acquire pairs with the Release in the drop of `Locked`.
        self.locked.compare_exchange(false, true, Acquire, Relaxed).ok()?;
        Some(Locked(self))
    }
}

/// Holds a [`SpinLock`].
pub(crate) struct Locked<'a, T>(&'a SpinLock<T>);

impl<T> Locked<'_, T> {
    /// Calls `use_value` with the value.
    #[inline]
    pub(crate) fn with<R>(&mut self, use_value: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: a lock has one `Locked` at a time, and the call has `&mut` access to it.
        self.0.value.with_mut(|value| use_value(unsafe { &mut *value }))
    }
}

impl<T> Drop for Locked<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.0.locked.store(false, Release);
    }
}
