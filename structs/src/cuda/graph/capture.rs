//! Making a graph of the calls on a stream.

#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use pointer_core::Result;

use super::nodes::Graph;
use crate::checks::invalid;
use crate::cuda::context::device::Device;
use crate::cuda::ordering::queue::Queue;
use crate::cuda::stream::handle::Stream;
use crate::cuda::stream::recording::Recording;
use crate::cuda::sys::*;
use crate::handle::RawHandle;

impl Graph {
    /// Makes a graph of the work that `describe` gives its stream, and returns its result too. None
    /// of that work runs before a launch. Other threads and streams go on as usual meanwhile.
    ///
    /// The graph keeps all memory and kernels that its work uses, even after their release. It also
    /// owns the memory of allocations on the stream, which stays charged to the budget that made
    /// them. Each launch uses the same addresses, so such a pointer can carry a result out.
    ///
    /// ```no_run
    /// # use pointer_core::*;
    /// # use pointer_structs::cuda::*;
    /// let device = Device::new(0)?;
    /// let input = device.pinned::<f32>(1024)?;
    /// let (graph, output) = Graph::capture(&device, |stream| {
    ///     let output = DevicePointer::<f32>::new_unzeroed_on(1024, stream)?;
    ///     stream.copy(&output, &input)?;
    ///     Ok(output)
    /// })?;
    ///
    /// input.put(0, 2.5)?;
    /// graph.instantiate()?.launch(&Stream::new(&device)?)?;
    /// assert_eq!(output.to_vec()?[0], 2.5);
    /// # Result::<()>::Ok(())
    /// ```
    ///
    /// # Errors
    /// Those of `describe`. Its stream refuses events, waits, other graphs, and host memory that is
    /// not pinned.
    #[doc(alias = "cuStreamBeginCapture", alias = "cudaStreamBeginCapture")]
    #[doc(alias = "cuStreamEndCapture", alias = "cudaStreamEndCapture")]
    pub fn capture<T>(
        device: &Device,
        describe: impl FnOnce(&Stream) -> Result<T>,
    ) -> Result<(Self, T)> {
        let (_entered, queue) = (device.enter()?, Queue::new(*device)?);
        // Marking the stream as exposed makes natptr's background threads check for a capture
        // before they record an event on it.
        queue.expose();
        let (stream, _open) = (Stream::over(queue, Some(Recording::new())), device.open_capture());
        // SAFETY: the stream is live. In this mode the capture forbids no call on other streams.
        unsafe { cuStreamBeginCapture(stream.raw(), CU_STREAM_CAPTURE_MODE_RELAXED)? };
        let described = catch_unwind(AssertUnwindSafe(|| describe(&stream)));
        let graph = Self::end_capture(&stream);
        let value = described.unwrap_or_else(|panic| resume_unwind(panic))?;
        Ok((graph?, value))
    }

    fn end_capture(stream: &Stream) -> Result<Self> {
        let recording = stream.recording().ok_or_else(|| invalid("the capture has ended"))?;
        let ended = stream.device().check().and_then(|()| {
            // SAFETY: the stream is live, and the out-parameter is valid.
            RawHandle::created(|raw| unsafe { cuStreamEndCapture(stream.raw(), raw) })
        });
        let kept = recording.close();
        drop(recording);
        // SAFETY: the graph is new. `kept` has the memory and the libraries of every safe call that
        // was captured.
        Ok(unsafe { Self::owning(stream.device(), ended?, kept) })
    }
}
