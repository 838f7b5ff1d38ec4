//! Devices and their contexts: when the driver may be called, and in which state.

pub(super) mod captures;
pub(super) mod device;
pub(super) mod exit;
pub(super) mod idle;
pub(super) mod per_device;
