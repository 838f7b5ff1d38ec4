//! How much memory this process and this machine have.

use super::backend::{allocators, memory};
use super::figures::HeapFigures;
use super::jemalloc::Jemalloc;
use crate::base::error::Result;

pub(crate) use super::backend::memory::resident;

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

/// The free memory that the allocators keep resident, which a trim could give back. `None` unless
/// glibc's allocator or jemalloc tells.
///
/// `unwritten` is the part of the C allocator's used bytes that is known not to be resident.
pub(crate) fn retained_bytes(c_heap: Option<HeapFigures>, unwritten: u64) -> Option<u64> {
    let in_c_heap = c_heap.and_then(|figures| allocators::retained_bytes(figures, unwritten));
    Jemalloc::all().filter_map(Jemalloc::retained_bytes).chain(in_c_heap).reduce(|a, b| a + b)
}
