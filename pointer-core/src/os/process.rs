//! How much memory this process and this machine have.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::statm::private_pages;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::fork::Global;

const STATM_PATH: &str = "/proc/self/statm";

/// Kept open, since opening costs several readings. In a child it would describe the parent.
static STATM: Global<Option<File>> = Global::new(None, |file| *file = None);

/// The process's physical bytes: resident pages less shared ones, read now.
///
/// # Errors
/// [`ErrorKind::Os`] where `/proc` is not mounted.
#[doc(alias = "physicalBytes")]
pub fn physical_bytes() -> Result<u64> {
    let mut text = [0; 160];
    let unreadable = |cause: &dyn std::fmt::Display| {
        Error::new(ErrorKind::Os, format!("cannot read {STATM_PATH}: {cause}"))
    };
    let length = read_statm(&mut text).map_err(|cause| unreadable(&cause))?;
    let pages = std::str::from_utf8(&text[..length]).ok().and_then(private_pages);
    let pages = pages.ok_or_else(|| unreadable(&"it holds no page counts"))?;
    Ok(pages.saturating_mul(sysconf(libc::_SC_PAGESIZE)?))
}

fn read_statm(text: &mut [u8]) -> io::Result<usize> {
    match &mut *STATM.lock() {
        Some(file) => file.read_at(text, 0),
        closed => closed.insert(File::open(STATM_PATH)?).read_at(text, 0),
    }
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
