//! The platform module for Linux, with glibc or musl.

pub(crate) mod allocators;
#[cfg(feature = "overflow")]
mod backed_range;
mod cgroup;
#[cfg(charges_malloc)]
mod elf;
pub(crate) mod fences;
#[cfg(feature = "overflow")]
pub(crate) mod file_heap;
pub(crate) mod futex;
pub(crate) mod memory;
#[cfg(charges_malloc)]
pub(crate) mod next_allocator;
mod own_file;
#[cfg(charges_malloc)]
pub(crate) mod recycled;
pub(crate) mod residence;
mod statm;
pub(crate) mod symbol;
#[cfg(charges_malloc)]
pub(crate) mod take_over;
#[cfg(charges_malloc)]
pub(crate) mod vital_call;

pub(crate) use super::posix::{aligned, c_runtime, clock, loader, mapping};

/// The processes that share a memory limit with this one.
pub(crate) mod group {
    pub(crate) use super::cgroup::{Bound, Cgroup as MemoryGroup};
}
