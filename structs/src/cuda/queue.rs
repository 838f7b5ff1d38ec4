//! The driver's stream and event objects, with none of the bookkeeping about memory.

#![allow(unsafe_code)]

use std::any::Any;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pointer_core::Result;
use pointer_core::backend::report;

use super::Device;
use crate::generated::cuda::*;
use crate::handle::RawHandle;

pub(super) const POLL_INTERVAL: std::time::Duration = std::time::Duration::from_millis(1);

/// No code that can panic runs under this layer's locks, so poison means nothing.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Reads a query's "not ready" as false.
fn is_ready(query: Result<()>) -> Result<bool> {
    match query {
        Err(error) if error.status_code() == Some(CUDA_ERROR_NOT_READY.0.into()) => Ok(false),
        other => other.map(|()| true),
    }
}

/// Whether the work that a query was about has stopped. A dead context runs nothing any more, but a
/// query that a stream capture forbids says nothing about the work.
fn has_stopped(query: Result<bool>) -> bool {
    let captures = i64::from(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED.0)
        ..=CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD.0.into();
    query.unwrap_or_else(|error| !error.status_code().is_some_and(|code| captures.contains(&code)))
}

/// Makes a call that waits, queries, allocates or frees. In the default mode, such a call fails
/// while any thread captures a stream, and ruins that capture.
pub(super) fn beside_captures<R>(call: impl FnOnce() -> R) -> R {
    let mut mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    // SAFETY: the parameter is a valid mode, and the driver leaves the previous one there.
    let mut exchange = || unsafe { cuThreadExchangeStreamCaptureMode(&mut mode) };
    let was_exchanged = exchange().is_ok();
    let result = call();
    if was_exchanged {
        report(exchange());
    }
    result
}

/// A live stream. Allocations that were used on it share it, to order their next use after it.
pub(super) struct Queue {
    pub(super) device: Device,
    pub(super) raw: RawHandle,
    /// What keeps a borrowed stream alive. `None` if it is ours to destroy.
    lender: Option<Box<dyn Any + Send + Sync>>,
}

impl Queue {
    pub(super) fn new(device: Device) -> Result<Self> {
        let _entered = device.enter()?;
        // SAFETY: the out-parameter is valid.
        let raw =
            RawHandle::created(|raw| unsafe { cuStreamCreate(raw, CU_STREAM_NON_BLOCKING.0) })?;
        Ok(Self { device, raw, lender: None })
    }

    /// # Safety
    /// `raw` is null, or a stream of `device`'s primary context that lives as long as `lender`.
    pub(super) unsafe fn borrowed(
        device: Device,
        raw: RawHandle,
        lender: Box<dyn Any + Send + Sync>,
    ) -> Self {
        Self { device, raw, lender: Some(lender) }
    }

    pub(super) fn synchronize(&self) -> Result<()> {
        let _entered = self.device.enter()?;
        // SAFETY: the stream is live.
        beside_captures(|| unsafe { cuStreamSynchronize(self.raw.get()) })
    }

    /// Like `synchronize`, but even after a failure it returns only when the work has stopped.
    pub(super) fn finish(&self) -> Result<()> {
        let waited = self.synchronize();
        while waited.is_err() && !has_stopped(self.is_idle()) {
            std::thread::sleep(POLL_INTERVAL);
        }
        waited
    }

    pub(super) fn is_idle(&self) -> Result<bool> {
        let _entered = self.device.enter()?;
        // SAFETY: the stream is live.
        is_ready(beside_captures(|| unsafe { cuStreamQuery(self.raw.get()) }))
    }

    pub(super) fn wait(&self, marker: &Marker) -> Result<()> {
        let _entered = self.device.enter()?;
        // SAFETY: the stream and the event are live.
        unsafe { cuStreamWaitEvent(self.raw.get(), marker.raw.get(), 0) }
    }

    /// Makes later work here wait for all that `other` has been given so far.
    pub(super) fn follow(&self, other: &Self) -> Result<()> {
        self.wait(&other.mark()?)
    }

    /// An event for the work given so far. Waiting for it sleeps, and does not spin.
    pub(super) fn mark(&self) -> Result<Marker> {
        let marker = Marker::new(self.device, CU_EVENT_DISABLE_TIMING | CU_EVENT_BLOCKING_SYNC)?;
        marker.record(self).map(|()| marker)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if self.lender.is_none() {
            // SAFETY: the stream is ours and unused from here on. The driver finishes its work.
            report(unsafe { cuStreamDestroy(self.raw.get()) });
        }
    }
}

/// A live event.
#[derive(Debug)]
pub(super) struct Marker {
    pub(super) device: Device,
    pub(super) raw: RawHandle,
}

impl Marker {
    pub(super) fn new(device: Device, flags: CUevent_flags) -> Result<Self> {
        let _entered = device.enter()?;
        // SAFETY: the out-parameter is valid.
        Ok(Self { device, raw: RawHandle::created(|raw| unsafe { cuEventCreate(raw, flags.0) })? })
    }

    pub(super) fn record(&self, queue: &Queue) -> Result<()> {
        let _entered = queue.device.enter()?;
        // SAFETY: the event and the stream are live. The driver refuses two different contexts.
        unsafe { cuEventRecord(self.raw.get(), queue.raw.get()) }
    }

    pub(super) fn synchronize(&self) -> Result<()> {
        // SAFETY: the event is live.
        beside_captures(|| unsafe { cuEventSynchronize(self.raw.get()) })
    }

    pub(super) fn has_stopped(&self) -> bool {
        has_stopped(self.is_done())
    }

    pub(super) fn is_done(&self) -> Result<bool> {
        // SAFETY: the event is live.
        is_ready(beside_captures(|| unsafe { cuEventQuery(self.raw.get()) }))
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        // SAFETY: the event is ours and unused from here on. Waits that were queued still work.
        report(unsafe { cuEventDestroy(self.raw.get()) });
    }
}
