//! When a block turns hot, and how it is cooled.
//!
//! A block is *hot* after many calls for single elements. Those calls then [skip the
//! latch](super::element). Whatever needs the bytes to itself (a guard, a copy, a release) first
//! *cools* the block: it takes the mark off, and waits for the calls that are under way.
//!
//! Cooling interrupts the other cores and takes microseconds. So a block turns hot only after
//! so many calls that the cooling adds a quarter of a nanosecond to each, at the worst.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Instant;

use super::Block;
use super::hazard::{self, Slot};
use super::latch::Latched;
use super::marks::{HOT_READS, HOT_WRITES, ONE_WARMTH, WARMTH};
use super::state::Access;
use crate::os::barrier;

/// A thread samples one call in this many. It is prime, so that a loop over several blocks samples each.
const SAMPLE_PERIOD: u32 = 251;
const CALLS_PER_COOLING_NANO: u64 = 4;
const FEWEST_SAMPLES: u64 = 4;
const MOST_SAMPLES: u64 = WARMTH / ONE_WARMTH;

/// A running average of what a cooling takes.
static COOLING_NANOS: AtomicU64 = AtomicU64::new(2000);

thread_local! {
    static CALLS_TO_SAMPLE: Cell<u32> = const { Cell::new(SAMPLE_PERIOD) };
}

/// Switches for loom's models, which cannot make thousands of calls.
#[cfg(loom)]
#[allow(missing_docs)]
pub mod modelled {
    use std::cell::Cell;

    thread_local! {
        pub static HEATS_AT_ONCE: Cell<bool> = const { Cell::new(false) };
        /// A planted bug, which the models have to find.
        pub static OMITS_BARRIER: Cell<bool> = const { Cell::new(false) };
    }
}

/// Makes this thread's next counted call a sample. A call that had to wait for the latch has cost
/// as much as many others.
pub(super) fn sample_next_call() {
    CALLS_TO_SAMPLE.set(1);
}

fn samples_to_heat() -> u64 {
    let calls = COOLING_NANOS.load(Relaxed) * CALLS_PER_COOLING_NANO;
    if cfg!(loom) {
        0
    } else {
        (calls / u64::from(SAMPLE_PERIOD)).clamp(FEWEST_SAMPLES, MOST_SAMPLES)
    }
}

impl Block {
    /// Counts a call for one element that took the latch. The caller has dropped the latch.
    #[inline(always)]
    pub(super) fn count_latched_call(&self) {
        #[cfg(loom)]
        CALLS_TO_SAMPLE.set(if modelled::HEATS_AT_ONCE.get() { 1 } else { 2 });
        CALLS_TO_SAMPLE.set(CALLS_TO_SAMPLE.get() - 1);
        if CALLS_TO_SAMPLE.get() == 0 {
            self.sample();
        }
    }

    #[cold]
    #[inline(never)]
    fn sample(&self) {
        let marks = &self.header().marks;
        let is_warm = |marks: u64| (marks & WARMTH) / ONE_WARMTH >= samples_to_heat();
        // Both of these can take long, so they come before the latch.
        let seen = marks.load(Relaxed);
        let may_heat = (is_warm(seen) || seen & HOT_READS != 0) && barrier::is_allowed();
        if may_heat {
            Slot::take();
        }
        let (latched, now) = (self.latch(), marks.load(Relaxed));
        if !is_warm(now) {
            marks.fetch_add(ONE_WARMTH, Relaxed);
        } else if may_heat {
            let mark_if =
                |access, mark| if latched.state.allows_host(access).is_ok() { mark } else { 0 };
            // Release shows what earlier holders of the latch wrote to the calls that skip the latch.
            marks.fetch_or(
                mark_if(Access::Read, HOT_READS) | mark_if(Access::Write, HOT_WRITES),
                Release,
            );
        }
        CALLS_TO_SAMPLE.set(SAMPLE_PERIOD);
    }
}

impl Latched<'_> {
    /// Ends the calls without the latch that would conflict with `access`.
    #[inline(always)]
    pub(super) fn cool_for(&self, access: Access) {
        let conflicting = match access {
            Access::Read => HOT_WRITES | WARMTH,
            Access::Write => HOT_WRITES | HOT_READS | WARMTH,
            Access::Pin => return,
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
            let start = Instant::now();
            hazard::wait_for_accesses(self.key());
            // One wait for a preempted thread must not keep all blocks cold for long.
            let most = MOST_SAMPLES * u64::from(SAMPLE_PERIOD) / CALLS_PER_COOLING_NANO;
            let nanos = (start.elapsed().as_nanos() as u64).min(most);
            COOLING_NANOS.store((3 * COOLING_NANOS.load(Relaxed) + nanos) / 4, Relaxed);
        }
    }
}
