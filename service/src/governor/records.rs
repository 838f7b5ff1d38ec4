//! What the governor keeps for an operator: the history, the events of an overflow, and a report of each
//! new peak.

use std::time::{Duration, Instant, SystemTime};

use pointer_core::extend::service::operated::{largest_requests, unowned_bytes};
use pointer_core::extend::service::{Gauge, Observed, Route};
use pointer_core::{Budget, MemoryKind};

use crate::report::history::{self, Moment, unix_millis};
use crate::report::journal;
use crate::report::text::{name, size};

const BETWEEN_TENANTS: Duration = Duration::from_secs(1);
/// With many tenants, the pause after ranking them is this many times as long as that took.
const RANKING_PAUSE_FACTOR: u32 = 500;

/// A peak is new if it is higher than the last by this share, and by these bytes. So a process saves few.
const PEAK_STEP_SHARE: u64 = 8;
const LEAST_PEAK_STEP: u64 = 16 << 20;
const BETWEEN_PEAKS: Duration = Duration::from_secs(1);
/// After so long a peak no longer hides a lower one.
const PEAK_LIFETIME: Duration = Duration::from_secs(3600);

pub(super) struct Records {
    tenants_due_at: Instant,
    /// The bytes of the last peak, and its time.
    peak: (u64, Instant),
    /// The largest request of any route, when a report was last due for one.
    largest_request: u64,
    /// The most that the present overflow has had in the file.
    overflow: Option<u64>,
}

impl Records {
    pub(super) fn new() -> Self {
        let held = Observed::new(&Budget::root()).held_bytes(MemoryKind::Host);
        Self {
            tenants_due_at: Instant::now(),
            peak: (held, Instant::now()),
            largest_request: 0,
            overflow: None,
        }
    }

    /// Records one look. Says whether the budgets are at a new peak, or a request has had one.
    pub(super) fn add(&mut self, gauge: Gauge, is_overflowing: bool) -> bool {
        let (root, now) = (Observed::new(&Budget::root()), Instant::now());
        let (held, [rust_heap_bytes, c_heap_bytes]) =
            (root.held_bytes(MemoryKind::Host), root.heaps());
        history::record(Moment {
            at_unix_ms: unix_millis(SystemTime::now()),
            counted_bytes: gauge.used,
            limit_bytes: gauge.limit_bytes(),
            pointer_bytes: held.saturating_sub(rust_heap_bytes + c_heap_bytes),
            rust_heap_bytes,
            c_heap_bytes,
        });
        let mut is_due = false;
        if now >= self.tenants_due_at {
            let largest = Route::all().map(Route::largest_bytes).max().unwrap_or(0);
            is_due = is_new_peak(largest, self.largest_request);
            self.largest_request = if is_due { largest } else { self.largest_request };
            history::record_tenants();
            crate::limits::uphold();
            self.tenants_due_at = now
                + BETWEEN_TENANTS
                    .max(now.elapsed() * RANKING_PAUSE_FACTOR)
                    .min(30 * BETWEEN_TENANTS);
        }
        self.follow_overflow(is_overflowing.then_some(gauge.overflowed));

        let (last, age) = (self.peak.0, now - self.peak.1);
        let is_peak = age >= BETWEEN_PEAKS && is_new_peak(held, last);
        if is_peak || (age >= PEAK_LIFETIME && held < last) {
            self.peak = (held, now);
        }
        is_peak || is_due
    }

    fn follow_overflow(&mut self, bytes: Option<u64>) {
        match (self.overflow, bytes) {
            (None, Some(_)) => {
                journal::note(format!("The heaps began to overflow. {}", largest_work()))
            }
            (Some(most), None) => {
                journal::note(format!("The overflow ended. The disk held up to {}.", size(most)))
            }
            _ => {}
        }
        self.overflow = bytes.map(|bytes| bytes.max(self.overflow.unwrap_or(0)));
    }
}

fn is_new_peak(bytes: u64, last: u64) -> bool {
    bytes > last + (last / PEAK_STEP_SHARE).max(LEAST_PEAK_STEP)
}

fn largest_work() -> String {
    let unowned = unowned_bytes();
    let Some(request) = largest_requests(1).pop().filter(|request| request.bytes > unowned) else {
        return format!("{} belonged to no tenant.", size(unowned));
    };
    let tenant = request.tenant.map_or("no tenant".into(), |tenant| name(&tenant));
    format!(
        "The largest request was {} of {tenant}, with {}.",
        name(&request.route.name),
        size(request.bytes)
    )
}
