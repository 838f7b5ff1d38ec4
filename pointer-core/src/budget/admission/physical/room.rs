//! Finding out whether there is room, and trimming the allocators if there is not.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::gauge::Gauge;
use super::pacing::{NOTABLE_CHANGE, Pacing};
use super::quota::FreshReading;
use super::{blame, container, limit};
use crate::base::error::Result;
use crate::base::refusal::{Limit, MemoryKind, Refusal};
use crate::budget::admission::pressure::reclaimed_bytes;
use crate::budget::admission::shortage::{Denial, Shortage};
use crate::budget::ledger::tree::Node;
use crate::os::trim::{trim_c_heap, trim_others};

/// What a caller wants of the physical limit.
#[derive(Clone, Copy)]
pub(crate) struct Need {
    pub(crate) limit: Limit,
    pub(crate) kind: MemoryKind,
    pub(crate) bytes: u64,
    /// The share of the limit that has to stay free afterwards, as in 8 for an eighth.
    pub(crate) leaving_one_in: Option<u64>,
}

impl Need {
    pub(crate) fn new(limit: Limit, kind: MemoryKind, bytes: u64) -> Self {
        Self { limit, kind, bytes, leaving_one_in: None }
    }

    pub(crate) fn measure(self) -> Result<FreshReading> {
        FreshReading::take(self.limit, self.bytes).inspect(|fresh| blame::review(fresh.gauge()))
    }

    fn margin(self, gauge: Gauge) -> u64 {
        gauge.margin + self.leaving_one_in.map_or(0, |parts| gauge.limit.bytes / parts)
    }

    pub(crate) fn is_met_by(self, fresh: &FreshReading) -> bool {
        let gauge = fresh.gauge();
        Gauge { margin: self.margin(gauge), ..gauge }.room() >= i128::from(self.bytes)
    }

    /// Takes readings until `accept` returns `Some` for one. After the first reading it trims the
    /// allocators other than glibc's, and after that glibc's. Fails if no reading is accepted.
    pub(crate) fn trim_until<T>(
        self,
        accept: impl Fn(&FreshReading) -> Option<T>,
    ) -> Result<T, Denial> {
        let mut fresh = self.measure()?;
        if let Some(accepted) = accept(&fresh) {
            return Ok(accepted);
        }
        let before = fresh.gauge();
        let mut after = |has_trimmed: bool| {
            let renewed = has_trimmed.then(|| self.measure().ok()).flatten();
            let accepted = renewed.and_then(|renewed| {
                fresh = renewed;
                accept(&fresh)
            });
            accepted.ok_or(fresh.gauge().used)
        };
        let trimmed = (self.bytes <= before.limit.bytes).then(|| match after(trim_others()) {
            Ok(accepted) => Some(accepted),
            Err(used) => paced_for_glibc().run(used, || after(trim_c_heap())),
        });
        trimmed.flatten().ok_or_else(|| self.denial(fresh.gauge()))
    }

    fn denial(self, gauge: Gauge) -> Denial {
        let figures = Box::new(Refusal {
            budget: String::new(),
            kind: self.kind,
            physical: true,
            requested: self.bytes,
            used: gauge.used,
            heaps: [0; 2],
            cached: 0,
            set_aside: 0,
            margin: self.margin(gauge),
            offender: None,
            limit: gauge.limit,
            top_budgets: Vec::new(),
            top_sites: Vec::new(),
        });
        Denial::Short(Shortage { node: Arc::clone(Node::root()), has_pending: true, figures })
    }
}

/// Takes a reading, and returns the gauge that has the least room. Where the physical limit is
/// lifted, that is the container's gauge.
pub(crate) fn gauge_now() -> Option<Gauge> {
    Some(reading_now()?.gauge())
}

/// What the process can still take before it comes close to being killed.
pub(crate) fn room_before_kill() -> Option<u64> {
    Some(reading_now()?.room_past_limit().clamp(0, u64::MAX.into()) as u64)
}

fn reading_now() -> Option<FreshReading> {
    Need::new(limit::current().or_else(container::usable)?, MemoryKind::Host, 0).measure().ok()
}

/// The pacing of glibc's trims, which are slow in a heap with many holes. A trim that did not help
/// is repeated only after a pause, or once there is a sign that memory was freed: the budgets have
/// shrunk, or a reclaimer has freed something.
fn paced_for_glibc() -> &'static Pacing {
    static TRIMS: Pacing = Pacing::new();
    static HELD: AtomicU64 = AtomicU64::new(0);
    static RECLAIMED: AtomicU64 = AtomicU64::new(0);

    let (held, reclaimed) = (Node::root().bytes_in_ram(), reclaimed_bytes());
    if HELD.fetch_max(held, Relaxed).saturating_sub(held) > NOTABLE_CHANGE
        || reclaimed != RECLAIMED.load(Relaxed)
    {
        HELD.store(held, Relaxed);
        RECLAIMED.store(reclaimed, Relaxed);
        TRIMS.resume();
    }
    &TRIMS
}
