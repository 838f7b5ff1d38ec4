//! Waiting for a whole device, which the driver forbids while any of its streams is captured.

use std::cell::Cell;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use pointer_core::Result;
use pointer_core::extend::{defer, report};

use super::captures::LONGEST_CAPTURE;
use super::device::Device;
use super::per_device::PerDevice;
use crate::checks::invalid;
use crate::cuda::sys::cuCtxSynchronize;

type Job = Box<dyn FnOnce() -> Result<()> + Send>;

/// Makes a device's captures and its whole-device waits take turns. Any number of captures, or any
/// number of waits, can be in progress, but never both kinds at once.
#[derive(Default)]
struct Turns {
    state: Mutex<InProgress>,
    has_ended: Condvar,
}

/// The captures and the waits that are in progress.
#[derive(Default)]
struct InProgress {
    captures: usize,
    waits: usize,
    /// The jobs of `when_idle` that arrived during a capture. They are tried again when the last
    /// capture ends.
    postponed: Vec<Job>,
}

static TURNS: PerDevice<Turns> = PerDevice::new();

thread_local! {
    /// How many captures this thread has open.
    static OWN_CAPTURES: Cell<usize> = const { Cell::new(0) };
}

/// A capture in progress. While it lives, natptr does not wait for the whole device. It has to be
/// dropped on the thread that opened it.
pub(in crate::cuda) struct OpenCapture(Device);

impl Turns {
    /// Runs `wait` with the lock released, and keeps new captures from starting meanwhile. The
    /// caller has checked that `state` has no open capture.
    fn as_waiter(
        &self,
        mut state: MutexGuard<'_, InProgress>,
        wait: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        state.waits += 1;
        let waited = MutexGuard::unlocked(&mut state, wait);
        state.waits -= 1;
        self.has_ended.notify_all();
        waited
    }
}

impl Device {
    fn turns(&self) -> &'static Turns {
        TURNS.get_or(*self, Turns::default)
    }

    pub(in crate::cuda) fn open_capture(&self) -> OpenCapture {
        let mut state = self.turns().state.lock();
        self.turns().has_ended.wait_while(&mut state, |open| open.waits > 0);
        state.captures += 1;
        OWN_CAPTURES.set(OWN_CAPTURES.get() + 1);
        OpenCapture(*self)
    }

    /// Waits for the open captures, and then for all work on the device.
    pub(in crate::cuda) fn wait_idle(&self) -> Result<()> {
        // A thread that has a capture open would wait for itself, so it fails at once.
        let patience = if OWN_CAPTURES.get() > 0 { Duration::ZERO } else { LONGEST_CAPTURE };
        let (_entered, turns) = (self.enter()?, self.turns());
        let mut state = turns.state.lock();
        turns.has_ended.wait_while_for(&mut state, |open| open.captures > 0, patience);
        if state.captures > 0 {
            return Err(invalid("a device cannot be synchronised while a graph is captured on it"));
        }
        turns.as_waiter(state, cuCtxSynchronize)
    }

    /// Waits for all work on the device and runs `job`, now or after the captures that are open.
    pub(crate) fn when_idle(
        &self,
        job: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let mut state = self.turns().state.lock();
        if state.captures > 0 {
            state.postponed.push(Box::new(job));
            return Ok(());
        }
        let waited = self.turns().as_waiter(state, || self.clean_up(cuCtxSynchronize));
        job().and(waited)
    }
}

impl Drop for OpenCapture {
    fn drop(&mut self) {
        let (device, turns) = (self.0, self.0.turns());
        OWN_CAPTURES.set(OWN_CAPTURES.get() - 1);
        let mut state = turns.state.lock();
        state.captures -= 1;
        let jobs =
            if state.captures == 0 { std::mem::take(&mut state.postponed) } else { Vec::new() };
        drop(state);
        turns.has_ended.notify_all();
        jobs.into_iter().for_each(|job| defer(move || report(device.when_idle(job))));
    }
}
