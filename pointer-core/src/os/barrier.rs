//! A memory fence in two unequal halves. The light half costs nothing, because the heavy half has
//! the kernel run a full fence on every core that is running a thread of this process.

#![allow(unsafe_code)]

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU8, compiler_fence, fence};
use std::time::Duration;

use crate::base::threads::is_single_threaded;

const UNASKED: u8 = 0;
const ALLOWED: u8 = 1;
const NOT_ALLOWED: u8 = 2;
static PERMISSION: AtomicU8 = AtomicU8::new(UNASKED);

fn membarrier(command: libc::c_int) -> bool {
    // SAFETY: the call takes no pointer.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}

/// Whether [`heavy`] works here. In a process with threads, the first call takes milliseconds,
/// and other callers are told no until it is over.
pub(crate) fn is_allowed() -> bool {
    if !cfg!(loom)
        && PERMISSION.load(Relaxed) == UNASKED
        && PERMISSION.compare_exchange(UNASKED, NOT_ALLOWED, Relaxed, Relaxed).is_ok()
        && membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)
    {
        PERMISSION.store(ALLOWED, Release);
    }
    cfg!(loom) || PERMISSION.load(Acquire) == ALLOWED
}

/// Acts as a `SeqCst` fence towards a thread that calls [`heavy`].
#[inline(always)]
pub(crate) fn light() {
    #[cfg(loom)]
    loom::sync::atomic::fence(SeqCst);
    compiler_fence(SeqCst);
}

pub(crate) fn heavy() {
    #[cfg(loom)]
    loom::sync::atomic::fence(SeqCst);
    if !cfg!(loom) && !is_single_threaded() && !membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED) {
        // A sandbox has closed since the first call. Nobody relies on the light half from now on.
        // For those who did, this is far longer than any processor holds a store back.
        PERMISSION.store(NOT_ALLOWED, Relaxed);
        fence(SeqCst);
        std::thread::sleep(Duration::from_millis(20));
    }
}
