//! Calling the driver while some thread captures a stream into a graph.

#![allow(unsafe_code)]

use std::time::Duration;

use pointer_core::extend::report;
use pointer_core::{Error, Result};

use crate::cuda::sys::*;

/// How long a thread waits for a capture to end. If a capture takes longer, the capturing thread is
/// probably waiting for the waiter, and the two would deadlock.
pub(in crate::cuda) const LONGEST_CAPTURE: Duration = Duration::from_secs(30);

/// Runs a driver call that waits, queries, allocates or frees, without disturbing any capture.
///
/// In the driver's default mode, such a call fails while any thread captures a stream, and ruins
/// that capture. So this thread switches to the relaxed mode for the call.
pub(in crate::cuda) fn beside_captures<R>(call: impl FnOnce() -> R) -> R {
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

/// Whether the driver refused a call because of a capture.
pub(in crate::cuda) fn is_about_capture(error: &Error) -> bool {
    let captures = i64::from(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED.0)
        ..=CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD.0.into();
    error.status_code().is_some_and(|code| captures.contains(&code))
}

/// Whether work has stopped, given the result of asking the driver whether the work is done.
///
/// A failed query counts as yes, because a dead context runs nothing any more. The exception is a
/// query that failed because of a capture, which says nothing about the work.
pub(in crate::cuda) fn has_stopped(query: Result<bool>) -> bool {
    query.unwrap_or_else(|error| !is_about_capture(&error))
}

/// Runs a query, and reads its "not ready" as false.
pub(in crate::cuda) fn is_ready(query: impl FnOnce() -> Result<()>) -> Result<bool> {
    match beside_captures(query) {
        Err(error) if error.status_code() == Some(CUDA_ERROR_NOT_READY.0.into()) => Ok(false),
        other => other.map(|()| true),
    }
}
