//! Events: points in a stream's work, to wait for and to time.

#![allow(unsafe_code)]

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::Duration;

use pointer_core::Result;

use super::handle::Stream;
use crate::cuda::ordering::in_flight;
use crate::cuda::ordering::marker::Marker;
use crate::cuda::ordering::queue::{Epoch, Queue};
use crate::cuda::sys::*;

/// The point that a stream had reached when [`Stream::record`] was called.
pub struct Event {
    marker: Marker,
    /// The stream, and the epoch of its work that the event closed.
    end_of: (Weak<Queue>, Epoch),
    /// Set if the event was recorded during a capture, or if other code has its handle and may
    /// record it again. A stream that waits for such an event may join a capture, and so becomes
    /// exposed too.
    is_exposed: AtomicBool,
}

impl Stream {
    /// An event that is done when the work given so far is.
    pub fn record(&self) -> Result<Event> {
        self.refuse_in_graph("record an event")?;
        let queue = self.queue();
        let (end_of, marker) =
            ((Arc::downgrade(queue), queue.close_epoch()), queue.record(CU_EVENT_DEFAULT)?);
        Ok(Event { marker, end_of, is_exposed: queue.is_captured_by_others()?.into() })
    }

    /// Makes this stream's later work wait for `event`, which may be of another device.
    pub fn wait(&self, event: &Event) -> Result<()> {
        self.refuse_in_graph("wait for an event")?;
        if event.is_exposed.load(SeqCst) {
            self.queue().expose();
        }
        self.queue().wait(&event.marker)
    }
}

impl Event {
    /// Waits for the event. Host memory whose copies have finished is then accessible again.
    pub fn synchronize(&self) -> Result<()> {
        let waited = self.marker.synchronize();
        self.settle(waited.is_ok());
        waited
    }

    /// Whether the event is done. If so, host memory that only earlier copies used is accessible
    /// again.
    pub fn is_done(&self) -> Result<bool> {
        self.marker.is_done().inspect(|&is_done| self.settle(is_done))
    }

    fn settle(&self, has_passed: bool) {
        let (queue, epoch) = &self.end_of;
        if has_passed && !self.is_exposed.load(SeqCst) {
            queue.upgrade().inspect(|queue| queue.note_done(*epoch));
        }
        in_flight::settle_all();
    }

    /// The device's time from `start` to this event, after waiting for both. It is zero if `start`
    /// came later.
    #[doc(alias = "cuEventElapsedTime")]
    pub fn duration_since(&self, start: &Self) -> Result<Duration> {
        start.synchronize()?;
        self.synchronize()?;
        let (_entered, mut millis) = (self.marker.device.enter()?, 0f32);
        // SAFETY: both events are live, and the out-parameter is valid.
        unsafe { cuEventElapsedTime(&mut millis, start.marker.raw.get(), self.marker.raw.get())? };
        Ok(Duration::try_from_secs_f64(f64::from(millis) / 1000.0).unwrap_or_default())
    }

    /// The driver's handle, valid while this lives.
    pub fn as_raw(&self) -> CUevent {
        self.is_exposed.store(true, SeqCst);
        CUevent::from_address(self.marker.raw.address())
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Event").field(&self.marker).finish()
    }
}
