//! How much memory this process and this machine have.

#![allow(unsafe_code)]

use std::io;

use super::own_file::OwnFile;
use super::statm::private_pages;
use crate::base::error::{Error, ErrorKind, Result};

/// A thread's kernel stack and task record.
const KERNEL_BYTES_PER_THREAD: u64 = 28 << 10;

static STATM: OwnFile = OwnFile::new("/proc/self/statm");
static STATUS: OwnFile = OwnFile::new("/proc/self/status");

/// The process's physical bytes: resident pages less shared ones, read now.
///
/// # Errors
/// [`ErrorKind::Os`] where `/proc` is not mounted.
#[doc(alias = "physicalBytes")]
pub fn physical_bytes() -> Result<u64> {
    let mut text = [0; 160];
    let unreadable = |cause: &dyn std::fmt::Display| {
        Error::new(ErrorKind::Os, format!("cannot read {}: {cause}", STATM.path))
    };
    let length = STATM.read_at(&mut text, 0).map_err(|cause| unreadable(&cause))?;
    let pages = std::str::from_utf8(&text[..length]).ok().and_then(private_pages);
    let pages = pages.ok_or_else(|| unreadable(&"it holds no page counts"))?;
    Ok(pages.saturating_mul(sysconf(libc::_SC_PAGESIZE)?))
}

/// The resident bytes that no file backs, so that the kernel cannot drop them.
#[derive(Clone, Copy, Default)]
pub(crate) struct Resident {
    /// The same as [`physical_bytes`].
    pub(crate) private: u64,
    /// Shared memory, which is also how NVIDIA's driver maps pinned pages.
    pub(crate) shared: u64,
    /// An estimate of what the kernel holds for the process's threads and page tables.
    pub(crate) in_kernel: u64,
}

pub(crate) fn resident() -> Result<Resident> {
    let mut text = [0; 4096];
    let length = STATUS.read_at(&mut text, 0).unwrap_or(0);
    let status = String::from_utf8_lossy(&text[..length]);
    let number = |key: &str| {
        let figure = status.lines().find_map(|line| line.strip_prefix(key))?;
        figure.trim_end_matches("kB").trim().parse::<u64>().ok()
    };
    let bytes = |key: &str| number(key)?.checked_mul(1024);
    let in_kernel =
        bytes("VmPTE:").unwrap_or(0) + number("Threads:").unwrap_or(0) * KERNEL_BYTES_PER_THREAD;
    match bytes("RssAnon:").zip(bytes("RssShmem:")) {
        Some((private, shared)) => Ok(Resident { private, shared, in_kernel }),
        // Sandboxes such as gVisor leave these lines out.
        None => Ok(Resident { private: physical_bytes()?, shared: 0, in_kernel }),
    }
}

pub(crate) fn page_size() -> usize {
    sysconf(libc::_SC_PAGESIZE).unwrap_or(4096) as usize
}

/// The machine's RAM, whatever the container allows.
#[doc(alias = "totalPhysicalBytes")]
pub fn total_physical_bytes() -> Result<u64> {
    Ok(sysconf(libc::_SC_PHYS_PAGES)?.saturating_mul(sysconf(libc::_SC_PAGESIZE)?))
}

/// The machine's free RAM. As in JavaCPP, the page cache does not count as free.
#[doc(alias = "availablePhysicalBytes")]
pub fn available_physical_bytes() -> Result<u64> {
    Ok(sysconf(libc::_SC_AVPHYS_PAGES)?.saturating_mul(sysconf(libc::_SC_PAGESIZE)?))
}

fn sysconf(name: libc::c_int) -> Result<u64> {
    // SAFETY: `sysconf` accepts any name.
    u64::try_from(unsafe { libc::sysconf(name) }).map_err(|_| {
        Error::new(ErrorKind::Os, format!("sysconf({name}): {}", io::Error::last_os_error()))
    })
}
