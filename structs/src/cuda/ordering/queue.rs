//! The driver's stream object, and how much of its work is known to be over.
//!
//! Recording an event after each call would cost more than an allocation does. So a queue numbers
//! its work in *epochs*. Code that gives the queue work notes the open epoch afterwards. A
//! synchronisation or an event closes the open epoch and opens the next. Once the stream has
//! reached that point, the closed epoch and all before it are over.
//!
//! ```text
//! work:   a  b │ c │ d  e
//! epoch:   1   │ 2 │  3 (open)
//!              ▲   ▲
//!   synchronised   an event, not yet reached: `done` is 1
//! ```

#![allow(unsafe_code)]

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use pointer_core::extend::report;
use pointer_core::{ErrorKind, Result};

use super::marker::{Marker, poll_for};
use crate::cuda::context::captures::{beside_captures, has_stopped, is_about_capture, is_ready};
use crate::cuda::context::device::Device;
use crate::cuda::context::exit::before_exit;
use crate::cuda::sys::*;
use crate::handle::RawHandle;

/// Numbers a stretch of one queue's work. Epoch 0 is before all work.
pub(in crate::cuda) type Epoch = u64;

/// A live stream. Allocations that were used on it share it, to order their next use after it.
pub(in crate::cuda) struct Queue {
    pub(in crate::cuda) device: Device,
    pub(in crate::cuda) raw: RawHandle,
    /// Keeps a stream alive that other code made. `None` if natptr made the stream, and so destroys
    /// it.
    keeper: Option<Box<dyn Any + Send + Sync>>,
    /// Other code has the handle. It may queue work that natptr never sees, or begin a capture.
    is_exposed: AtomicBool,
    /// Whether a `Stream` for this queue still exists. Without one, the queue gets no more work.
    has_handle: AtomicBool,
    /// The epoch that new work belongs to.
    open: AtomicU64,
    /// The last epoch that is known to be over.
    done: AtomicU64,
    /// The events that have not been seen to pass, by the epoch that each closed.
    marks: Mutex<BTreeMap<Epoch, Arc<Marker>>>,
}

/// How to find out that an epoch is over.
pub(in crate::cuda) enum End {
    Passed,
    /// The epoch is over once this event has passed.
    At(Arc<Marker>),
    /// The stream is being captured, so no event can be recorded on it.
    Unknown,
}

impl Queue {
    pub(in crate::cuda) fn new(device: Device) -> Result<Self> {
        let _entered = device.enter()?;
        // SAFETY: the out-parameter is valid.
        let raw =
            RawHandle::created(|raw| unsafe { cuStreamCreate(raw, CU_STREAM_NON_BLOCKING.0) })?;
        // SAFETY: the stream is new, and `drop` destroys it.
        Ok(unsafe { Self::over(device, raw, None) })
    }

    /// # Safety
    /// `raw` is null, or a stream of `device`'s primary context that lives as long as `keeper`.
    /// Without a keeper the stream becomes this queue's own.
    pub(in crate::cuda) unsafe fn over(
        device: Device,
        raw: RawHandle,
        keeper: Option<Box<dyn Any + Send + Sync>>,
    ) -> Self {
        let (is_exposed, marks) = (keeper.is_some().into(), Mutex::default());
        Self {
            device,
            raw,
            keeper,
            is_exposed,
            has_handle: true.into(),
            open: 1.into(),
            done: 0.into(),
            marks,
        }
    }

    #[inline]
    pub(in crate::cuda) fn is_exposed(&self) -> bool {
        self.is_exposed.load(SeqCst)
    }

    #[inline]
    pub(in crate::cuda) fn expose(&self) {
        if !self.is_exposed() {
            self.is_exposed.store(true, SeqCst);
        }
    }

    pub(in crate::cuda) fn has_handle(&self) -> bool {
        self.has_handle.load(SeqCst)
    }

    pub(in crate::cuda) fn lose_handle(&self) {
        self.has_handle.store(false, SeqCst);
    }

    /// An epoch that covers all work given so far.
    #[inline]
    pub(in crate::cuda) fn now(&self) -> Epoch {
        self.open.load(SeqCst)
    }

    /// The last epoch that is known to be over, without asking the driver.
    #[inline]
    pub(in crate::cuda) fn done(&self) -> Epoch {
        self.done.load(SeqCst)
    }

    /// Closes the open epoch, and returns it. A caller that then sees the stream finish its work
    /// passes that epoch to `note_done`.
    pub(in crate::cuda) fn close_epoch(&self) -> Epoch {
        self.open.fetch_add(1, SeqCst)
    }

    pub(in crate::cuda) fn note_done(&self, epoch: Epoch) {
        self.done.fetch_max(epoch, SeqCst);
    }

