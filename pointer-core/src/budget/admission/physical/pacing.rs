//! Keeps costly work that did not help from being repeated for every refusal.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::os::clock::{coarse_millis, with_processor_time};

/// Work that takes less may be repeated at once.
const CHEAP: Duration = Duration::from_micros(250);
/// A pause is this many times as long as the work before it.
const PAUSE_FACTOR: u32 = 50;
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// A change of this many bytes is a reason to try again.
pub(super) const NOTABLE_CHANGE: u64 = 1 << 20;

pub(super) struct Pacing {
    paused_until: AtomicU64,
    /// The fewest used bytes that were seen since the pause began.
    least_used: AtomicU64,
}

impl Pacing {
    pub(super) const fn new() -> Self {
        Self { paused_until: AtomicU64::new(0), least_used: AtomicU64::new(0) }
    }

    /// Runs `work` and returns its result, unless a pause is in force and the `used` bytes have not
    /// grown notably during the pause.
    ///
    /// If `work` does not help, it returns an error with the bytes that are still used. A pause
    /// then starts, unless `work` was cheap.
    pub(super) fn run<R>(&self, used: u64, work: impl FnOnce() -> Result<R, u64>) -> Option<R> {
        // Growth counts from the lowest figure, since freed memory may have been replaced by new.
        let has_grown =
            used.saturating_sub(self.least_used.fetch_min(used, Relaxed)) > NOTABLE_CHANGE;
        if coarse_millis() < self.paused_until.load(Relaxed) && !has_grown {
            return None;
        }
        let (result, cost) = with_processor_time(work);
        match result {
            Err(used) if cost > CHEAP => {
                let pause = (cost * PAUSE_FACTOR).min(LONGEST_PAUSE);
                self.least_used.store(used, Relaxed);
                self.paused_until.store(coarse_millis() + pause.as_millis() as u64, Relaxed);
            }
            _ => self.resume(),
        }
        result.ok()
    }

    pub(super) fn resume(&self) {
        self.paused_until.store(0, Relaxed);
    }
}

#[cfg(all(test, not(loom), not(miri)))]
mod tests {
    use super::*;

    #[test]
    fn a_pause_ends_when_memory_grows_back() {
        let pacing = Pacing::new();
        pacing.paused_until.store(u64::MAX, Relaxed);
        pacing.least_used.store(90 << 20, Relaxed);
        let runs = [90, 30, 90].map(|mib| pacing.run(mib << 20, || Ok(())).is_some());
        assert_eq!(runs, [false, false, true]);
    }
}
