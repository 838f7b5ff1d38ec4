//! The memory of the process and of the machine.

#![allow(unsafe_code)]

use std::io;
use std::time::Duration;

use windows_sys::Win32::System::ProcessStatus::{K32GetProcessMemoryInfo, PROCESS_MEMORY_COUNTERS};
use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};
use windows_sys::Win32::System::Threading::GetCurrentProcess;

use crate::base::error::{Error, ErrorKind, Result};
use crate::os::figures::Resident;

/// The private bytes that the process has committed, written or not.
pub(crate) fn of_process() -> Result<u64> {
    let mut counters = PROCESS_MEMORY_COUNTERS::default();
    // SAFETY: `counters` is a valid place of the size that is given.
    match unsafe {
        K32GetProcessMemoryInfo(
            GetCurrentProcess(),
            &mut counters,
            size_of::<PROCESS_MEMORY_COUNTERS>() as u32,
        )
    } {
        0 => Err(failure_of("GetProcessMemoryInfo")),
        // Despite its name, this field is the commit charge.
        _ => Ok(counters.PagefileUsage as u64),
    }
}

pub(crate) fn resident() -> Result<Resident> {
    Ok(Resident { private: of_process()?, ..Resident::default() })
}

pub(crate) fn of_machine() -> Result<u64> {
    Ok(status()?.ullTotalPhys)
}

pub(crate) fn free_in_machine() -> Result<u64> {
    Ok(status()?.ullAvailPhys)
}

/// Wine answers with zeros while another thread makes the process's first call. natptr would take
/// that for a machine without RAM and refuse every allocation, so it waits for the real answer.
fn status() -> Result<MEMORYSTATUSEX> {
    for _ in 0..1000 {
        let status = read_status()?;
        if status.ullTotalPhys > 0 {
            return Ok(status);
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Err(Error::new(ErrorKind::Os, "GlobalMemoryStatusEx reports no RAM"))
}

fn read_status() -> Result<MEMORYSTATUSEX> {
    let mut status =
        MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
    // SAFETY: `status` is a valid place, and has its own size in it as the call asks.
    match unsafe { GlobalMemoryStatusEx(&mut status) } {
        0 => Err(failure_of("GlobalMemoryStatusEx")),
        _ => Ok(status),
    }
}

fn failure_of(function: &str) -> Error {
    Error::caused(ErrorKind::Os, function, io::Error::last_os_error())
}
