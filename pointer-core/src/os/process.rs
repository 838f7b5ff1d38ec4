//! How much memory this process and this machine have.

use std::path::Path;

use super::jemalloc::Jemalloc;
use super::platform::group::MemoryGroup;
use super::platform::{allocators, memory};
use crate::base::error::Result;

pub(crate) use super::platform::memory::resident;

/// The memory that this process has to itself, read now.
///
/// | Platform | Figure |
/// |---|---|
/// | Linux | resident pages less shared ones |
/// | macOS | the physical footprint, which includes compressed pages |
/// | Windows | the private bytes: committed memory, which is what a job object limits |
///
/// # Errors
/// [`ErrorKind::Os`](crate::ErrorKind::Os) on Linux where `/proc` is not mounted.
#[doc(alias = "physicalBytes")]
pub fn physical_bytes() -> Result<u64> {
    memory::of_process()
}

/// The machine's RAM, whatever the container allows.
#[doc(alias = "totalPhysicalBytes")]
pub fn total_physical_bytes() -> Result<u64> {
    memory::of_machine()
}

/// The machine's free RAM. As in JavaCPP, Linux's page cache does not count as free.
#[doc(alias = "availablePhysicalBytes")]
pub fn available_physical_bytes() -> Result<u64> {
    memory::free_in_machine()
}

/// What the allocators and the cgroup say of their memory. A figure that cannot be had is `None`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct SystemFigures {
    pub allocator_used: Option<u64>,
    pub allocator_free: Option<u64>,
    /// The free memory that glibc's allocator and jemalloc keep resident.
    pub allocator_retained: Option<u64>,
    pub cgroup_used: Option<u64>,
    pub cgroup_page_cache: Option<u64>,
    pub cgroup_limit: Option<u64>,
}

impl SystemFigures {
    /// `unwritten` is the part of the C allocator's used bytes that is known not to be resident.
    pub fn take(unwritten: u64) -> Self {
        let (c_heap, cgroup) = (allocators::heap_figures(), MemoryGroup::find(Path::new("/")));
        let in_c_heap = c_heap.and_then(|figures| allocators::retained_bytes(figures, unwritten));
        let retained = Jemalloc::all().filter_map(Jemalloc::retained_bytes).chain(in_c_heap);
        Self {
            allocator_used: c_heap.map(|figures| figures.used),
            allocator_free: c_heap.map(|figures| figures.free),
            allocator_retained: retained.reduce(|a, b| a + b),
            cgroup_used: cgroup.as_ref().and_then(MemoryGroup::used),
            cgroup_page_cache: cgroup.as_ref().and_then(MemoryGroup::page_cache),
            cgroup_limit: cgroup.as_ref().and_then(MemoryGroup::limit),
        }
    }
}
