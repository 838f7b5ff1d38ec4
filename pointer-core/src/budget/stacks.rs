//! Sampled stacks. A sampled charge goes through the ledger, to a holder of its own.

use std::sync::Arc;

#[cfg(feature = "stacks")]
pub(super) use self::sampler::{is_due, take_due};

/// The stack of a sampled charge.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Sample {
    /// Return addresses, innermost first.
    pub(crate) addresses: Arc<[usize]>,
    /// How many charges this one stands for, in sixteenths.
    pub(crate) weight: u32,
}

#[cfg(not(feature = "stacks"))]
#[inline]
pub(super) fn is_due(_: &super::request::Request) -> bool {
    false
}

#[cfg(not(feature = "stacks"))]
pub(super) fn take_due(_: &super::request::Request) -> Option<Sample> {
    None
}

/// Picks bytes at random, so that no rhythm in a program can hide from it.
#[cfg(feature = "stacks")]
pub(crate) mod sampler {
    use std::cell::Cell;
    use std::hash::{BuildHasher, RandomState};
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

    use super::Sample;
    use crate::budget::request::Request;
    use crate::budget::sites::{STACKS_ARE_SAMPLED, set_reason};
    use crate::os::stack::return_addresses;

    /// The mean number of bytes between samples. 0 is off.
    static INTERVAL: AtomicU64 = AtomicU64::new(0);

    struct Countdown {
        /// The interval that `bytes_left` was drawn for.
        interval: Cell<u64>,
        /// 0 while a sample is due.
        bytes_left: Cell<u64>,
    }

    thread_local! {
        static COUNTDOWN: Countdown =
            const { Countdown { interval: Cell::new(0), bytes_left: Cell::new(0) } };
    }

    /// Records the stack of about one allocation in every `interval` bytes, or with `None` stops.
    /// It starts off, and tracks call sites while it is on.
    ///
    /// A sample costs microseconds. 512 KiB suits a service; 0 samples every allocation.
    pub fn set_stack_sampling(interval: Option<u64>) {
        INTERVAL.store(interval.map_or(0, |bytes| bytes.max(1)), Relaxed);
        set_reason(STACKS_ARE_SAMPLED, interval.is_some());
    }

    /// The mean number of bytes between sampled stacks. See [`set_stack_sampling`].
    pub fn stack_sampling() -> Option<u64> {
        Some(INTERVAL.load(Relaxed)).filter(|&bytes| bytes > 0)
    }

    /// Counts a request's bytes, and says whether [`take_due`] has a sample for it.
    #[inline]
    pub(in crate::budget) fn is_due(request: &Request) -> bool {
        request.site.is_some() && INTERVAL.load(Relaxed) != 0 && count_down(request.bytes)
    }

    #[inline(never)]
    fn count_down(bytes: u64) -> bool {
        let interval = INTERVAL.load(Relaxed);
        COUNTDOWN.with(|countdown| {
            if countdown.interval.replace(interval) != interval {
                countdown.bytes_left.set(random_gap(interval));
            }
            countdown.bytes_left.set(countdown.bytes_left.get().saturating_sub(bytes));
            countdown.bytes_left.get() == 0
        })
    }

    /// The caller's stack, if a sample is due.
    pub(in crate::budget) fn take_due(request: &Request) -> Option<Sample> {
        let interval = stack_sampling().filter(|_| request.site.is_some())?;
        let is_due = COUNTDOWN.with(|countdown| {
            let is_due = countdown.bytes_left.get() == 0;
            if is_due {
                countdown.bytes_left.set(random_gap(interval));
            }
            is_due
        });
        // A reservation that grows stays under the holder that it has.
        (is_due && request.tally.count > 0).then(|| {
            let chance = -(-(request.bytes.max(1) as f64) / interval as f64).exp_m1();
            let weight = if interval == 1 { 16 } else { (16.0 / chance).round() as u32 };
            Sample { addresses: return_addresses().into(), weight }
        })
    }

    /// Exponentially distributed, which gives every byte the same chance.
    #[cold]
    fn random_gap(interval: u64) -> u64 {
        if interval == 1 {
            return 1;
        }
        // Each `RandomState` has new keys, so its hash of nothing is a new random number.
        let uniform = ((RandomState::new().hash_one(()) >> 11) + 1) as f64 / (1u64 << 53) as f64;
        ((-uniform.ln() * interval as f64).ceil() as u64).max(1)
    }
}
