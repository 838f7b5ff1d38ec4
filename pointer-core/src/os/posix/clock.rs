//! The clocks that `std` lacks.

#![allow(unsafe_code)]

use std::time::Duration;

#[cfg(target_os = "linux")]
const COARSE: libc::clockid_t = libc::CLOCK_MONOTONIC_COARSE;
/// macOS reads this clock without a system call.
#[cfg(target_os = "macos")]
const COARSE: libc::clockid_t = libc::CLOCK_MONOTONIC_RAW;

/// Milliseconds since boot, in steps of up to 10 ms. The clock is cheap enough to read
/// on the allocation path.
#[inline]
pub(crate) fn coarse_millis() -> u64 {
    let now = read(COARSE);
    now.tv_sec as u64 * 1000 + now.tv_nsec as u64 / 1_000_000
}

/// Nanoseconds since boot.
pub(crate) fn precise_nanos() -> u64 {
    let now = read(libc::CLOCK_MONOTONIC);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// Runs `work`, and also returns the processor time that it took, which preemption does not add to.
pub(crate) fn with_processor_time<R>(work: impl FnOnce() -> R) -> (R, Duration) {
    let spent = || {
        let time = read(libc::CLOCK_THREAD_CPUTIME_ID);
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    };
    let (before, result) = (spent(), work());
    (result, spent().saturating_sub(before))
}

#[inline]
fn read(clock: libc::clockid_t) -> libc::timespec {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is a valid place for the result. On failure it stays zero.
    unsafe { libc::clock_gettime(clock, &mut now) };
    now
}
