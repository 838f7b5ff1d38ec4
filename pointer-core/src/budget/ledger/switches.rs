//! The process-wide switches for features that add work to each allocation: call sites, sampled
//! stacks and counted overhead.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Three flags, and above them a count of running leak checks. All share one word, so that an
/// allocation tests them with one load.
static SWITCHES: AtomicUsize = AtomicUsize::new(0);
const SITES_ARE_ASKED_FOR: usize = 1;
#[cfg(feature = "stacks")]
pub(crate) const STACKS_ARE_SAMPLED: usize = 2;
/// Some budget has counted overhead at some time.
pub(crate) const OVERHEAD_IS_COUNTED: usize = 4;
const ONE_LEAK_CHECK: usize = 8;

/// Turns call-site tracking on or off, from the next allocation on. It starts off.
///
/// While it is on, each allocation and reservation is booked under the source line that made it.
/// It stays there until it is freed, even if tracking is turned off first.
pub fn set_track_call_sites(on: bool) {
    set_switch(SITES_ARE_ASKED_FOR, on);
}

/// Whether call sites are tracked: after [`set_track_call_sites`], while stacks are sampled, and
/// during a `LeakCheck`.
#[inline]
pub fn tracks_call_sites() -> bool {
    SWITCHES.load(Relaxed) & !OVERHEAD_IS_COUNTED != 0
}

#[inline]
pub(crate) fn any_counts_overhead() -> bool {
    SWITCHES.load(Relaxed) & OVERHEAD_IS_COUNTED != 0
}

pub(crate) fn set_switch(flag: usize, on: bool) {
    match on {
        true => SWITCHES.fetch_or(flag, Relaxed),
        false => SWITCHES.fetch_and(!flag, Relaxed),
    };
}

/// Keeps call sites tracked until it is dropped.
#[derive(Debug)]
pub struct Tracking(());

impl Tracking {
    /// Tracks call sites from the next allocation on.
    pub fn start() -> Self {
        SWITCHES.fetch_add(ONE_LEAK_CHECK, Relaxed);
        Self(())
    }
}

impl Drop for Tracking {
    fn drop(&mut self) {
        SWITCHES.fetch_sub(ONE_LEAK_CHECK, Relaxed);
    }
}
