//! Events: points in a stream's work, to wait for and to time.

#![allow(unsafe_code)]

use std::time::Duration;

use pointer_core::Result;

use super::queue::Marker;
use super::{Stream, in_flight};
use crate::generated::cuda::*;

/// The point that a stream had reached when [`Stream::record`] was called.
#[derive(Debug)]
pub struct Event(pub(super) Marker);

impl Stream {
    /// An event that is done when the work given so far is.
    pub fn record(&self) -> Result<Event> {
        let marker = Marker::new(self.device(), CU_EVENT_DEFAULT)?;
        marker.record(self.queue()).map(|()| Event(marker))
    }

    /// Makes this stream's later work wait for `event`, which may be of another device.
    pub fn wait(&self, event: &Event) -> Result<()> {
        self.queue().wait(&event.0)
    }
}

impl Event {
    /// Waits for the event, and ends the holds of the copies that are finished.
    pub fn synchronize(&self) -> Result<()> {
        let waited = self.0.synchronize();
        in_flight::settle_all();
        waited
    }

    /// Whether the event is done. If so, the holds of the copies before it have ended.
    pub fn is_done(&self) -> Result<bool> {
        self.0.is_done().inspect(|_| _ = in_flight::settle_all())
    }

    /// The device's time from `start` to this event, after waiting for both. It is zero if `start`
    /// came later.
    #[doc(alias = "cuEventElapsedTime")]
    pub fn duration_since(&self, start: &Self) -> Result<Duration> {
        start.synchronize()?;
        self.synchronize()?;
        let (_entered, mut millis) = (self.0.device.enter()?, 0f32);
        // SAFETY: both events are live, and the out-parameter is valid.
        unsafe { cuEventElapsedTime(&mut millis, start.0.raw.get(), self.0.raw.get())? };
        Ok(Duration::try_from_secs_f64(f64::from(millis) / 1000.0).unwrap_or_default())
    }

    /// The driver's handle, valid while this lives.
    pub fn as_raw(&self) -> CUevent {
        CUevent::from_address(self.0.raw.address())
    }
}
