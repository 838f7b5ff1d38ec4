//! The platform module for macOS.

pub(crate) mod allocators;
pub(crate) mod group;
pub(crate) mod memory;
pub(crate) mod residence;
pub(crate) mod symbol;

pub(crate) use super::parking as futex;
pub(crate) use super::posix::{aligned, c_runtime, clock, loader, mapping};

/// macOS has no documented way to run a fence on other cores.
pub(crate) mod fences {
    pub(crate) fn prepare() -> bool {
        false
    }

    pub(crate) fn on_all_cores() -> bool {
        false
    }
}
