//! The pools of all devices.

#![allow(unsafe_code)]

use pointer_core::extend::cache::Patience;
use pointer_core::{ErrorKind, MemoryKind, Result, deallocate_references};

use super::pool::Pool;
use crate::checks::invalid;
use crate::cuda::context::device::Device;
use crate::cuda::context::per_device::PerDevice;
use crate::cuda::ordering::in_flight;
use crate::cuda::sys::*;

static ON_DEVICE: PerDevice<Pool> = PerDevice::new();
static PINNED: PerDevice<Pool> = PerDevice::new();

pub(super) fn on_device(device: Device) -> &'static Pool {
    ON_DEVICE.get_or(device, || Pool::new(device, device.memory_kind(), None))
}

pub(super) fn pinned(device: Device) -> &'static Pool {
    PINNED.get_or(device, || Pool::new(device, MemoryKind::Pinned, Some(on_device(device))))
}

pub(super) fn all() -> impl Iterator<Item = &'static Pool> {
    ON_DEVICE.all().into_iter().chain(PINNED.all())
}

pub(super) fn drain(kind: MemoryKind, needed: u64, patience: Patience) -> u64 {
    all().filter(|pool| pool.kind == kind).fold(0, |freed, pool| {
        freed + if freed < needed { pool.drain(needed - freed, patience) } else { 0 }
    })
}

/// Runs `allocate`. If the driver is out of memory, gives free memory back to the driver and tries
/// again. The first retry frees only what needs no long wait, and the second waits for all streams.
pub(in crate::cuda) fn with_driver_relief<T>(
    kind: MemoryKind,
    mut allocate: impl FnMut() -> Result<T>,
) -> Result<T> {
    let mut outcome = allocate();
    for patience in [Patience::Brief, Patience::Unlimited] {
        if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::OutOfMemory) {
            deallocate_references();
            if drain(kind, u64::MAX, patience) > 0 || patience == Patience::Brief {
                outcome = allocate();
            }
        }
    }
    outcome
}

/// Finishes the deferred frees, and gives the driver back all pages that no live block lies in. It
/// waits for the streams that used them.
pub fn empty_cache() {
    in_flight::settle_all();
    deallocate_references();
    for pool in all() {
        pool.drain(u64::MAX, Patience::Unlimited);
        // Polling destroys the events that have passed, which a leak checker would report.
        pool.queues().iter().for_each(|queue| _ = queue.poll());
    }
}

impl Device {
    /// Waits for all work on the device. Host memory that only that work used is then accessible
    /// again.
    ///
    /// # Errors
    /// If a kernel has failed, and also if this is called inside
    /// [`Graph::capture`](crate::cuda::Graph::capture). Other threads' captures are waited for.
    pub fn synchronize(&self) -> Result<()> {
        let queues = on_device(*self).queues();
        let epochs: Vec<_> = queues.iter().map(|queue| queue.close_epoch()).collect();
        let waited = self.wait_idle();
        if waited.is_ok() {
            queues.iter().zip(epochs).for_each(|(queue, epoch)| queue.note_done(epoch));
        }
        in_flight::settle_all();
        waited
    }

    /// Lets this device's kernels use the memory of `peer`. Copies work without it.
    ///
    /// The generated `cuCtxEnablePeerAccess` is not enough for memory from
    /// [`new_on`](crate::cuda::DevicePointer::new_on), because access to mapped pages has to be
    /// granted separately.
    #[doc(alias = "cuCtxEnablePeerAccess", alias = "cudaDeviceEnablePeerAccess")]
    pub fn enable_peer_access(&self, peer: &Self) -> Result<()> {
        if self == peer {
            return Err(invalid(format!("{self:?} is not its own peer")));
        }
        peer.check()?;
        let (_entered, again) = (self.enter()?, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED.0.into());
        // SAFETY: the context is live.
        match unsafe { cuCtxEnablePeerAccess(&peer.raw_context(), 0) } {
            Err(error) if error.status_code() != Some(again) => Err(error),
            _ => on_device(*peer).shared.lock().layout.add_peer(*self),
        }
    }
}
