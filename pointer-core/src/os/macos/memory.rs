//! The memory of the process and of the machine.

#![allow(unsafe_code)]

use std::ffi::CStr;
use std::io;

use crate::base::error::{Error, ErrorKind, Result};
use crate::os::figures::Resident;
use crate::os::posix::mapping::page_size;

/// The physical footprint. Unlike the resident size, it does not fall when pages are compressed.
pub(crate) fn of_process() -> Result<u64> {
    // SAFETY: the struct is all integers, and is the one that `RUSAGE_INFO_V2` fills. The parameter
    // is declared as a pointer to a pointer, but the kernel writes the struct itself there.
    unsafe {
        let mut usage: libc::rusage_info_v2 = std::mem::zeroed();
        match libc::proc_pid_rusage(libc::getpid(), libc::RUSAGE_INFO_V2, (&raw mut usage).cast()) {
            0 => Ok(usage.ri_phys_footprint),
            _ => Err(Error::caused(ErrorKind::Os, "proc_pid_rusage", io::Error::last_os_error())),
        }
    }
}

pub(crate) fn resident() -> Result<Resident> {
    Ok(Resident { private: of_process()?, ..Resident::default() })
}

pub(crate) fn of_machine() -> Result<u64> {
    sysctl(c"hw.memsize")
}

pub(crate) fn free_in_machine() -> Result<u64> {
    Ok(sysctl(c"vm.page_free_count")?.saturating_mul(page_size() as u64))
}

/// Reads a number of 32 or 64 bits. Every Mac is little-endian, so either lands in the right bytes.
fn sysctl(name: &CStr) -> Result<u64> {
    let (mut value, mut size) = (0_u64, size_of::<u64>());
    // SAFETY: the name is a C string, the kernel writes at most `size` bytes, and nothing is set.
    match unsafe {
        libc::sysctlbyname(
            name.as_ptr(),
            (&raw mut value).cast(),
            &mut size,
            std::ptr::null_mut(),
            0,
        )
    } {
        0 => Ok(value),
        _ => Err(Error::caused(
            ErrorKind::Os,
            format_args!("sysctl {name:?}"),
            io::Error::last_os_error(),
        )),
    }
}
