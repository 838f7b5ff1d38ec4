//! The driver's event object.

#![allow(unsafe_code)]

use std::time::{Duration, Instant};

use pointer_core::Result;
use pointer_core::extend::report;

use crate::cuda::context::captures::{beside_captures, is_ready};
use crate::cuda::context::device::Device;
use crate::cuda::sys::*;
use crate::handle::RawHandle;

pub(in crate::cuda) const POLL_INTERVAL: Duration = Duration::from_millis(1);

/// Calls `is_over` until it returns true. Returns false if `patience` runs out first.
///
/// The driver has events on which a waiter can sleep. But once a few dozen of those are queued,
/// recording another stalls the recording thread. So natptr polls, at intervals that grow with the
/// time that it has waited.
pub(in crate::cuda) fn poll_for(patience: Duration, mut is_over: impl FnMut() -> bool) -> bool {
    const SHORTEST_SLEEP: Duration = Duration::from_micros(20);
    let start = Instant::now();
    while !is_over() {
        match start.elapsed() {
            waited if waited >= patience => return false,
            waited if waited / 8 < SHORTEST_SLEEP => std::thread::yield_now(),
            waited => std::thread::sleep(POLL_INTERVAL.min(waited / 8)),
        }
    }
    true
}

/// A live event that has been recorded.
#[derive(Debug)]
pub(in crate::cuda) struct Marker {
    pub(in crate::cuda) device: Device,
    pub(in crate::cuda) raw: RawHandle,
}

impl Marker {
    /// # Safety
    /// `stream` is a live stream of `device`.
    pub(super) unsafe fn on(
        device: Device,
        stream: RawHandle,
        flags: CUevent_flags,
    ) -> Result<Self> {
        let _entered = device.enter()?;
        // SAFETY: the out-parameter is valid.
        let raw = RawHandle::created(|raw| unsafe { cuEventCreate(raw, flags.0) })?;
        let marker = Self { device, raw };
        // SAFETY: the event and the stream are live.
        unsafe { cuEventRecord(raw.get(), stream.get()) }.map(|()| marker)
    }

    pub(in crate::cuda) fn synchronize(&self) -> Result<()> {
        self.device.check()?;
        // SAFETY: the event is live.
        beside_captures(|| unsafe { cuEventSynchronize(self.raw.get()) })
    }

    pub(in crate::cuda) fn is_done(&self) -> Result<bool> {
        // SAFETY: the event is live.
        self.device.while_alive(|| is_ready(|| unsafe { cuEventQuery(self.raw.get()) }))
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        // SAFETY: the event is ours and unused from here on. Waits that were queued still work.
        report(self.device.unless_gone(|| unsafe { cuEventDestroy(self.raw.get()) }));
    }
}
