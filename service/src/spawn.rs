//! Drop-in forms of tokio's two ways to start work.

use std::future::poll_fn;
use std::sync::{Arc, OnceLock};
use std::task::Poll;

use pointer_core::in_current_budget;
use tokio::task::{AbortHandle, JoinHandle};

use crate::task::FutureExt as _;

/// Like `tokio::spawn`, but the task keeps the current budget.
///
/// The task is stopped as under [`in_budget`](crate::FutureExt::in_budget). Its handle then gives a
/// `JoinError` that `is_cancelled`.
///
/// # Panics
/// Outside a tokio runtime, as `tokio::spawn` does.
#[track_caller]
pub fn spawn<F>(future: F) -> JoinHandle<F::Output>
where
    F: Future<Output: Send + 'static> + Send + 'static,
{
    let (future, abort) = (future.in_current_budget(), Arc::new(OnceLock::<AbortHandle>::new()));
    let own = Arc::clone(&abort);
    let task = tokio::spawn(async move {
        if let Ok(output) = future.await {
            return output;
        }
        poll_fn(|context| {
            // The task can get here before `spawn` has stored the handle.
            own.get().map_or_else(|| context.waker().wake_by_ref(), AbortHandle::abort);
            Poll::Pending
        })
        .await
    });
    _ = abort.set(task.abort_handle());
    task
}

/// Like `tokio::task::spawn_blocking`, but the work keeps the current budget.
///
/// Only the work's own [checks](pointer_core::Budget::check) can stop it. Without any it runs to its
/// end, and its tenant pays for it meanwhile.
///
/// # Panics
/// Outside a tokio runtime, as tokio's function does.
#[track_caller]
pub fn spawn_blocking<R: Send + 'static>(
    work: impl FnOnce() -> R + Send + 'static,
) -> JoinHandle<R> {
    tokio::task::spawn_blocking(in_current_budget(work))
}
