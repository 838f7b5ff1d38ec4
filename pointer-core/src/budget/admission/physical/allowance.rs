//! A thread's allowance: bytes that it may allocate without consulting a reading or the clock.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::os::clock::coarse_millis;

const MAX_ALLOWANCE: u64 = 1 << 20;
/// What an allocation takes beyond its payload.
pub(super) const OVERHEAD: u64 = 64;

/// An allowance is valid only in the round in which it was granted. Starting a new round thus voids
/// the allowances of all threads.
static ROUND: AtomicU64 = AtomicU64::new(0);
static GRANTED_IN_ROUND: AtomicU64 = AtomicU64::new(0);

struct Allowance {
    left: Cell<u64>,
    round: Cell<u64>,
    /// The size that the thread's next allowance should have, and the time in milliseconds at which
    /// that size was worked out.
    wanted: Cell<u64>,
    wanted_at: Cell<u64>,
}

thread_local! {
    static ALLOWANCE: Allowance = const {
        Allowance { left: Cell::new(0), round: Cell::new(0), wanted: Cell::new(0), wanted_at: Cell::new(0) }
    };
}

/// Takes `bytes` off this thread's allowance, if that covers them.
#[inline(always)]
pub(super) fn spend(bytes: u64) -> bool {
    ALLOWANCE.with(|allowance| {
        // No allocation's size comes near `u64::MAX`.
        let (cost, left) = (bytes + OVERHEAD, allowance.left.get());
        let is_covered = cost <= left && allowance.round.get() == ROUND.load(Relaxed);
        if is_covered {
            allowance.left.set(left - cost);
        }
        is_covered
    })
}

/// Ends this thread's allowance, and returns the size that the next one should have. The size
/// doubles if the clock has not advanced since the last call.
pub(super) fn start_over() -> u64 {
    let now = coarse_millis();
    ALLOWANCE.with(|allowance| {
        let wanted = match now - allowance.wanted_at.replace(now) {
            0 => (2 * allowance.wanted.get()).clamp(OVERHEAD, MAX_ALLOWANCE),
            // The size halves for every 4 ms since the last call.
            millis => allowance.wanted.get() >> (millis / 4).min(63),
        };
        allowance.left.set(0);
        allowance.round.set(ROUND.load(SeqCst));
        allowance.wanted.set(wanted);
        wanted
    })
}

/// Gives this thread an allowance of the size that [`start_over`] last returned, but at most
/// `most`.
pub(super) fn grant(most: u64) {
    ALLOWANCE.with(|allowance| {
        allowance.left.set(allowance.wanted.get().min(most));
        GRANTED_IN_ROUND.fetch_add(allowance.left.get(), Relaxed);
    });
}

/// Voids all allowances if more than `bytes` were granted in this round.
///
/// A reading cannot see an allowance that is not spent yet, such as that of a thread that waits for
/// a core. Many such threads could together spend more than the room that is left.
pub(super) fn void_if_more_than(bytes: u64) {
    if GRANTED_IN_ROUND.load(Relaxed) > bytes {
        void_all();
    }
}

pub(super) fn void_all() {
    GRANTED_IN_ROUND.store(0, Relaxed);
    ROUND.fetch_add(1, SeqCst);
}