    /// Whether work given now would go into a graph, or ruin a capture. It fails after a kernel has
    /// faulted.
    #[inline]
    pub(in crate::cuda) fn is_capturing(&self) -> Result<bool> {
        // Only the default streams, whose handles are small numbers, need a current context.
        let _entered = match self.raw.address() {
            0..=2 => Some(self.device.enter()?),
            _ => self.device.check().map(|()| None)?,
        };
        let mut status = CU_STREAM_CAPTURE_STATUS_NONE;
        // SAFETY: the stream is live, and the out-parameter is valid.
        match unsafe { cuStreamIsCapturing(self.raw.get(), &mut status) } {
            Ok(()) => Ok(status != CU_STREAM_CAPTURE_STATUS_NONE),
            // The default stream gives this error while a stream that waits for it is captured.
            Err(error) if is_about_capture(&error) => Ok(true),
            Err(error) if error.kind() == ErrorKind::SymbolNotFound => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Like `is_capturing`, but it skips the driver call if the queue is not exposed.
    #[inline]
    pub(in crate::cuda) fn is_captured_by_others(&self) -> Result<bool> {
        Ok(self.is_exposed() && self.is_capturing()?)
    }

    pub(in crate::cuda) fn synchronize(&self) -> Result<()> {
        let (_entered, epoch) = (self.device.enter()?, self.close_epoch());
        // SAFETY: the stream is live.
        beside_captures(|| unsafe { cuStreamSynchronize(self.raw.get()) })?;
        self.note_done(epoch);
        Ok(())
    }

    /// Like `synchronize`, but even after a failure it returns only when the work has stopped.
    pub(in crate::cuda) fn finish(&self) -> Result<()> {
        let epoch = self.now();
        self.synchronize().inspect_err(|_| {
            poll_for(Duration::MAX, || has_stopped(self.is_idle()));
            self.close_epoch();
            self.note_done(epoch);
        })
    }

    pub(in crate::cuda) fn is_idle(&self) -> Result<bool> {
        let (_entered, epoch) = (self.device.enter()?, self.close_epoch());
        // SAFETY: the stream is live.
        let is_idle = is_ready(|| unsafe { cuStreamQuery(self.raw.get()) })?;
        self.note_done(if is_idle { epoch } else { 0 });
        Ok(is_idle)
    }

    pub(in crate::cuda) fn wait(&self, marker: &Marker) -> Result<()> {
        let _entered = self.device.enter()?;
        marker.device.check()?;
        // SAFETY: the stream and the event are live.
        unsafe { cuStreamWaitEvent(self.raw.get(), marker.raw.get(), 0) }
    }

    /// An event for the work given so far.
    pub(in crate::cuda) fn record(&self, flags: CUevent_flags) -> Result<Marker> {
        // SAFETY: the stream is live.
        unsafe { Marker::on(self.device, self.raw, flags) }
    }

    /// The earliest event after `epoch`, which is recorded now if there is none.
    pub(in crate::cuda) fn end_of(&self, epoch: Epoch) -> Result<End> {
        if self.done() >= epoch || self.poll() >= epoch {
            return Ok(End::Passed);
        } else if let Some((_, marker)) = self.marks.lock().range(epoch..).next() {
            return Ok(End::At(Arc::clone(marker)));
        } else if self.is_captured_by_others()? {
            return Ok(End::Unknown);
        }
        let closed = self.close_epoch();
        let marker = Arc::new(self.record(CU_EVENT_DISABLE_TIMING)?);
        // A capture may have begun since the check above, and then the event became part of it.
        // Such an event does no harm, as long as nobody uses it.
        if self.is_captured_by_others()? {
            return Ok(End::Unknown);
        }
        self.marks.lock().insert(closed, Arc::clone(&marker));
        Ok(End::At(marker))
    }

    /// Looks at the events that were recorded earlier, and returns the last epoch that is over.
    /// It never touches the stream, and never waits for the device.
    pub(in crate::cuda) fn poll(&self) -> Epoch {
        if self.device.is_gone() {
            self.note_done(Epoch::MAX);
        }
        let mut marks = self.marks.lock();
        while let Some(mark) = marks.first_entry() {
            match if *mark.key() <= self.done() { Ok(true) } else { mark.get().is_done() } {
                Ok(false) => break,
                Ok(true) => self.note_done(*mark.key()),
                // The query failed, so the event is dropped. Whoever still needs an answer records
                // another.
                Err(_) => {}
            }
            mark.remove();
        }
        self.done()
    }

    /// Whether `epoch` is over, with an event recorded if need be. `None` during a capture.
    pub(in crate::cuda) fn has_passed(&self, epoch: Epoch) -> Option<bool> {
        if self.done() >= epoch {
            return Some(true);
        }
        before_exit(|| self.look_for(epoch)).unwrap_or(Some(true))
    }

    fn look_for(&self, epoch: Epoch) -> Option<bool> {
        match self.end_of(epoch) {
            Ok(End::Passed) => Some(true),
            Ok(End::At(_)) => Some(false),
            Ok(End::Unknown) => None,
            Err(error) if is_about_capture(&error) => None,
            // After a kernel's fault no event can be recorded, so the stream itself is asked.
            Err(_) => {
                let has_stopped = has_stopped(self.is_idle());
                self.note_done(if has_stopped { epoch } else { 0 });
                Some(has_stopped)
            }
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if self.keeper.is_none() {
            // SAFETY: the stream is ours and unused from here on. The driver finishes its work.
            report(self.device.unless_gone(|| unsafe { cuStreamDestroy(self.raw.get()) }));
        }
    }
}
