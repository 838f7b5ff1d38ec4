//! A tokio runtime whose threads all work in one budget.
//!
//! Ballista's shuffle writers call `tokio::spawn` themselves, so DataFusion's tracer never sees
//! their tasks. On a runtime of their own, they cannot leave the budget.

use std::cell::Cell;
use std::io;

use natptr::{Budget, EnteredBudget};
use tokio::runtime::{Builder, Handle, Runtime};

thread_local! {
    static ENTERED: Cell<Option<EnteredBudget>> = const { Cell::new(None) };
}

/// Dropping this cancels all tasks. Unlike a `Runtime`, it may be dropped in async code.
pub struct TaskRuntime {
    handle: Handle,
    runtime: Option<Runtime>,
}

impl TaskRuntime {
    pub fn new(budget: Budget, threads: usize) -> io::Result<Self> {
        let runtime = Builder::new_multi_thread()
            .worker_threads(threads.max(1))
            .on_thread_start(move || ENTERED.set(Some(budget.enter())))
            .on_thread_stop(|| ENTERED.set(None))
            .enable_all()
            .build()?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
    }

    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Cancels all tasks, and waits until they are gone.
    pub async fn shut_down(mut self) {
        let runtime = self.runtime.take();
        // This only fails if the whole executor is shutting down.
        _ = tokio::task::spawn_blocking(|| drop(runtime)).await;
    }
}

impl Drop for TaskRuntime {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
