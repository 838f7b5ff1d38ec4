//! When a block turns hot, and how it is cooled.
//!
//! A block is *hot* after many calls for single elements. Those calls then [skip the
//! latch](super::element). Counting every call in the block would be slow, so each thread samples
//! one call in several hundred. A sample adds one to the block's *warmth*. Once the warmth has
//! reached [`SAMPLES_TO_HEAT`], the next sample sets the hot marks.
//!
//! Whatever needs the bytes to itself (a guard, a copy, a release) first *cools* the block: it
//! clears the hot marks that conflict, resets the warmth, and waits for the calls under way.
//!
//! Cooling interrupts the other cores, which takes from one to fifty microseconds. A block that is
//! cooled soon after it turned hot has lost more time than it saved. Each such cooling raises the
//! process's *reluctance* by one step, which doubles the calls that any block needs to turn hot.
//! The reluctance falls again by one step a second.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::Block;
use super::hazard::{self, HazardSlot};
use super::latch::Latched;
use super::marks::{HOT_READS, HOT_WRITES, ONE_WARMTH, WARMTH};
use super::state::Access;
use crate::os::barrier;
use crate::os::clock::{coarse_millis, precise_nanos};

/// A thread samples one call in this many, indexed by the reluctance. The numbers are prime, so
/// that a loop over several blocks does not sample the same block every time.
const SAMPLE_PERIODS: [u32; 8] = [509, 1021, 2039, 4093, 8191, 16_381, 32_749, 65_521];
const SAMPLES_TO_HEAT: u64 = if cfg!(loom) { 0 } else { 16 };
/// A call that had to wait for the latch counts as this many calls towards the next sample.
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

/// The number of calls until the next sample. Also lowers the reluctance as time passes.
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

    /// Adds one to the warmth. If the warmth was full already, makes the block hot for the kinds of
    /// access that its state allows.
    #[cold]
    #[inline(never)]
    fn sample(&self) {
        let marks = &self.header().marks;
        let warm_up = |marks: u64| {
            (marks & WARMTH != SAMPLES_TO_HEAT * ONE_WARMTH).then_some(marks + ONE_WARMTH)
        };
        // The update fails if the warmth is full. A block that is hot for reads counts as warm too,
        // since this thread may still lack the slot that it needs to skip the latch.
        let is_warm =
            marks.fetch_update(Relaxed, Relaxed, warm_up).map_or(true, |old| old & HOT_READS != 0);
        // The first call of `is_allowed`, and taking a slot, can be slow. So both happen before the
        // latch is taken.
        if is_warm && barrier::is_allowed() {
            HazardSlot::take();
            let (latched, now) = (self.latch(), marks.load(Relaxed));
            let mark_if =
                |access, mark| if latched.state.allows_host(access).is_ok() { mark } else { 0 };
            let new =
                (mark_if(Access::Read, HOT_READS) | mark_if(Access::Write, HOT_WRITES)) & !now;
            // Check that the warmth is full, now that no other thread can cool the block.
            if new != 0 && warm_up(now).is_none() {
                // Release makes all earlier writes under the latch visible to the hot calls.
                marks.fetch_or(new, Release);
                HEATED_AT_NANOS.store(precise_nanos(), Relaxed);
            }
        }
        CALLS_TO_SAMPLE.set(sample_period());
    }
}

impl Latched<'_> {
    /// Stops the hot accesses that conflict with `access`, and waits for those under way.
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
    /// Clears the `conflicting` marks. If a hot mark was among them, waits for the hot accesses.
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
