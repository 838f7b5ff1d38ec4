//! Streams, and the asynchronous copies and fills on them.

#![allow(unsafe_code)]

use std::any::Any;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};

use pointer_core::backend::{Access, Hold};
use pointer_core::{Pointer, PointerType, Result};
use smallvec::SmallVec;

use super::allocation::Allocation;
use super::in_flight::{self, Flight};
use super::queue::{Queue, lock};
use super::{Device, DevicePointer};
use crate::checks::{about, invalid};
use crate::generated::cuda::*;
use crate::handle::RawHandle;

/// A queue of work on one device. Clones are handles to the same stream.
///
/// Memory that the work uses is not freed or reused before the work is done. If another stream used
/// that memory before, this one waits for it on the device, so a pipeline needs no events of its own.
///
/// ```no_run
/// # use pointer_core::*;
/// # use pointer_structs::cuda::*;
/// let device = Device::new(0)?;
/// let (upload, download) = (Stream::new(&device)?, Stream::new(&device)?);
/// let (input, output) = (device.pinned::<f32>(1024)?, device.pinned::<f32>(1024)?);
///
/// let on_device = DevicePointer::<f32>::new_on(1024, &upload)?;
/// upload.copy(&on_device, &input)?;
/// download.copy(&output, &on_device)?;   // waits for the upload
/// input.close();                         // freed after the upload
/// download.synchronize()?;
/// assert_eq!(output.get(0)?, 0.0);
/// # Result::<()>::Ok(())
/// ```
#[derive(Clone)]
pub struct Stream(Arc<Shared>);

struct Shared {
    queue: Arc<Queue>,
    /// The memory under the access policy window. Allocations share only the queue, so that this
    /// makes no cycle.
    policy_target: Mutex<Option<(Pointer, Hold<'static>)>>,
}

/// Memory that a piece of work uses, pinned while the work is being queued.
pub(crate) struct Operand<'a> {
    pin: Hold<'a>,
    pub(crate) address: usize,
    writes: bool,
    flight: Option<Arc<Flight>>,
}

impl<'a> Operand<'a> {
    /// Checks that `bytes` bytes lie at `pointer`'s position.
    #[inline(always)]
    pub(crate) fn new(pointer: &'a impl PointerType, bytes: usize, writes: bool) -> Result<Self> {
        let (pin, address) = Hold::with_address(pointer, bytes, Access::Pin)?;
        let flight = (!pin.is_on_device()).then(|| Flight::of(&pin));
        Ok(Self { address, pin, writes, flight })
    }

    #[inline]
    pub(super) fn allocation(&self) -> Option<&Allocation> {
        self.pin.deallocator()
    }

    #[inline]
    pub(super) fn is_on_device(&self) -> bool {
        self.flight.is_none()
    }

    /// Fails unless this is memory of `device`.
    pub(crate) fn on(self, device: Device) -> Result<Self> {
        match self.allocation().filter(|_| self.is_on_device()).map(Allocation::device) {
            Some(own) if own == device => Ok(self),
            Some(own) => {
                Err(invalid(format!("the memory is on {own:?}, and the stream on {device:?}")))
            }
            None => Err(invalid("this is host memory, where device memory is needed")),
        }
    }

    pub(super) fn lasting_pin(&self) -> Result<Hold<'static>> {
        self.pin.again(Access::Pin)
    }

    pub(crate) fn overlaps(&self, bytes: usize, other: &Operand<'_>, other_bytes: usize) -> bool {
        self.address < other.address + other_bytes && other.address < self.address + bytes
    }
}

/// The bytes from a pointer's position to its limit. A limit of 0 means one element.
pub(super) fn window_bytes(pointer: &impl PointerType) -> Result<usize> {
    let window = pointer.as_pointer().as_byte_buffer()?;
    Ok(window.limit() - window.position())
}

impl Stream {
    /// A new stream, which does not wait for the default one.
    pub fn new(device: &Device) -> Result<Self> {
        Queue::new(*device).map(Self::over)
    }

    /// Uses a stream that something else made, such as cudarc. `owner` is dropped when natptr no
    /// longer needs the stream.
    ///
    /// # Safety
    /// `raw` is a stream of `device`'s primary context, other than the per-thread default one. It
    /// lives as long as `owner`, and is not being captured into a graph when it is used.
    pub unsafe fn from_ptr(
        device: &Device,
        raw: *mut std::ffi::c_void,
        owner: impl Any + Send + Sync,
    ) -> Self {
        // SAFETY: the caller's promise.
        Self::over(unsafe { Queue::borrowed(*device, RawHandle::new(raw), Box::new(owner)) })
    }

    pub(super) fn legacy(device: Device) -> Self {
        // SAFETY: null is the legacy default stream of the current context.
        Self::over(unsafe { Queue::borrowed(device, RawHandle::NULL, Box::new(())) })
    }

    fn over(queue: Queue) -> Self {
        Self(Arc::new(Shared { queue: Arc::new(queue), policy_target: Mutex::default() }))
    }

    /// The device that runs the work.
    #[inline]
    pub fn device(&self) -> Device {
        self.0.queue.device
    }

    /// The driver's handle, which the runtime API and NPP take too. It is valid while this lives.
    pub fn as_raw(&self) -> CUstream {
        CUstream::from_address(self.0.queue.raw.address())
    }

    /// Waits for the work given so far. Host memory that only it used is then accessible again.
    pub fn synchronize(&self) -> Result<()> {
        let waited = self.0.queue.synchronize();
        in_flight::settle_all();
        waited
    }

