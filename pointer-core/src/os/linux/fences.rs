//! A memory fence on every core, through `membarrier`.

#![allow(unsafe_code)]

fn membarrier(command: libc::c_int) -> bool {
    // SAFETY: the call takes no pointer.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}

/// Says whether [`on_all_cores`] can be used. The kernel wants a process to register first.
pub(crate) fn prepare() -> bool {
    membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)
}

/// Runs a full fence on each core that is running this process, and says whether that worked.
pub(crate) fn on_all_cores() -> bool {
    membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED)
}
