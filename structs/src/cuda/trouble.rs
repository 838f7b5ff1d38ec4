//! Whether any call has shown that a context may be dead.
//!
//! Until then an allocation from the pool need not ask the driver, which would double its cost.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static WAS_SEEN: AtomicBool = AtomicBool::new(false);

#[inline]
pub(super) fn was_seen() -> bool {
    WAS_SEEN.load(Relaxed)
}

pub(super) fn note() {
    WAS_SEEN.store(true, Relaxed);
}

/// Notes the statuses that stick to a context. The driver and the runtime share their numbers.
pub(super) fn note_status(status: u32) {
    if matches!(status, 214 | 220 | 226 | 700 | 702 | 709 | 710 | 714..=719 | 721 | 999) {
        note();
    }
}
