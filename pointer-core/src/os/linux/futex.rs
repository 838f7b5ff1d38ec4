//! Sleeping until the upper half of a word changes.

#![allow(unsafe_code)]

use std::sync::atomic::AtomicU64;
use std::time::Duration;

fn upper_half(word: &AtomicU64) -> *const u32 {
    word.as_ptr().cast::<u32>().wrapping_add(cfg!(target_endian = "little").into())
}

/// Sleeps if the upper half of `word` is still that of `seen`. It can end early for no reason.
pub(crate) fn wait(word: &AtomicU64, seen: u64, timeout: Option<Duration>) {
    let timeout = timeout
        .map(|it| libc::timespec { tv_sec: it.as_secs() as _, tv_nsec: it.subsec_nanos().into() });
    let timeout = timeout.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
    let operation = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the kernel only reads the word and the timeout, which both outlive the call.
    unsafe {
        libc::syscall(libc::SYS_futex, upper_half(word), operation, (seen >> 32) as u32, timeout)
    };
}

/// Wakes one thread that sleeps on `word`, and says whether there was one.
pub(crate) fn wake_one(word: &AtomicU64) -> bool {
    // SAFETY: the kernel uses the address only as a name.
    unsafe {
        libc::syscall(
            libc::SYS_futex,
            upper_half(word),
            libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG,
            1,
        ) > 0
    }
}
