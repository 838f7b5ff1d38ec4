//! The atomic numbers in which the ledger keeps each budget's figures.
//!
//! Every operation here is sequentially consistent: all threads see all operations happen in one
//! order. Suppose that two threads each write one number, and then read the other's. At least one
//! of the two then sees both writes. The ledger relies on that guarantee.

pub(crate) use self::atomic::{Counter, WideCounter};

impl Default for Counter {
    fn default() -> Self {
        Self::new(0)
    }
}

impl Counter {
    /// Subtracts with wrapping, and returns the new value.
    #[inline]
    pub(crate) fn subtract(&self, amount: u64) -> u64 {
        self.add(amount.wrapping_neg())
    }

    /// The value, or 0 if it is negative as an `i64`. Some figures dip below zero for a moment.
    #[inline]
    pub(crate) fn get_or_zero(&self) -> u64 {
        (self.get() as i64).max(0) as u64
    }

    /// Raises the value to `least`. If it is that high already, nothing is written.
    #[inline]
    pub(crate) fn raise_to(&self, least: u64) {
        self.update(|value| (value < least).then_some(least));
    }

    /// Sets these bits. If they are set already, nothing is written.
    #[inline]
    pub(crate) fn set_bits(&self, bits: u64) {
        self.update(|value| (value & bits != bits).then_some(value | bits));
    }

    pub(crate) fn clear_bits(&self, bits: u64) {
        self.update(|value| Some(value & !bits));
    }

    /// Stores `change(value)` and returns the old value. If `change` returns `None`, stores nothing
    /// and returns `None`. `change` runs again if another thread wrote in between.
    #[inline]
    pub(crate) fn update(&self, mut change: impl FnMut(u64) -> Option<u64>) -> Option<u64> {
        loop {
            let old = self.get();
            if self.replace(old, change(old)?) {
                return Some(old);
            }
        }
    }
}

/// A sum with the number of its terms. The two change in one step, so a reader's mean is right.
pub(crate) struct CountedSum(WideCounter);

impl CountedSum {
    pub(crate) fn new() -> Self {
        Self(WideCounter::new(0))
    }

    /// The sum and the count.
    pub(crate) fn get(&self) -> (u64, u64) {
        let word = self.0.get();
        (word as u64, (word >> 64) as u64)
    }

    /// Adds to both with wrapping.
    pub(crate) fn add(&self, sum: u64, count: u64) {
        loop {
            let old = self.0.get();
            let new = [(old as u64).wrapping_add(sum), ((old >> 64) as u64).wrapping_add(count)];
            if self.0.replace(old, u128::from(new[1]) << 64 | u128::from(new[0])) {
                return;
            }
        }
    }
}

#[cfg(not(loom))]
mod atomic {
    use std::sync::atomic::AtomicU64;
    use std::sync::atomic::Ordering::SeqCst;

    use portable_atomic::AtomicU128;

    pub(crate) struct Counter(AtomicU64);

    impl Counter {
        pub(crate) const fn new(value: u64) -> Self {
            Self(AtomicU64::new(value))
        }

        #[inline(always)]
        pub(crate) fn get(&self) -> u64 {
            self.0.load(SeqCst)
        }

        #[inline]
        pub(crate) fn set(&self, value: u64) {
            self.0.store(value, SeqCst);
        }

        /// Adds with wrapping, and returns the new value.
        #[inline]
        pub(crate) fn add(&self, amount: u64) -> u64 {
            self.0.fetch_add(amount, SeqCst).wrapping_add(amount)
        }

        /// Stores `new` if the value is still `old`.
        #[inline(always)]
        pub(crate) fn replace(&self, old: u64, new: u64) -> bool {
            self.0.compare_exchange(old, new, SeqCst, SeqCst).is_ok()
        }
    }

    /// 128 bits that are read and replaced as one.
    pub(crate) struct WideCounter(AtomicU128);

    impl WideCounter {
        pub(crate) fn new(value: u128) -> Self {
            Self(AtomicU128::new(value))
        }

        #[inline]
        pub(crate) fn get(&self) -> u128 {
            self.0.load(SeqCst)
        }

        #[inline]
        pub(crate) fn set(&self, value: u128) {
            self.0.store(value, SeqCst);
        }

        /// Stores `new` if the value is still `old`.
        #[inline]
        pub(crate) fn replace(&self, old: u128, new: u128) -> bool {
            self.0.compare_exchange(old, new, SeqCst, SeqCst).is_ok()
        }
    }
}

/// Loom has neither 128-bit atomics nor sequential consistency. So each operation here has two
/// steps. First it increments a dummy atomic of loom's, where loom may switch threads. Then it
/// reads or changes the real value, which loom does not see.
#[cfg(loom)]
mod atomic {
    use std::sync::Mutex;
    use std::sync::atomic::Ordering::AcqRel;

    pub(crate) struct Modelled<T>(loom::sync::atomic::AtomicU64, Mutex<T>);
    pub(crate) type Counter = Modelled<u64>;
    pub(crate) type WideCounter = Modelled<u128>;

    impl<T: Copy + Eq> Modelled<T> {
        pub(crate) fn new(value: T) -> Self {
            Self(loom::sync::atomic::AtomicU64::new(0), Mutex::new(value))
        }

        fn step<R>(&self, operation: impl FnOnce(&mut T) -> R) -> R {
            self.0.fetch_add(1, AcqRel);
            operation(&mut *crate::base::sync::unpoisoned(self.1.lock()))
        }

        pub(crate) fn get(&self) -> T {
            self.step(|value| *value)
        }

        pub(crate) fn set(&self, new: T) {
            self.step(|value| *value = new);
        }

        pub(crate) fn replace(&self, old: T, new: T) -> bool {
            self.step(|value| (*value == old).then(|| *value = new).is_some())
        }
    }

    impl Counter {
        pub(crate) fn add(&self, amount: u64) -> u64 {
            self.step(|value| {
                *value = value.wrapping_add(amount);
                *value
            })
        }
    }
}
