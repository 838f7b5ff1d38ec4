//! Graphs: work that is described once and launched many times.
//!
//! `capture` makes a graph by recording the calls on a stream. `nodes` has the graph, which keeps
//! the memory and the kernels that its work uses, and its executable form. `semaphore` imports the
//! external semaphores that a node can signal.

mod capture;
#[cfg(unix)]
mod import;
pub(super) mod nodes;
mod semaphore;
