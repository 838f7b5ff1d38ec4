//! Waiting for the latch: a short spin, and then sleep until the latch is unlocked.
//!
//! A thread sets the mark [`SLEEPER`] before it sleeps. A thread that unlocks the latch and sees
//! the mark clears it, and wakes one sleeper. The woken thread sets the mark again when it gets the
//! latch, so that its own unlock wakes the next sleeper.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use super::marks::SLEEPER;
use super::state::State;
use super::{Block, heat};
use crate::base::sync::{AtomicU64, spin_until};
use crate::os::futex;

const SPINS: u32 = 100;
/// The timeout of the thread that sets [`SLEEPER`].
///
/// Unlocking is a plain store followed by a load of the mark, and the processor may reorder the
/// two. The unlocking thread can therefore miss a mark that was just set, and wake nobody. The
/// timeout makes the sleeper try the latch again in that case.
const FIRST_SLEEP: Duration = Duration::from_millis(1);
/// The longest time that [`Block::give_way`] waits.
const LONGEST_GIVE_WAY: Duration = Duration::from_micros(500);

impl Block {
    /// Takes a latch that another thread has, and returns the state without the latch's bit.
    #[cold]
    #[inline(never)]
    pub(super) fn wait_for_latch(&self) -> u64 {
        heat::count_contention();
        let (state, marks) = (&self.header().state, &self.header().marks);
        let is_free = || state.load(SeqCst) & State::LATCH == 0;
        let take = || is_free().then(|| self.try_latch()).flatten();
        if cfg!(loom) {
            return spin_until(take);
        }
        let mut has_slept = false;
        loop {
            if let Some(idle) = (0..SPINS).inspect(|_| std::hint::spin_loop()).find_map(|_| take())
            {
                // The thread that woke this one cleared the mark, but others may still be asleep.
                if has_slept {
                    marks.fetch_or(SLEEPER, Relaxed);
                }
                return idle;
            }
            let before = marks.fetch_or(SLEEPER, SeqCst);
            if !is_free() {
                futex::wait(
                    std_atomic(marks),
                    before | SLEEPER,
                    (before & SLEEPER == 0).then_some(FIRST_SLEEP),
                );
                has_slept = true;
            }
        }
    }

    /// Wakes one sleeper, and says whether there was one. The caller has just unlocked the latch.
    #[cold]
    #[inline(never)]
    pub(super) fn wake_sleeper(&self) -> bool {
        let marks = &self.header().marks;
        marks.fetch_and(!SLEEPER, SeqCst) & SLEEPER != 0 && futex::wake_one(std_atomic(marks))
    }

    /// Waits briefly for the thread that was just woken to take the latch. Otherwise a loop of long
    /// calls would take the latch back each time, before the sleeper is awake.
    pub(super) fn give_way(&self) {
        // The woken thread sets the mark again as it takes the latch.
        let start = Instant::now();
        while !self.has_sleeper() && start.elapsed() < LONGEST_GIVE_WAY {
            std::thread::yield_now();
        }
    }

    #[inline(always)]
    pub(super) fn has_sleeper(&self) -> bool {
        !cfg!(loom) && self.header().marks.load(Relaxed) & SLEEPER != 0
    }
}

#[cfg(not(loom))]
fn std_atomic(word: &AtomicU64) -> &std::sync::atomic::AtomicU64 {
    word
}

#[cfg(loom)]
fn std_atomic(_: &AtomicU64) -> &std::sync::atomic::AtomicU64 {
    unreachable!("no thread of a model sleeps")
}
