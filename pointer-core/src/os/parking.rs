//! Sleeping until the upper half of a word changes, where the kernel has no futex.

#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot_core::{DEFAULT_PARK_TOKEN, DEFAULT_UNPARK_TOKEN, park, unpark_one};

/// Sleeps if the upper half of `word` is still that of `seen`.
pub(crate) fn wait(word: &AtomicU64, seen: u64, timeout: Option<Duration>) {
    let is_unchanged = || word.load(SeqCst) >> 32 == seen >> 32;
    let deadline = timeout.map(|timeout| Instant::now() + timeout);
    // SAFETY: only this module uses the word's address as a key, and no closure panics or parks.
    unsafe {
        park(word.as_ptr().addr(), is_unchanged, || {}, |_, _| {}, DEFAULT_PARK_TOKEN, deadline)
    };
}

/// Wakes one thread that sleeps on `word`, and says whether there was one.
pub(crate) fn wake_one(word: &AtomicU64) -> bool {
    // SAFETY: only this module uses the word's address as a key, and the closure does nothing.
    unsafe { unpark_one(word.as_ptr().addr(), |_| DEFAULT_UNPARK_TOKEN) }.unparked_threads > 0
}
