//! How foreign memory is freed.

#![allow(unsafe_code)]

use std::any::Any;
use std::ffi::c_void;
use std::fmt;

use crate::base::error::Result;
use crate::base::faults::{contain, report};
use crate::budget::Reservation;

/// Frees the memory of one allocation.
///
/// It runs at most once, after the last borrow has ended, and with none of the library's locks
/// held. The bytes are refunded even if it fails or panics.
pub trait Deallocator: Any + Send {
    /// Frees the memory. [`try_deallocate`](crate::Pointer::try_deallocate) returns a failure;
    /// every other release passes it to [`take_faults`](crate::take_faults).
    fn deallocate(self: Box<Self>) -> Result<()>;

    /// Whether to run on the deallocator thread, and not inside the releasing call.
    fn may_block(&self) -> bool {
        false
    }
}

/// What takes a foreign payload when its block is finished: a [`Deallocator`], or a cache that
/// keeps the memory for reuse.
pub trait Disposer: Any + Send {
    /// Whether to call [`free`](Self::free) or [`recycle`](Self::recycle), and on which thread.
    fn route(&self) -> Route;

    /// Frees the memory. The caller then refunds it.
    fn free(self: Box<Self>) -> Result<()>;

    /// Takes the memory for reuse, along with its charge. `_was_moved` says whether the charge was
    /// moved to another budget after the allocation.
    fn recycle(self: Box<Self>, _charge: Option<Reservation>, _was_moved: bool) {
        report(self.free());
    }
}

/// Where foreign memory goes when its block is finished.
#[derive(Clone, Copy, Debug)]
pub enum Route {
    /// It is freed inside the releasing call.
    Free,
    /// It is freed on the deallocator thread. If that thread cannot run, it is freed at once.
    FreeLater,
    /// It goes to a cache.
    Recycle,
}

impl<D: Deallocator> Disposer for D {
    fn route(&self) -> Route {
        match contain("a deallocator", || self.may_block()) {
            Ok(true) => Route::FreeLater,
            _ => Route::Free,
        }
    }

    fn free(self: Box<Self>) -> Result<()> {
        self.deallocate()
    }
}

/// Calls [`Disposer::free`], and turns a panic into an error. Even the library's own disposers can
/// panic, since they may drop a user's value.
pub(crate) fn free_contained(disposer: Box<dyn Disposer>) -> Result<()> {
    contain("a deallocator", || disposer.free())?
}

/// What frees a pointer's memory. See [`Pointer::deallocator`](crate::Pointer::deallocator).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeallocatorKind {
    /// The library itself, or a [`NativeDeallocator`].
    Native,
    /// Any other [`Deallocator`].
    Custom,
    /// The pointer is a view. The deallocator of the pointer that it was made from frees the
    /// memory.
    #[doc(alias = "ProxyDeallocator")]
    Proxy,
}

/// A closure as a [`Deallocator`].
pub struct CustomDeallocator<F> {
    free: F,
    may_block: bool,
}

impl<F: FnOnce() + Send + 'static> CustomDeallocator<F> {
    /// Runs `free` inside the releasing call.
    pub fn new(free: F) -> Self {
        Self { free, may_block: false }
    }

    /// Runs `free` on the deallocator thread. The bytes show as pending until it has run.
    pub fn blocking(free: F) -> Self {
        Self { free, may_block: true }
    }
}

impl<F: FnOnce() + Send + 'static> Deallocator for CustomDeallocator<F> {
    fn deallocate(self: Box<Self>) -> Result<()> {
        (self.free)();
        Ok(())
    }

    fn may_block(&self) -> bool {
        self.may_block
    }
}

impl<F> fmt::Debug for CustomDeallocator<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CustomDeallocator")
            .field("may_block", &self.may_block)
            .finish_non_exhaustive()
    }
}

/// A C function and the address to call it with, as a [`Deallocator`].
#[derive(Debug)]
pub struct NativeDeallocator {
    function: unsafe extern "C" fn(*mut c_void),
    owner: usize,
}

impl NativeDeallocator {
    /// # Safety
    /// Calling `function(owner)` once, at any later time and on any thread, must be sound.
    pub unsafe fn new(function: unsafe extern "C" fn(*mut c_void), owner: *mut c_void) -> Self {
        Self { function, owner: owner.expose_provenance() }
    }

    /// The address that the function is called with.
    #[doc(alias = "ownerAddress")]
    pub fn owner_address(&self) -> usize {
        self.owner
    }

    /// The address of the function.
    #[doc(alias = "deallocatorAddress")]
    pub fn deallocator_address(&self) -> usize {
        self.function as usize
    }
}

impl Deallocator for NativeDeallocator {
    fn deallocate(self: Box<Self>) -> Result<()> {
        // SAFETY: the caller of `new` promised that one such call is sound. This method consumes
        // `self`, so there is no second call.
        unsafe { (self.function)(std::ptr::with_exposed_provenance_mut(self.owner)) };
        Ok(())
    }
}
