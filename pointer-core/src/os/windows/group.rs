//! The memory limit of the process's job object.

#![allow(unsafe_code)]

use std::io;
use std::path::Path;
use std::ptr::null_mut;

use windows_sys::Win32::System::JobObjects::{
    JOB_OBJECT_LIMIT_JOB_MEMORY, JOB_OBJECT_LIMIT_PROCESS_MEMORY,
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION as Limits, JobObjectExtendedLimitInformation,
    QueryInformationJobObject,
};

/// The innermost job of this process. Windows shows a process no job above that one.
pub(crate) struct MemoryGroup(());

/// A limit on committed memory.
pub(crate) struct Bound {
    pub(crate) limit: u64,
}

impl MemoryGroup {
    /// `None` for a process outside any job. Only Linux needs a file system's root.
    pub(crate) fn find(_root: &Path) -> Option<Self> {
        read_limits().ok().map(|_| Self(()))
    }

    /// A process cannot leave its job, and each reading follows it into a nested one.
    pub(crate) fn is_current(&self, _root: &Path) -> Option<bool> {
        Some(true)
    }

    pub(crate) fn bounds(&self) -> io::Result<Vec<Bound>> {
        Ok(tightest(&read_limits()?).map(|limit| Bound { limit }).into_iter().collect())
    }

    /// Most processes are in some job, so a job without a limit is no sign of one further up.
    pub(crate) fn has_hidden_ancestors(&self) -> bool {
        false
    }

    pub(crate) fn limit(&self) -> Option<u64> {
        tightest(&read_limits().ok()?)
    }

    /// No documented call tells what a job uses now.
    pub(crate) fn used(&self) -> Option<u64> {
        None
    }

    pub(crate) fn page_cache(&self) -> Option<u64> {
        None
    }
}

impl Bound {
    /// What the job is known to hold. The caller counts its own process in any case, and the other
    /// processes of the job cannot be seen.
    pub(crate) fn unreclaimable(&self, _in_kernel: u64) -> Option<u64> {
        Some(0)
    }
}

fn read_limits() -> io::Result<Limits> {
    let mut limits = Limits::default();
    let (place, size) = ((&raw mut limits).cast(), size_of::<Limits>() as u32);
    // SAFETY: `limits` is the struct of this class of information. A null handle means the own job.
    match unsafe {
        QueryInformationJobObject(
            null_mut(),
            JobObjectExtendedLimitInformation,
            place,
            size,
            null_mut(),
        )
    } {
        0 => Err(io::Error::last_os_error()),
        _ => Ok(limits),
    }
}

/// A job can limit each of its processes, and their sum. A figure counts only with its flag.
fn tightest(limits: &Limits) -> Option<u64> {
    [
        (JOB_OBJECT_LIMIT_PROCESS_MEMORY, limits.ProcessMemoryLimit),
        (JOB_OBJECT_LIMIT_JOB_MEMORY, limits.JobMemoryLimit),
    ]
    .into_iter()
    .filter(|(flag, _)| limits.BasicLimitInformation.LimitFlags & flag != 0)
    .map(|(_, bytes)| bytes as u64)
    .min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lower_of_the_limits_that_are_switched_on_counts() {
        let mut limits =
            Limits { ProcessMemoryLimit: 100, JobMemoryLimit: 300, ..Limits::default() };
        assert_eq!(tightest(&limits), None);
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_JOB_MEMORY;
        assert_eq!(tightest(&limits), Some(300));
        limits.BasicLimitInformation.LimitFlags |= JOB_OBJECT_LIMIT_PROCESS_MEMORY;
        assert_eq!(tightest(&limits), Some(100));
    }
}
