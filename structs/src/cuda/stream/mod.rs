//! The calls that give a stream work.

mod access_policy;
mod allocate;
mod blocking;
pub(super) mod enqueue;
pub(super) mod event;
pub(super) mod handle;
pub(super) mod recording;
mod transfer;
