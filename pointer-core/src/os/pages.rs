//! Tables that the allocator may use, since they come straight from the kernel.

#![allow(unsafe_code)]

use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU32, AtomicUsize};

use super::platform::mapping;

/// A type that can start as zeros and be shared between threads.
///
/// # Safety
/// All zeros are a valid value, and its alignment is at most that of a page.
pub(crate) unsafe trait StartsAsZeros: Sync + 'static {}

// SAFETY: an atomic integer can be 0.
unsafe impl StartsAsZeros for AtomicU8 {}
// SAFETY: an atomic integer can be 0.
unsafe impl StartsAsZeros for AtomicU32 {}
// SAFETY: an atomic integer can be 0.
unsafe impl StartsAsZeros for AtomicUsize {}
// SAFETY: an array is its elements.
unsafe impl<T: StartsAsZeros, const N: usize> StartsAsZeros for [T; N] {}

/// A `T` that is mapped on first use and then kept for good. Only touched pages take memory.
pub(crate) struct Mapped<T>(AtomicPtr<T>);

impl<T: StartsAsZeros> Mapped<T> {
    pub(crate) const fn new() -> Self {
        Self(AtomicPtr::new(null_mut()))
    }

    #[inline]
    pub(crate) fn get(&self) -> Option<&'static T> {
        // SAFETY: a pointer that was stored is that of a valid `T`, which is never unmapped.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    /// `None` if the kernel has no space for the table.
    #[inline]
    pub(crate) fn get_or_map(&self) -> Option<&'static T> {
        self.get().or_else(|| self.map())
    }

    #[cold]
    fn map(&self) -> Option<&'static T> {
        if let Some(pages) = mapping::map_table(size_of::<T>())
            && self.0.compare_exchange(null_mut(), pages.as_ptr().cast(), AcqRel, Acquire).is_err()
        {
            // SAFETY: another thread stored its table first, so no thread has seen these pages.
            unsafe { mapping::unmap(pages, size_of::<T>()) };
        }
        self.get()
    }
}