    /// Whether the work given so far is done, with the same effect on host memory if it is.
    pub fn is_idle(&self) -> Result<bool> {
        self.0.queue.is_idle().inspect(|_| _ = in_flight::settle_all())
    }

    /// Queues a copy of `source`, from its position to its limit, to `target`'s position. One or
    /// both are on a device, which need not be this stream's.
    ///
    /// Until the copy is done, a host source acts as if under a read guard and a host target as if
    /// under a write guard. The call returns at once only if the host side is
    /// [pinned](Device::pinned).
    ///
    /// # Errors
    /// If either range is outside its allocation or released, the two overlap, or a guard is open.
    #[doc(alias = "cuMemcpyAsync")]
    pub fn copy<P: PointerType>(
        &self,
        target: &impl PointerType<Element = P::Element>,
        source: &P,
    ) -> Result<()> {
        let bytes = window_bytes(source).map_err(about("the source"))?;
        let from = Operand::new(source, bytes, false).map_err(about("the source"))?;
        let to = Operand::new(target, bytes, true).map_err(about("the target"))?;
        if !from.is_on_device() && !to.is_on_device() {
            return Err(invalid("both sides are host memory; use Pointer::copy_from"));
        } else if from.overlaps(bytes, &to, bytes) {
            return Err(invalid("the source and the target overlap"));
        }
        let (target, source) = (to.address, from.address);
        // SAFETY: both ranges were checked, and are held until the copy is done.
        self.enqueue(&mut [from, to], || unsafe { self.copy_bytes(target, source, bytes) })
    }

    /// Queues the setting of every byte from `target`'s position to its limit.
    #[doc(alias = "cuMemsetD8Async")]
    pub fn fill<T: pointer_core::Element>(
        &self,
        target: &DevicePointer<T>,
        byte: u8,
    ) -> Result<()> {
        let bytes = window_bytes(target)?;
        let target = Operand::new(target, bytes, true)?.on(self.device())?;
        let address = target.address;
        // SAFETY: the range was checked, and is not reused until the fill is done.
        self.enqueue(&mut [target], || unsafe { self.fill_bytes(address, byte, bytes) })
    }

    /// Announces that the generated functions are about to use `memory` on this stream.
    ///
    /// That work then comes after other streams' work on the memory, and the memory's next use or
    /// reuse comes after it. The safe calls do this themselves.
    pub fn track<T: pointer_core::Element>(&self, memory: &DevicePointer<T>) -> Result<()> {
        self.enqueue(&mut [Operand::new(memory, 0, true)?], || Ok(()))
    }

    #[inline]
    pub(super) fn queue(&self) -> &Arc<Queue> {
        &self.0.queue
    }

    #[inline]
    pub(crate) fn raw(&self) -> *mut std::ffi::c_void {
        self.0.queue.raw.get()
    }

    pub(super) fn policy_target(&self) -> MutexGuard<'_, Option<(Pointer, Hold<'static>)>> {
        lock(&self.0.policy_target)
    }

    /// # Safety
    /// The context is current, and both ranges stay valid until the copy is done.
    pub(super) unsafe fn copy_bytes(
        &self,
        target: usize,
        source: usize,
        bytes: usize,
    ) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { cuMemcpyAsync(target as u64, source as u64, bytes, self.raw()) }
    }

    /// # Safety
    /// The context is current, and the range stays valid until the fill is done.
    pub(super) unsafe fn fill_bytes(&self, target: usize, byte: u8, bytes: usize) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { cuMemsetD8Async(target as u64, byte, bytes, self.raw()) }
    }

    /// Runs `give_work` with the context current, ordered after other uses of `operands`, which
    /// are then kept until the work that it queued is done.
    pub(crate) fn enqueue(
        &self,
        operands: &mut [Operand<'_>],
        give_work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        // One order for all threads, with each allocation's writing operand first.
        operands.sort_unstable_by_key(|operand| (operand.pin.key(), !operand.writes));
        let queued = self.enqueue_sorted(operands, give_work);
        if queued.is_err() {
            operands
                .iter()
                .filter_map(|operand| operand.flight.as_ref())
                .for_each(|flight| flight.settle());
        }
        queued
    }

    fn enqueue_sorted(
        &self,
        operands: &[Operand<'_>],
        give_work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let (queue, _entered) = (self.queue(), self.device().enter()?);
        // The locks are held until the work is queued, or another thread's event could precede it.
        let (mut on_device, mut on_host) = (SmallVec::<[_; 8]>::new(), Vec::new());
        for same in operands.chunk_by(|a, b| a.pin.key() == b.pin.key()) {
            let Operand { pin, writes, flight, .. } = &same[0];
            if let Some(flight) = flight {
                on_host.push(flight.claim(pin, queue, *writes)?);
            } else if let Some(allocation) = same[0].allocation() {
                let mut users = allocation.users.lock();
                users.with(|users| users.claim(queue, *writes))?;
                on_device.push(users);
            }
        }
        give_work()?;
        on_device.clear();
        if on_host.is_empty() {
            return Ok(());
        }
        // Without an event, only waiting here can tell when the memory is free again.
        let end = Arc::new(queue.mark().or_else(|error| queue.finish().and(Err(error)))?);
        on_host.into_iter().for_each(|claimed| claimed.lasts_until(queue, &end));
        if in_flight::watch() { Ok(()) } else { self.synchronize() }
    }
}

impl PartialEq for Stream {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Stream {}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").field("device", &self.device()).field("raw", &self.raw()).finish()
    }
}
