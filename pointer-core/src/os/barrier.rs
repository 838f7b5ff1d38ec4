//! A memory fence in two unequal halves. The light half costs nothing, because the heavy half has
//! the kernel run a full fence on every core that is running a thread of this process.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU8, compiler_fence, fence};

use super::platform::fences;

const UNASKED: u8 = 0;
const ALLOWED: u8 = 1;
const NOT_ALLOWED: u8 = 2;
static PERMISSION: AtomicU8 = AtomicU8::new(UNASKED);

/// Whether [`heavy`] works here. In a process with threads, the first call takes milliseconds,
/// and other callers are told no until it is over.
pub(crate) fn is_allowed() -> bool {
    if !cfg!(loom)
        && PERMISSION.load(Relaxed) == UNASKED
        && PERMISSION.compare_exchange(UNASKED, NOT_ALLOWED, Relaxed, Relaxed).is_ok()
        && fences::prepare()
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

/// Acts as a `SeqCst` fence on every thread of the process, which takes microseconds. `others` lists the
/// other threads that may be relying on [`light`].
pub(crate) fn heavy(others: impl Iterator<Item = ThreadClock>) {
    #[cfg(loom)]
    loom::sync::atomic::fence(SeqCst);
    if !cfg!(loom) && !fences::on_all_cores() {
        // A sandbox has forbidden the system call since `is_allowed` tried it. No block gets a new
        // mark from now on, but some still have one.
        PERMISSION.store(NOT_ALLOWED, Relaxed);
        fence(SeqCst);
        #[cfg(target_os = "linux")]
        fences::by_the_scheduler(others);
        #[cfg(not(target_os = "linux"))]
        drop(others);
    }
}

/// The id of the clock that counts a thread's processor time. Only Linux needs it.
pub(crate) type ThreadClock = i32;

pub(crate) fn own_clock() -> ThreadClock {
    #[cfg(target_os = "linux")]
    return fences::own_clock();
    #[cfg(not(target_os = "linux"))]
    0
}
