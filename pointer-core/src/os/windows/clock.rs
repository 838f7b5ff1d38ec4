//! The clocks that `std` lacks.

#![allow(unsafe_code)]

use std::time::{Duration, Instant};

use windows_sys::Win32::System::Performance::{QueryPerformanceCounter, QueryPerformanceFrequency};
use windows_sys::Win32::System::SystemInformation::GetTickCount64;

/// Milliseconds since boot, in steps of up to 16 ms. The clock is cheap enough to read on the
/// allocation path.
#[inline]
pub(crate) fn coarse_millis() -> u64 {
    // SAFETY: the call has no preconditions.
    unsafe { GetTickCount64() }
}

/// Nanoseconds since boot.
pub(crate) fn precise_nanos() -> u64 {
    let (mut ticks, mut per_second) = (0, 1);
    // SAFETY: both are valid places for a result.
    unsafe { (QueryPerformanceCounter(&mut ticks), QueryPerformanceFrequency(&mut per_second)) };
    (i128::from(ticks) * 1_000_000_000 / i128::from(per_second.max(1))) as u64
}

/// Runs `work`, and also returns the time that it took. Windows counts a thread's processor time in
/// steps of 16 ms, which is too coarse, so this is the time on the wall.
pub(crate) fn with_processor_time<R>(work: impl FnOnce() -> R) -> (R, Duration) {
    let start = Instant::now();
    (work(), start.elapsed())
}
