//! The calls that give a stream work.
//!
//! `handle` has the public `Stream`. A call that uses memory first checks each pointer and makes an
//! *operand* of it. `enqueue` then orders the work after other streams' work on those operands, and
//! keeps their memory until the work is done.
//!
//! During `Graph::capture` the work does not run. The stream then has a *recording*, which collects
//! the memory and the libraries that the graph has to keep.

mod access_policy;
mod allocate;
pub(super) mod enqueue;
pub(super) mod event;
pub(super) mod handle;
pub(super) mod recording;
mod synchronous;
mod transfer;
