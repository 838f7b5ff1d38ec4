//! Decides which allocations have their stacks recorded.
//!
//! Each thread counts down a random number of bytes, and the allocation that reaches zero is
//! sampled. The gaps are random so that a repeating pattern of allocations cannot always fall
//! between two samples. They lie between half the interval and one and a half, so that even a few
//! samples give a close estimate. The global allocator calls this module too, so nothing here allocates.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The mean number of bytes between samples. 0 is off.
static INTERVAL: AtomicU64 = AtomicU64::new(0);

#[inline]
pub(crate) fn interval() -> Option<u64> {
    cfg!(feature = "stacks").then(|| INTERVAL.load(Relaxed)).filter(|&bytes| bytes > 0)
}

/// Records the stack of about one allocation in every `interval` bytes. `None` stops the sampling,
/// which starts off. While sampling is on, call sites are tracked too. It also covers the [charged
/// heaps](crate::heap).
///
/// A sample costs microseconds. 512 KiB suits a service; 0 samples every allocation.
#[cfg(feature = "stacks")]
pub fn set_stack_sampling(interval: Option<u64>) {
    use super::ledger::switches::{STACKS_ARE_SAMPLED, set_switch};

    INTERVAL.store(interval.map_or(0, |bytes| bytes.max(1)), Relaxed);
    set_switch(STACKS_ARE_SAMPLED, interval.is_some());
}

/// The mean number of bytes between sampled stacks. See [`set_stack_sampling`].
#[cfg(feature = "stacks")]
pub fn stack_sampling() -> Option<u64> {
    interval()
}

/// How many allocations of `bytes` one sample of that size stands for.
pub(crate) fn weight(bytes: u64, interval: u64) -> f64 {
    let chance = match bytes.max(1) as f64 / interval as f64 {
        intervals @ ..0.5 => intervals,
        intervals => 1.0 - (1.5 - intervals).max(0.0).powi(2) / 2.0,
    };
    if interval == 1 { 1.0 } else { 1.0 / chance }
}

/// The bytes until a thread's next sample.
pub(crate) struct Countdown {
    /// The interval that `bytes_left` was drawn for, or 0 while sampling is off.
    interval: Cell<u64>,
    /// 0 while a sample is due.
    bytes_left: Cell<u64>,
    /// How far the last allocation has reached past its sample.
    overshoot: Cell<u64>,
}

impl Countdown {
    pub(crate) const fn new() -> Self {
        Self { interval: Cell::new(0), bytes_left: Cell::new(0), overshoot: Cell::new(0) }
    }

    /// Counts the bytes of an allocation, and says whether a sample is due.
    pub(crate) fn count(&self, bytes: u64) -> bool {
        let interval = interval().unwrap_or(0);
        if self.interval.replace(interval) != interval {
            self.bytes_left.set(bytes_to_sample(interval, u64::MAX));
        }
        self.overshoot.set(bytes.saturating_sub(self.bytes_left.get()));
        self.bytes_left.set(self.bytes_left.get().saturating_sub(bytes));
        interval != 0 && self.bytes_left.get() == 0
    }

    /// If a sample is due, starts counting to the next, and returns the interval.
    pub(crate) fn take_due(&self) -> Option<u64> {
        let interval =
            interval().filter(|&now| now == self.interval.get() && self.bytes_left.get() == 0)?;
        self.bytes_left.set(bytes_to_sample(interval, self.overshoot.get()));
        Some(interval)
    }

    /// Counts up to `wanted` bytes in advance, stopping short of a sample, and returns how many.
    pub(crate) fn count_ahead(&self, wanted: u64) -> u64 {
        if self.interval.get() == 0 {
            return wanted;
        }
        let counted = wanted.min(self.bytes_left.get().saturating_sub(1));
        self.bytes_left.set(self.bytes_left.get() - counted);
        counted
    }

    /// Takes back bytes that were counted ahead and then not allocated.
    pub(crate) fn uncount(&self, bytes: u64) {
        self.bytes_left.set(self.bytes_left.get().saturating_add(bytes));
    }
}

/// The number of bytes until the next sample, `since` bytes after the last. Every byte has the same chance.
#[cold]
fn bytes_to_sample(interval: u64, since: u64) -> u64 {
    static DRAWS: AtomicU64 = AtomicU64::new(0);
    if interval <= 1 {
        return 1;
    }
    // `fastrand`'s thread-local generator would allocate, so each draw seeds a new generator. The
    // seed includes the address of `DRAWS`, which differs from run to run.
    let seed = DRAWS.fetch_add(1, Relaxed).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        ^ (&raw const DRAWS).addr() as u64;
    let mut random = fastrand::Rng::with_seed(seed);
    let mut intervals = -(since as f64) / interval as f64;
    if intervals < -4.0 {
        // So far from the last sample, the next one is as far off as it is from any random byte.
        let chance = random.f64();
        intervals = if chance < 0.5 { chance } else { 1.5 - (2.0 - 2.0 * chance).sqrt() };
    }
    while intervals <= 0.0 {
        intervals += 0.5 + random.f64();
    }
    (intervals * interval as f64).ceil() as u64
}

#[cfg(test)]
mod tests {
    use super::{bytes_to_sample, weight};

    #[test]
    fn the_estimate_is_right_for_any_size_and_close_after_few_samples() {
        let estimate = |size: u64, count: u64| {
            let (mut left, mut samples) = (bytes_to_sample(1000, u64::MAX), 0.0);
            for _ in 0..count {
                samples += f64::from(size >= left);
                left = if size >= left { bytes_to_sample(1000, size - left) } else { left - size };
            }
            samples * weight(size, 1000) / count as f64
        };
        for size in [30, 400, 700, 1200, 1500, 9000] {
            assert!((estimate(size, 300_000) - 1.0).abs() < 0.03, "{size}");
        }
        assert!((0..1000).all(|_| (0.6..2.1).contains(&estimate(10, 600))));
    }
}
