//! What natptr adds for a service: reports of who holds the bytes, budgets that follow tasks and
//! requests, and a governor that keeps the process inside its container.
//!
//! Use it through the `natptr` crate, which re-exports all of it.

#[cfg(feature = "governor")]
mod governor;
pub mod io;
#[cfg(feature = "rayon")]
mod parallel;
pub mod report;
mod task;
#[cfg(feature = "tower")]
pub mod tower;

#[cfg(feature = "governor")]
pub use crate::governor::Governor;
#[cfg(feature = "rayon")]
pub use crate::parallel::{InCurrentBudget, ParallelIteratorExt};
pub use crate::task::{FutureExt, InBudget, InScope, WithinBudget};
