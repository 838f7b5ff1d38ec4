//! One look at the process's memory, and what follows from it.

use std::time::{Duration, Instant, SystemTime};

use pointer_core::extend::report;
use pointer_core::extend::service::blame::{self, CALM_SHARE, CRITICAL_SHARE};
use pointer_core::extend::service::{Gauge, Observed, gauge_now, make_room, unwritten};
use pointer_core::{Budget, MemoryKind, max_physical_bytes};

use super::archive::Archive;
use crate::report::history::{self, Moment, unix_millis};

// These are shares of the limit: 4 means a quarter.
const TRIM_SHARE: u64 = 4;
/// If trimming or reclaiming left the process short, that step is repeated once the memory has
/// grown by this share, or after `RETRY`.
const STEP_SHARE: u64 = 64;

/// About the fastest that a few threads can fill new pages. The pause between looks is chosen so
/// that at this rate the room cannot fall below an eighth of the limit before the next look.
const BYTES_PER_MILLI: i128 = 4 << 20;
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
/// The shortest pause while the memory has stood still for `QUIET`, which bounds the idle cost.
const SHORTEST_IDLE_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
const QUIET: Duration = Duration::from_secs(1);
/// Memory that changes by fewer bytes than this counts as standing still.
const MOVEMENT: u64 = 256 << 10;

/// While a shortage lasts, trimming and reclaiming are repeated at least this often.
const RETRY: Duration = Duration::from_secs(5);
/// The least time from any saved report to the next *warning*, the report that is saved when the
/// room falls below an eighth. Otherwise a process that hovers there would push the older reports
/// out of the folder within seconds.
const BETWEEN_WARNINGS: Duration = Duration::from_secs(60);
/// The least time between two saved reports that name a new offender.
const BETWEEN_OFFENDERS: Duration = Duration::from_secs(1);
/// The pause after a recount is this many times as long as the recount.
const RECOUNT_PAUSE_FACTOR: u32 = 1000;

/// When something last happened, and the bytes in use then.
#[derive(Clone, Copy)]
struct Mark {
    at: Instant,
    used: u64,
}

impl Mark {
    fn now(gauge: Gauge) -> Self {
        Self { at: Instant::now(), used: gauge.used }
    }
}

pub(super) struct Watch {
    archive: Archive,
    saved_at: Option<Instant>,
    named_offender_at: Option<Instant>,
    recount_from: Option<Instant>,
    /// Whether a warning has been saved for the present shortage.
    has_warned: bool,
    trimmed: Option<Mark>,
    reclaimed: Option<Mark>,
    moved: Option<Mark>,
}

impl Watch {
    pub(super) fn new(archive: Archive) -> Self {
        Self {
            archive,
            saved_at: None,
            named_offender_at: None,
            recount_from: None,
            has_warned: false,
            trimmed: None,
            reclaimed: None,
            moved: None,
        }
    }

    /// Measures the memory, acts on the result, and returns the time until the next look.
    pub(super) fn look(&mut self) -> Duration {
        self.recount_unwritten();
        let Some(gauge) = gauge_now() else { return LONGEST_PAUSE };
        record(gauge);
        if max_physical_bytes().is_none() {
            blame::set_stopped(false);
            return LONGEST_PAUSE;
        }
        let gauge = self.relieve(gauge);
        let is_critical = gauge.has_less_room_than_one_in(CRITICAL_SHARE);
        if let Some(offender) = is_critical.then(|| blame::next_offender(gauge)).flatten() {
            // Save the report first. Once stopped, the offender frees the memory that the report is
            // meant to show.
            self.save(Some(offender.path()));
            blame::assign(&offender);
        }
        blame::set_stopped(is_critical);
        self.pause(gauge)
    }

    /// Frees what can be freed without stopping anybody, and returns the gauge after that.
    fn relieve(&mut self, mut gauge: Gauge) -> Gauge {
        if is_due(&mut self.trimmed, gauge, TRIM_SHARE) {
            make_room(TRIM_SHARE, false);
            gauge = gauge_now().unwrap_or(gauge);
            self.trimmed = Some(Mark::now(gauge));
        }
        if is_due(&mut self.reclaimed, gauge, CALM_SHARE) {
            if !self.has_warned && self.saved_at.is_none_or(|at| at.elapsed() >= BETWEEN_WARNINGS) {
                self.has_warned = true;
                self.save(None);
            }
            make_room(CALM_SHARE, true);
            gauge = gauge_now().unwrap_or(gauge);
            self.reclaimed = Some(Mark::now(gauge));
        }
        self.has_warned &= gauge.has_less_room_than_one_in(TRIM_SHARE);
        gauge
    }

    fn save(&mut self, next_offender: Option<String>) {
        if next_offender.is_none()
            || self.named_offender_at.is_none_or(|at| at.elapsed() >= BETWEEN_OFFENDERS)
        {
            self.named_offender_at =
                next_offender.as_ref().map(|_| Instant::now()).or(self.named_offender_at);
            report(self.archive.save(next_offender));
            self.saved_at = Some(Instant::now());
        }
    }

    /// Finds out which pages of large pointers have been written. While there is plenty of room, no
    /// other code does so. Written pages would then count twice in the history: as resident and as
    /// unwritten.
    fn recount_unwritten(&mut self) {
        let start = Instant::now();
        if unwritten::at_most() > 0 && self.recount_from.is_none_or(|from| start >= from) {
            unwritten::recount();
            self.recount_from = Some(start + start.elapsed() * RECOUNT_PAUSE_FACTOR);
        }
    }

    fn pause(&mut self, gauge: Gauge) -> Duration {
        let still = self.moved.filter(|moved| moved.used.abs_diff(gauge.used) < MOVEMENT);
        let moved = self.moved.insert(still.unwrap_or_else(|| Mark::now(gauge)));
        let shortest =
            if moved.at.elapsed() > QUIET { SHORTEST_IDLE_PAUSE } else { SHORTEST_PAUSE };
        let spare = gauge.room() - i128::from(gauge.limit_bytes() / CALM_SHARE);
        Duration::from_millis((spare.max(0) / BYTES_PER_MILLI) as u64)
            .clamp(shortest, LONGEST_PAUSE)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        blame::set_stopped(false);
    }
}

/// Whether a step should run now. The step applies while the room is less than the limit divided by
/// `share`. `last` is the step's last run, which is forgotten when the shortage ends.
fn is_due(last: &mut Option<Mark>, gauge: Gauge, share: u64) -> bool {
    let is_short = gauge.has_less_room_than_one_in(share);
    *last = last.filter(|_| is_short).map(|last| Mark { used: last.used.min(gauge.used), ..last });
    let step = gauge.limit_bytes() / STEP_SHARE;
    is_short && last.is_none_or(|last| gauge.used > last.used + step || last.at.elapsed() > RETRY)
}

fn record(gauge: Gauge) {
    let root = Observed::new(&Budget::root());
    let [rust_heap_bytes, c_heap_bytes] = root.heaps();
    history::record(Moment {
        at_unix_ms: unix_millis(SystemTime::now()),
        counted_bytes: gauge.used,
        limit_bytes: gauge.limit_bytes(),
        pointer_bytes: root
            .held_bytes(MemoryKind::Host)
            .saturating_sub(rust_heap_bytes + c_heap_bytes),
        rust_heap_bytes,
        c_heap_bytes,
    });
}
