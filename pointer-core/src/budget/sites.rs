//! The switch for call-site tracking.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static TRACKING: AtomicBool = AtomicBool::new(false);

/// Turns call-site tracking on or off, from the next allocation on. It starts off.
///
/// While it is on, each allocation and reservation is booked under the source line that made it.
/// It stays there until it is freed, even if tracking is turned off first.
pub fn set_track_call_sites(on: bool) {
    TRACKING.store(on, Relaxed);
}

/// Whether call sites are tracked. See [`set_track_call_sites`].
#[inline]
pub fn tracks_call_sites() -> bool {
    TRACKING.load(Relaxed)
}
