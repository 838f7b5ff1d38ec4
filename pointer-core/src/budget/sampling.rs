//! Decides which allocations have their stacks recorded.
//!
//! Each thread counts down a random number of bytes, and the allocation that reaches zero is
//! sampled. The gaps are random so that a repeating pattern of allocations cannot always fall
//! between two samples. The global allocator calls this module too, so nothing here allocates.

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
    let chance = -(-(bytes.max(1) as f64) / interval as f64).exp_m1();
    if interval == 1 { 1.0 } else { 1.0 / chance }
}

/// The bytes until a thread's next sample.
pub(crate) struct Countdown {
    /// The interval that `bytes_left` was drawn for, or 0 while sampling is off.
    interval: Cell<u64>,
    /// 0 while a sample is due.
    bytes_left: Cell<u64>,
}

impl Countdown {
    pub(crate) const fn new() -> Self {
        Self { interval: Cell::new(0), bytes_left: Cell::new(0) }
    }

    /// Counts the bytes of an allocation, and says whether a sample is due.
    pub(crate) fn count(&self, bytes: u64) -> bool {
        let interval = interval().unwrap_or(0);
        if self.interval.replace(interval) != interval {
            self.bytes_left.set(random_gap(interval));
        }
        self.bytes_left.set(self.bytes_left.get().saturating_sub(bytes));
        interval != 0 && self.bytes_left.get() == 0
    }

    /// If a sample is due, starts counting to the next, and returns the interval.
    pub(crate) fn take_due(&self) -> Option<u64> {
        let interval =
            interval().filter(|&now| now == self.interval.get() && self.bytes_left.get() == 0)?;
        self.bytes_left.set(random_gap(interval));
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

/// The number of bytes until the next sample. The gaps are exponentially distributed, which gives
/// every byte the same chance of being sampled.
#[cold]
fn random_gap(interval: u64) -> u64 {
    static DRAWS: AtomicU64 = AtomicU64::new(0);
    if interval <= 1 {
        return 1;
    }
    // `fastrand`'s thread-local generator would allocate, so each draw seeds a new generator. The
    // seed includes the address of `DRAWS`, which differs from run to run.
    let seed = DRAWS.fetch_add(1, Relaxed).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        ^ (&raw const DRAWS).addr() as u64;
    let uniform = 1.0 - fastrand::Rng::with_seed(seed).f64();
    ((-uniform.ln() * interval as f64).ceil() as u64).max(1)
}
