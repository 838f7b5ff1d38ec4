//! Devices and their contexts: when the driver may be called, and in which state.
//!
//! - A *context* is the driver's state for one device in this process. natptr uses only each
//!   device's primary context.
//! - A context is *gone* once it was reset or the process has begun to exit. Its handles must not
//!   reach the driver any more.
//! - During a *capture*, the driver records a stream's work into a graph instead of running it.
//!   Many calls are forbidden meanwhile, even on other threads.

pub(super) mod captures;
pub(super) mod device;
pub(super) mod exit;
pub(super) mod idle;
pub(super) mod per_device;
