//! How much memory this process and this machine have.

use std::path::Path;

use super::platform::group::MemoryGroup;
use super::platform::memory;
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

/// What the process's cgroup has in use, its page cache, and its limit.
pub fn cgroup_figures() -> [Option<u64>; 3] {
    MemoryGroup::find(Path::new("/"))
        .map_or([None; 3], |it| [it.used(), it.page_cache(), it.limit()])
}
