//! The platform module for Windows.

pub(crate) mod aligned;
pub(crate) mod allocators;
pub(crate) mod c_runtime;
pub(crate) mod clock;
pub(crate) mod fences;
pub(crate) mod group;
pub(crate) mod loader;
pub(crate) mod mapping;
pub(crate) mod memory;
pub(crate) mod residence;
pub(crate) mod symbol;

pub(crate) use super::parking as futex;
