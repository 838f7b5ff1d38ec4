//! One look at the process's memory, and what follows from it.

use std::time::{Duration, Instant};

use pointer_core::extend::report;
use pointer_core::extend::service::blame::{self, CALM_SHARE, CRITICAL_SHARE};
use pointer_core::extend::service::{
    Gauge, Observed, alarms, gauge_now, keep_less_than, make_room, overflow, recall_batches,
    unwritten, wake_overdrawn,
};
use pointer_core::max_physical_bytes;

use super::archive::{Archive, Kind};
use super::records::Records;
use super::steward::Steward;
use crate::limits::file::LimitsFile;

// These are shares of the limit: 4 means a quarter.
const TRIM_SHARE: u64 = 4;
/// If trimming or reclaiming left the process short, that step is repeated once the memory has
/// grown by this share, or after `RETRY`.
const STEP_SHARE: u64 = 64;
/// From the first shortage on, the C allocator keeps no more than this for each thread.
const KEPT_SHARE: u64 = 256;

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
/// The least time between two saved reports that name a new offender, or two of a new overflow.
const BETWEEN_EMERGENCIES: Duration = Duration::from_secs(1);
/// The pause after a recount is this many times as long as the recount.
const RECOUNT_PAUSE_FACTOR: u32 = 1000;
/// The same for the search for tasks to wake.
const WAKING_PAUSE_FACTOR: u32 = 100;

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
    steward: Steward,
    records: Records,
    limits_file: Option<LimitsFile>,
    saved_at: Option<Instant>,
    /// When a report was last saved for an overflow, and for an offender.
    emergencies: [Option<Instant>; 2],
    recount_from: Option<Instant>,
    /// The count of alarms when tasks were last woken, and the time from which they may be again.
    woken: (u64, Instant),
    /// The count of overflows at the last look, and whether the file was in use then.
    overflowed: (u64, bool),
    /// Whether a warning has been saved for the present shortage.
    has_warned: bool,
    trimmed: Option<Mark>,
    reclaimed: Option<Mark>,
    moved: Option<Mark>,
}

impl Watch {
    pub(super) fn new(archive: Archive, steward: Steward, limits_file: Option<LimitsFile>) -> Self {
        Self {
            archive,
            steward,
            records: Records::new(),
            limits_file,
            woken: (0, Instant::now()),
            overflowed: (overflow::count(), false),
            saved_at: None,
            emergencies: [None; 2],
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
        // Admission reads the budgets' figures as they stand, which idle threads would keep too high.
        recall_batches();
        let reading = gauge_now();
        let gauge = reading.filter(|_| max_physical_bytes().is_some());
        overflow::publish(gauge);
        if reading.is_some_and(|it| self.records.add(it, it.overflowed > MOVEMENT)) {
            let archive = self.archive.clone();
            self.steward.run(move || report(archive.save(Kind::Peak, None)));
        }
        if let Some(event) = self.limits_file.as_mut().and_then(LimitsFile::follow) {
            self.steward.run(event);
        }
        let pause = gauge.map(|gauge| self.govern(gauge));
        if pause.is_none() {
            blame::set_stopped(false);
        }
        self.wake_tasks();
        overflow::tidy();
        pause.unwrap_or(LONGEST_PAUSE)
    }

    fn govern(&mut self, gauge: Gauge) -> Duration {
        // A few allocations can stay in the file long after an overflow.
        let is_in_use = gauge.overflowed > MOVEMENT;
        #[cfg(feature = "tower")]
        if is_in_use {
            crate::runtimes::wake_a_worker();
        }
        let gauge = self.relieve(gauge);
        let is_critical = gauge.without_overflow().has_less_room_than_one_in(CRITICAL_SHARE);
        let offender = is_critical.then(|| blame::next_offender(gauge)).flatten();
        let (count, was_in_use) =
            std::mem::replace(&mut self.overflowed, (overflow::count(), is_in_use));
        // Save the report first. Once stopped, the offender frees the memory that the report is
        // meant to show.
        if offender.is_some() || (count != self.overflowed.0 && !was_in_use) {
            self.save_emergency(offender.as_ref().map(Observed::path));
        }
        if let Some(offender) = offender {
            self.steward.run(blame::assign(&offender));
        }
        blame::set_stopped(is_critical);
        self.pause(gauge)
    }

    fn wake_tasks(&mut self) {
        let (alarms, start) = (alarms(), Instant::now());
        if alarms != self.woken.0 && start >= self.woken.1 {
            wake_overdrawn();
            self.woken = (alarms, start + start.elapsed() * WAKING_PAUSE_FACTOR);
        }
    }

    /// Frees what can be freed without stopping anybody, and returns the gauge after that.
    fn relieve(&mut self, mut gauge: Gauge) -> Gauge {
        if is_due(&mut self.trimmed, gauge, TRIM_SHARE) {
            keep_less_than(gauge.limit_bytes() / KEPT_SHARE);
            make_room(TRIM_SHARE, false);
            gauge = gauge_now().unwrap_or(gauge);
            overflow::publish(Some(gauge));
            self.trimmed = Some(Mark::now(gauge));
        }
        if is_due(&mut self.reclaimed, gauge, CALM_SHARE) {
            if !self.has_warned && self.saved_at.is_none_or(|at| at.elapsed() >= BETWEEN_WARNINGS) {
                self.has_warned = true;
                self.save(None);
            }
            self.steward.reclaim();
            self.reclaimed = Some(Mark::now(gauge));
        }
        self.has_warned &= gauge.has_less_room_than_one_in(TRIM_SHARE);
        gauge
    }

    fn save_emergency(&mut self, next_offender: Option<String>) {
        // A report that names an offender says more than one of an overflow, and does not wait for it.
        let last = &mut self.emergencies[usize::from(next_offender.is_some())];
        if last.is_none_or(|at| at.elapsed() >= BETWEEN_EMERGENCIES) {
            *last = Some(Instant::now());
            self.save(next_offender);
        }
    }

    fn save(&mut self, next_offender: Option<String>) {
        if let Err(error) = self.archive.save(Kind::Shortage, next_offender) {
            self.steward.run(move || report(Err(error)));
        }
        self.saved_at = Some(Instant::now());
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
        let whole = gauge.without_overflow();
        let still = self.moved.filter(|moved| moved.used.abs_diff(whole.used) < MOVEMENT);
        let moved = self.moved.insert(still.unwrap_or_else(|| Mark::now(whole)));
        let shortest =
            if moved.at.elapsed() > QUIET { SHORTEST_IDLE_PAUSE } else { SHORTEST_PAUSE };
        let spare = whole.room() - i128::from(gauge.limit_bytes() / CALM_SHARE);
        Duration::from_millis((spare.max(0) / BYTES_PER_MILLI) as u64)
            .clamp(shortest, LONGEST_PAUSE)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        overflow::publish(None);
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
