//! Whether any call has shown that a context may be dead.
//!
//! An allocation from the pool normally makes no driver call, because that would double its cost.
//! Once the flag here is set, each allocation asks the driver, and so reports a dead context.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static WAS_SEEN: AtomicBool = AtomicBool::new(false);

#[inline]
pub(super) fn was_seen() -> bool {
    WAS_SEEN.load(Relaxed)
}

pub(super) fn note() {
    WAS_SEEN.store(true, Relaxed);
}

/// Sets the flag if `status` is one that leaves the context unusable, such as a kernel's fault. The
/// driver and the runtime use the same numbers for these.
pub(super) fn note_status(status: u32) {
    if matches!(status, 214 | 220 | 226 | 700 | 702 | 709 | 710 | 714..=719 | 721 | 999) {
        note();
    }
}
