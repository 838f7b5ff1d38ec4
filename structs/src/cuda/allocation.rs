//! One block of device or pinned memory, and how it goes back to the driver or to the cache.

#![allow(unsafe_code)]

use std::any::Any;
use std::ptr::NonNull;

use pointer_core::backend::cache::{LastUser, PinnedBytes, remove_cached};
use pointer_core::backend::{Disposer, Route, SpinLock, adopt_charged, defer, report};
use pointer_core::{Error, ErrorKind, MemoryKind, PointerType, Reservation, Result};

use super::Device;
use super::cache::{Cache, PINNED};
use super::ordering::Users;
use super::queue::beside_captures;
use crate::generated::cuda::*;

pub(super) enum Source {
    /// `cuMemAlloc`.
    Plain,
    /// `cuMemAllocAsync`.
    Pool,
    /// `cuMemHostAlloc`.
    Pinned(#[allow(dead_code, reason = "held for its drop")] PinnedBytes),
    /// Freed by dropping its owner.
    Foreign(#[allow(dead_code, reason = "held for its drop")] Box<dyn Any + Send + Sync>),
}

pub(super) struct Allocation {
    device: Device,
    source: Source,
    pub(super) address: usize,
    /// What the driver was asked for.
    pub(super) size: usize,
    /// How much of that is counted as cached: the rounding while it is used, all while it is not.
    pub(super) cached: u64,
    /// Its size is that of a class, so the cache may keep it.
    pub(super) is_cacheable: bool,
    /// Whose bytes it holds. `None` if they could be anyone's.
    pub(super) last_user: Option<LastUser>,
    pub(super) users: SpinLock<Users>,
}

impl Allocation {
    /// # Safety
    /// `address` is a live block of `size` bytes that came from `source`, and this alone frees it.
    pub(super) unsafe fn new(
        device: Device,
        source: Source,
        address: usize,
        size: usize,
    ) -> Box<Self> {
        let users = SpinLock::new(Users::default());
        Box::new(Self {
            device,
            source,
            address,
            size,
            cached: 0,
            is_cacheable: false,
            last_user: None,
            users,
        })
    }

    pub(super) fn device(&self) -> Device {
        self.device
    }

    #[inline]
    pub(super) fn users_mut(&mut self) -> &mut Users {
        self.users.get_mut()
    }

    #[inline]
    fn cache(&self) -> &'static Cache {
        if matches!(self.source, Source::Pinned(_)) { &PINNED } else { self.device.cache() }
    }

    /// Makes the owner of the block's first `len` elements, which `charge` pays for.
    ///
    /// # Safety
    /// The block holds that many. If it is pinned they are initialised, and `P` is a host pointer;
    /// otherwise `P` is a device pointer.
    #[inline(always)]
    pub(super) unsafe fn into_pointer<P: PointerType>(
        self: Box<Self>,
        len: usize,
        charge: Reservation,
    ) -> Result<P> {
        let null = || Error::new(ErrorKind::NullPointer, "the address of the memory is null");
        let base =
            NonNull::new(std::ptr::with_exposed_provenance_mut(self.address)).ok_or_else(null)?;
        // SAFETY: the caller's promise; the block is freed only by its disposer.
        unsafe { adopt_charged(base, len, charge, self) }
    }

    /// Gives the block back to the driver, once the streams that used it are done.
    pub(super) fn free_now(mut self) -> Result<()> {
        let users = std::mem::take(self.users_mut());
        let mut waited = Ok(());
        for queue in users.queues() {
            waited = waited.and(queue.finish());
        }
        // The driver frees without a current context too, so a failure here must not leak the block.
        let _entered = self.device.enter();
        // SAFETY: the block came from this source and is freed once. Its work is done, or else the
        // context is dead and runs no more. `cuMemFree` also takes a block of the pool.
        let freed = beside_captures(|| unsafe {
            match self.source {
                Source::Plain | Source::Pool => cuMemFree(self.address as u64),
                Source::Pinned(_) => cuMemFreeHost(self.address as *mut std::ffi::c_void),
                Source::Foreign(_) => Ok(()),
            }
        });
        // The driver's pool lets go of free memory at the next synchronisation.
        let trimmed = users.queues().next().filter(|_| matches!(self.source, Source::Pool));
        let trimmed = trimmed.map_or(Ok(()), |queue| queue.synchronize());
        if self.cached > 0 {
            remove_cached(self.cache().kind, self.cached);
        }
        freed.and(waited).and(trimmed)
    }

    /// [`free_now`](Self::free_now), for a block that no budget's name goes with.
    pub(super) fn free_unowned(self) -> Result<()> {
        let (kind, size, address): (MemoryKind, _, _) =
            (self.cache().kind, self.size, self.address);
        self.free_now().map_err(|error| {
            error.context(format!("freeing {size} bytes of {kind} memory at {address:#x}"))
        })
    }
}

impl Disposer for Allocation {
    fn route(&self) -> Route {
        if self.is_cacheable { Route::Recycle } else { Route::FreeLater }
    }

    fn free(self: Box<Self>) -> Result<()> {
        (*self).free_now()
    }

    fn recycle(mut self: Box<Self>, charge: Option<Reservation>, was_moved: bool) {
        self.last_user.take_if(|_| was_moved);
        match charge {
            Some(charge) => self.cache().put(self, charge),
            None => defer(move || report(self.free_unowned())),
        }
    }
}
