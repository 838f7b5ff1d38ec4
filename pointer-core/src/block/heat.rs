//! When a block turns hot, and how it is cooled.
//!
//! A block is *hot* after many calls for single elements. Those calls then [skip the
//! latch](super::element). Whatever needs the bytes to itself (a guard, a copy, a release) first
//! *cools* the block: it takes the mark off, and waits for the calls that are under way.
//!
//! Cooling interrupts the other cores, which takes from one to fifty microseconds. So each time that
//! a block was not hot for long enough to repay that, all blocks need twice as many calls to turn
//! hot. That *reluctance* wears off again by one step a second.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::Block;
use super::hazard::{self, Slot};
use super::latch::Latched;
use super::marks::{HOT_READS, HOT_WRITES, ONE_WARMTH, WARMTH};
use super::state::Access;
use crate::os::barrier;
use crate::os::clock::{coarse_millis, precise_nanos};

/// For each step of reluctance, a thread samples one call in this many. The numbers are prime, so
/// that a loop over several blocks samples each of them.
const SAMPLE_PERIODS: [u32; 8] = [509, 1021, 2039, 4093, 8191, 16_381, 32_749, 65_521];
const SAMPLES_TO_HEAT: u64 = if cfg!(loom) { 0 } else { 16 };
/// A call that had to wait for the latch counts as this many.
const CONTENDED_CALL: u32 = 32;
const RELUCTANCE_STEP_MILLIS: u64 = 1000;

static RELUCTANCE: AtomicUsize = AtomicUsize::new(0);
static RELUCTANCE_CHANGED_AT_MILLIS: AtomicU64 = AtomicU64::new(0);
/// When any block last turned hot.
static HEATED_AT_NANOS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static CALLS_TO_SAMPLE: Cell<u32> = const { Cell::new(SAMPLE_PERIODS[0]) };
}

pub(super) fn count_contention() {
    CALLS_TO_SAMPLE.set(CALLS_TO_SAMPLE.get().saturating_sub(CONTENDED_CALL).max(1));
}

fn set_reluctance(steps: usize) {
    RELUCTANCE.store(steps.min(SAMPLE_PERIODS.len() - 1), Relaxed);
    RELUCTANCE_CHANGED_AT_MILLIS.store(coarse_millis(), Relaxed);
}

fn sample_period() -> u32 {
    let steps = RELUCTANCE.load(Relaxed);
    if steps > 0 {
        let calm_for = coarse_millis().saturating_sub(RELUCTANCE_CHANGED_AT_MILLIS.load(Relaxed));
        if calm_for >= RELUCTANCE_STEP_MILLIS {
            set_reluctance(steps.saturating_sub((calm_for / RELUCTANCE_STEP_MILLIS) as usize));
        }
    }
    SAMPLE_PERIODS[steps]
}

impl Block {
    /// Counts a call for one element that is about to take the latch.
    #[inline(always)]
    pub(super) fn count_latched_call(&self) {
        #[cfg(loom)]
        CALLS_TO_SAMPLE.set(if super::modelled::HEATS_AT_ONCE.get() { 1 } else { 2 });
        CALLS_TO_SAMPLE.set(CALLS_TO_SAMPLE.get() - 1);
        if CALLS_TO_SAMPLE.get() == 0 {
            self.sample();
        }
    }

    #[cold]
    #[inline(never)]
    fn sample(&self) {
        let marks = &self.header().marks;
        let warm_up = |marks: u64| {
            (marks & WARMTH != SAMPLES_TO_HEAT * ONE_WARMTH).then_some(marks + ONE_WARMTH)
        };
        let is_warm =
            marks.fetch_update(Relaxed, Relaxed, warm_up).map_or(true, |old| old & HOT_READS != 0);
        // Asking for the barrier and for a slot can take long, so both come before the latch.
        if is_warm && barrier::is_allowed() {
            Slot::take();
            let (latched, now) = (self.latch(), marks.load(Relaxed));
            let mark_if =
                |access, mark| if latched.state.allows_host(access).is_ok() { mark } else { 0 };
            let new =
                (mark_if(Access::Read, HOT_READS) | mark_if(Access::Write, HOT_WRITES)) & !now;
            if new != 0 && warm_up(now).is_none() {
                // Release shows what earlier holders of the latch wrote to the calls that skip the latch.
                marks.fetch_or(new, Release);
                HEATED_AT_NANOS.store(precise_nanos(), Relaxed);
            }
        }
        CALLS_TO_SAMPLE.set(sample_period());
    }
}

impl Latched<'_> {
    /// Ends the calls without the latch that would conflict with `access`.
    #[inline(always)]
    pub(super) fn cool_for(&self, access: Access) {
        let conflicting = match access {
            Access::Read => HOT_WRITES | WARMTH,
            Access::Write => HOT_WRITES | HOT_READS | WARMTH,
            Access::Anchor => return,
        };
        if self.block().header().marks.load(Relaxed) & conflicting != 0 {
            self.block().cool(conflicting);
        }
    }
}

impl Block {
    #[cold]
    #[inline(never)]
    fn cool(&self, conflicting: u64) {
        let before = self.header().marks.fetch_and(!conflicting, Relaxed);
        if before & conflicting & !WARMTH != 0 {
            let start = precise_nanos();
            hazard::wait_for_accesses(self.key());
            let hot_for = start.saturating_sub(HEATED_AT_NANOS.load(Relaxed));
            if hot_for < 2 * (precise_nanos() - start) {
                set_reluctance(RELUCTANCE.load(Relaxed) + 1);
            }
        }
    }
}
