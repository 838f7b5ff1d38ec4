//! The parts of the platform modules that Linux and macOS share.

pub(crate) mod aligned;
pub(crate) mod c_runtime;
pub(crate) mod clock;
pub(crate) mod loader;
pub(crate) mod mapping;
