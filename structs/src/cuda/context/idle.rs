//! Waiting for a whole device, which the driver forbids while any of its streams is captured.

use std::cell::Cell;
use std::time::Duration;

use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use pointer_core::Result;
use pointer_core::backend::{defer, report};

use super::device::Device;
use super::per_device::PerDevice;
use crate::checks::invalid;
use crate::cuda::sys::cuCtxSynchronize;

/// A capture that takes longer is probably waiting for the thread that waits for the capture.
const LONGEST_CAPTURE: Duration = Duration::from_secs(30);

type Job = Box<dyn FnOnce() -> Result<()> + Send>;

#[derive(Default)]
struct Turns {
    /// Captures are the readers, and a wait for the device is the writer.
    device: RwLock<()>,
    /// What found a capture open. The end of each capture tries these again.
    postponed: Mutex<Vec<Job>>,
}

static TURNS: PerDevice<Turns> = PerDevice::new();

thread_local! {
    static OWN_CAPTURES: Cell<usize> = const { Cell::new(0) };
}

/// Keeps natptr from waiting for a device.
pub(in crate::cuda) struct OpenCapture(Device, Option<RwLockReadGuard<'static, ()>>);

impl Device {
    fn turns(&self) -> &'static Turns {
        TURNS.get_or(*self, Turns::default)
    }

    pub(in crate::cuda) fn open_capture(&self) -> OpenCapture {
        OWN_CAPTURES.set(OWN_CAPTURES.get() + 1);
        OpenCapture(*self, Some(self.turns().device.read_recursive()))
    }

    /// Waits for the open captures, and then for all work on the device.
    pub(in crate::cuda) fn wait_idle(&self) -> Result<()> {
        let patience = if OWN_CAPTURES.get() > 0 { Duration::ZERO } else { LONGEST_CAPTURE };
        let turn = self.turns().device.try_write_for(patience);
        let capturing =
            || invalid("a device cannot be synchronised while a graph is captured on it");
        let waited = turn.ok_or_else(capturing).and_then(|turn| {
            // Other waits for the device may go on meanwhile, but no capture may start.
            let (_turn, _entered) = (turn, self.enter()?);
            cuCtxSynchronize()
        });
        self.resume_postponed();
        waited
    }

    /// Waits for all work on the device and runs `job`, now or after the captures that are open.
    pub(in crate::cuda) fn when_idle(
        &self,
        job: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let turns = self.turns();
        let mut postponed = turns.postponed.lock();
        let Some(turn) = turns.device.try_write() else {
            postponed.push(Box::new(job));
            return Ok(());
        };
        drop(postponed);
        let waited = self.clean_up(cuCtxSynchronize);
        drop(turn);
        self.resume_postponed();
        job().and(waited)
    }

    fn resume_postponed(&self) {
        let (device, jobs) = (*self, std::mem::take(&mut *self.turns().postponed.lock()));
        jobs.into_iter().for_each(|job| defer(move || report(device.when_idle(job))));
    }
}

impl Drop for OpenCapture {
    fn drop(&mut self) {
        OWN_CAPTURES.set(OWN_CAPTURES.get() - 1);
        self.1 = None;
        self.0.resume_postponed();
    }
}
