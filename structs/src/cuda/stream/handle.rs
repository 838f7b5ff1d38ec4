//! The public stream.

#![allow(unsafe_code)]

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use pointer_core::extend::BlockBorrow;
use pointer_core::{Pointer, Result};

use super::recording::{OpenRecording, Recording};
use crate::checks::invalid;
use crate::cuda::context::device::Device;
use crate::cuda::context::per_device::PerDevice;
use crate::cuda::memory::lane::Lane;
use crate::cuda::ordering::in_flight;
use crate::cuda::ordering::queue::Queue;
use crate::cuda::sys::*;
use crate::handle::RawHandle;

/// A queue of work on one device. Clones are handles to the same stream.
///
/// Memory that the work uses is not freed or reused before the work is done. If another stream used
/// that memory before, this one waits for it on the device, so a pipeline needs no events of its
/// own.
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
pub struct Stream(Arc<StreamState>);

struct StreamState {
    lane: Lane,
    /// Only the stream of `Graph::capture` has one.
    recording: Option<Recording>,
    /// The memory under the access policy window, and an anchor on it. It is kept here and not in
    /// the `Queue`, because allocations refer to the queue, and that would make a reference cycle.
    policy_target: Mutex<Option<(Pointer, BlockBorrow<'static>)>>,
}

impl Device {
    /// The legacy default stream, on which the synchronous calls run.
    pub fn default_stream(&self) -> &'static Stream {
        static LEGACY: PerDevice<Stream> = PerDevice::new();
        // SAFETY: null is the legacy default stream of the current context.
        LEGACY.get_or(*self, || unsafe { Stream::from_ptr(self, std::ptr::null_mut(), ()) })
    }
}

impl Stream {
    /// A new stream, which does not wait for the default one.
    pub fn new(device: &Device) -> Result<Self> {
        Ok(Self::over(Queue::new(*device)?, None))
    }

    /// Uses a stream that something else made, such as cudarc. `keeper` is dropped when natptr no
    /// longer needs the stream.
    ///
    /// # Safety
    /// `raw` is a stream of `device`'s primary context, other than the per-thread default one. It
    /// lives as long as `keeper`.
    pub unsafe fn from_ptr(
        device: &Device,
        raw: *mut std::ffi::c_void,
        keeper: impl Any + Send + Sync,
    ) -> Self {
        // SAFETY: the caller guarantees that `raw` is a stream of the device's primary context that
        // lives as long as `keeper`, and the queue keeps `keeper`.
        Self::over(
            unsafe { Queue::over(*device, RawHandle::new(raw), Some(Box::new(keeper))) },
            None,
        )
    }

    pub(in crate::cuda) fn over(queue: Queue, recording: Option<Recording>) -> Self {
        Self(Arc::new(StreamState {
            lane: Lane::new(queue),
            recording,
            policy_target: Mutex::default(),
        }))
    }

    /// The device that runs the work.
    #[inline]
    pub fn device(&self) -> Device {
        self.queue().device
    }

    /// The driver's handle, which the runtime API and NPP take too. It is valid while this lives.
    ///
    /// While other code captures the stream through it, the safe calls refuse the stream, because
    /// that graph could not keep their memory. Use [`Graph::capture`](crate::cuda::Graph::capture).
    #[inline]
    pub fn as_raw(&self) -> CUstream {
        self.queue().expose();
        CUstream::from_address(self.queue().raw.address())
    }

    /// Waits for the work given so far. Host memory that only that work used is then accessible
    /// again.
    pub fn synchronize(&self) -> Result<()> {
        self.refuse_in_graph("be synchronised")?;
        let waited = self.queue().synchronize();
        in_flight::settle_all();
        waited
    }

    /// Whether the work given so far is done. If so, host memory is accessible again as after
    /// [`synchronize`](Self::synchronize).
    pub fn is_idle(&self) -> Result<bool> {
        self.refuse_in_graph("be queried")?;
        self.queue().is_idle().inspect(|_| _ = in_flight::settle_all())
    }

    #[inline]
    pub(in crate::cuda) fn lane(&self) -> &Lane {
        &self.0.lane
    }

    #[inline]
    pub(in crate::cuda) fn queue(&self) -> &Arc<Queue> {
        &self.0.lane.queue
    }

    /// The handle, for a call that natptr makes itself.
    #[inline]
    pub(crate) fn raw(&self) -> *mut std::ffi::c_void {
        self.queue().raw.get()
    }

    /// Locks and returns the stream's recording, if its work is going into a graph.
    #[inline]
    pub(in crate::cuda) fn recording(&self) -> Option<OpenRecording<'_>> {
        self.0.recording.as_ref()?.open()
    }

    pub(in crate::cuda) fn refuse_in_graph(&self, action: &str) -> Result<()> {
        match self.recording() {
            Some(_) => Err(invalid(format!("the stream of Graph::capture cannot {action}"))),
            None => Ok(()),
        }
    }

    pub(super) fn policy_target(&self) -> MutexGuard<'_, Option<(Pointer, BlockBorrow<'static>)>> {
        self.0.policy_target.lock()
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
