//! The platform module for Linux, with glibc or musl.

pub(crate) mod allocators;
#[cfg(feature = "overflow")]
mod backed_range;
mod cgroup;
pub(crate) mod fences;
#[cfg(feature = "overflow")]
pub(crate) mod file_heap;
pub(crate) mod futex;
pub(crate) mod memory;
mod own_file;
pub(crate) mod residence;
mod statm;
pub(crate) mod symbol;

pub(crate) use super::posix::{aligned, c_runtime, clock, loader, mapping};

/// The processes that share a memory limit with this one.
pub(crate) mod group {
    pub(crate) use super::cgroup::{Bound, Cgroup as MemoryGroup};
}
