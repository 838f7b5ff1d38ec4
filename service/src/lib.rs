//! What natptr adds for a service: reports of who holds the bytes, budgets that follow tasks and
//! requests, and a governor that keeps the process inside its container.
//!
//! Use it through the `natptr` crate, which re-exports all of it.

#[cfg(all(feature = "axum", feature = "governor"))]
mod control;
#[cfg(feature = "governor")]
mod governor;
pub mod io;
#[cfg(any(feature = "governor", feature = "tower"))]
mod jobs;
#[cfg(any(feature = "governor", feature = "tower"))]
mod limits;
#[cfg(feature = "rayon")]
mod parallel;
pub mod report;
#[cfg(all(feature = "governor", feature = "tower"))]
mod runtimes;
#[cfg(all(feature = "governor", feature = "stacks"))]
mod sampling;
#[cfg(any(feature = "governor", feature = "tower"))]
mod setup;
#[cfg(feature = "tokio")]
mod spawn;
mod task;
#[cfg(all(feature = "tokio", tokio_unstable))]
mod task_hooks;
#[cfg(feature = "tower")]
pub mod tower;

#[cfg(all(feature = "axum", feature = "governor"))]
pub use crate::control::operator_router;
#[cfg(feature = "governor")]
pub use crate::governor::Governor;
#[cfg(any(feature = "governor", feature = "tower"))]
pub use crate::jobs::job_budget;
#[cfg(feature = "rayon")]
pub use crate::parallel::{InCurrentBudget, ParallelIteratorExt};
#[cfg(feature = "tokio")]
pub use crate::spawn::{spawn, spawn_blocking};
pub use crate::task::{FutureExt, InBudget, InScope};
#[cfg(all(feature = "tokio", tokio_unstable))]
pub use crate::task_hooks::follow_tasks;
