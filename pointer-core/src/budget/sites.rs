//! The switch for call-site tracking.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Why call sites are tracked: two flags, and above them a count of running leak checks.
static REASONS: AtomicUsize = AtomicUsize::new(0);
const ASKED_FOR: usize = 1;
#[cfg(feature = "stacks")]
pub(super) const STACKS_ARE_SAMPLED: usize = 2;
const ONE_LEAK_CHECK: usize = 4;

/// Turns call-site tracking on or off, from the next allocation on. It starts off.
///
/// While it is on, each allocation and reservation is booked under the source line that made it.
/// It stays there until it is freed, even if tracking is turned off first.
pub fn set_track_call_sites(on: bool) {
    set_reason(ASKED_FOR, on);
}

/// Whether call sites are tracked: after [`set_track_call_sites`], while stacks are sampled, and
/// during a [`LeakCheck`](crate::report::LeakCheck).
#[inline]
pub fn tracks_call_sites() -> bool {
    REASONS.load(Relaxed) != 0
}

pub(super) fn set_reason(flag: usize, on: bool) {
    match on {
        true => REASONS.fetch_or(flag, Relaxed),
        false => REASONS.fetch_and(!flag, Relaxed),
    };
}

/// Keeps call sites tracked until it is dropped.
#[derive(Debug)]
pub(crate) struct Tracking(());

impl Tracking {
    pub(crate) fn start() -> Self {
        REASONS.fetch_add(ONE_LEAK_CHECK, Relaxed);
        Self(())
    }
}

impl Drop for Tracking {
    fn drop(&mut self) {
        REASONS.fetch_sub(ONE_LEAK_CHECK, Relaxed);
    }
}
