//! A clock cheap enough to read on the allocation path.

#![allow(unsafe_code)]

/// Milliseconds since boot, in steps of one scheduler tick (1 to 10 ms).
#[inline]
pub(crate) fn coarse_millis() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is a valid place for the result. On failure it stays zero.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_COARSE, &mut now) };
    now.tv_sec as u64 * 1000 + now.tv_nsec as u64 / 1_000_000
}
