//! The memory of the process and of the machine, from `/proc` and `sysconf`.

#![allow(unsafe_code)]

use std::io;

use super::own_file::OwnFile;
use super::statm::private_pages;
use crate::base::error::{Error, ErrorKind, Result};
use crate::os::figures::Resident;

/// A thread's kernel stack and task record.
const KERNEL_BYTES_PER_THREAD: u64 = 28 << 10;

/// Several times an idle socket, which leaves something for its buffers.
const KERNEL_BYTES_PER_DESCRIPTOR: u64 = 16 << 10;

static STATM: OwnFile = OwnFile::new("/proc/self/statm");
static STATUS: OwnFile = OwnFile::new("/proc/self/status");

pub(crate) fn of_process() -> Result<u64> {
    let mut text = [0; 160];
    let unreadable =
        |cause| Error::caused(ErrorKind::Os, format_args!("cannot read {}", STATM.path), cause);
    let length = STATM.read_at(&mut text, 0).map_err(unreadable)?;
    let pages = std::str::from_utf8(&text[..length]).ok().and_then(private_pages);
    let pages = pages.ok_or_else(|| unreadable(io::Error::other("it holds no page counts")))?;
    Ok(pages.saturating_mul(sysconf(libc::_SC_PAGESIZE)?))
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
    let in_kernel = bytes("VmPTE:").unwrap_or(0)
        + number("Threads:").unwrap_or(0) * KERNEL_BYTES_PER_THREAD
        + number("FDSize:").unwrap_or(0) * KERNEL_BYTES_PER_DESCRIPTOR;
    match bytes("RssAnon:").zip(bytes("RssShmem:")) {
        Some((private, shared)) => Ok(Resident { private, shared, in_kernel }),
        // Sandboxes such as gVisor leave these lines out.
        None => Ok(Resident { private: of_process()?, shared: 0, in_kernel }),
    }
}

pub(crate) fn of_machine() -> Result<u64> {
    Ok(sysconf(libc::_SC_PHYS_PAGES)?.saturating_mul(sysconf(libc::_SC_PAGESIZE)?))
}

pub(crate) fn free_in_machine() -> Result<u64> {
    Ok(sysconf(libc::_SC_AVPHYS_PAGES)?.saturating_mul(sysconf(libc::_SC_PAGESIZE)?))
}

fn sysconf(name: libc::c_int) -> Result<u64> {
    // SAFETY: `sysconf` accepts any name.
    u64::try_from(unsafe { libc::sysconf(name) }).map_err(|_| {
        Error::caused(ErrorKind::Os, format_args!("sysconf({name})"), io::Error::last_os_error())
    })
}
