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

/// A [`Deallocator`], or the block of a cache.
pub trait Disposer: Any + Send {
    /// Which of the other two to call, and where.
    fn route(&self) -> Route;

    /// Frees the memory. The caller then refunds it.
    fn free(self: Box<Self>) -> Result<()>;

    /// Takes over the charge along with the memory, which may have been moved to another budget.
    fn recycle(self: Box<Self>, _charge: Option<Reservation>, _was_moved: bool) {
        report(self.free());
    }
}

/// Where foreign memory goes when its block is finished.
#[derive(Clone, Copy, Debug)]
pub enum Route {
    /// It is freed inside the releasing call.
    Free,
    /// It is freed on the deallocator thread, if that can be had.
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

/// Frees, and turns a panic into an error. Any disposer may drop something of the user's.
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
    /// The pointer is a view, and leaves it to the pointer that it was made from.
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
        // SAFETY: promised to `new`; taking `self` makes this the only call.
        unsafe { (self.function)(std::ptr::with_exposed_provenance_mut(self.owner)) };
        Ok(())
    }
}
