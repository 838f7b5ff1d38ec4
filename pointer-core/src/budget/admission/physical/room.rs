//! Finding out whether there is room.

use std::sync::Arc;

use super::gauge::Gauge;
use super::quota::FreshReading;
use super::{blame, container, limit};
use crate::base::error::Result;
use crate::base::refusal::{Limit, MemoryKind, Refusal};
use crate::budget::admission::shortage::{Denial, Shortage};
use crate::budget::ledger::tree::Node;

/// What a caller wants of the physical limit.
#[derive(Clone, Copy)]
pub(crate) struct Need {
    pub(crate) limit: Limit,
    pub(crate) kind: MemoryKind,
    pub(crate) bytes: u64,
    /// The share of the limit that has to stay free afterwards, as in 8 for an eighth.
    pub(crate) leaving_one_in: Option<u64>,
    /// Whether the bytes in the overflow file count as used.
    pub(crate) counts_overflow: bool,
}

impl Need {
    pub(crate) fn new(limit: Limit, kind: MemoryKind, bytes: u64) -> Self {
        Self { limit, kind, bytes, leaving_one_in: None, counts_overflow: false }
    }

    pub(crate) fn measure(self) -> Result<FreshReading> {
        FreshReading::take(self.limit, self.bytes).inspect(|fresh| blame::review(fresh.gauge()))
    }

    fn gauge(self, fresh: &FreshReading) -> Gauge {
        if self.counts_overflow { fresh.gauge().without_overflow() } else { fresh.gauge() }
    }

    fn margin(self, gauge: Gauge) -> u64 {
        gauge.margin + self.leaving_one_in.map_or(0, |parts| gauge.limit.bytes / parts)
    }

    pub(crate) fn is_met_by(self, fresh: &FreshReading) -> bool {
        let gauge = self.gauge(fresh);
        Gauge { margin: self.margin(gauge), ..gauge }.room() >= i128::from(self.bytes)
    }

    /// Takes a reading, which is a shortage unless `accept` returns `Some` for it.
    pub(crate) fn attempt<T>(
        self,
        accept: impl Fn(&FreshReading) -> Option<T>,
    ) -> Result<T, Denial> {
        let fresh = self.measure()?;
        accept(&fresh).ok_or_else(|| Denial::Short(self.shortage(self.gauge(&fresh))))
    }

    pub(crate) fn shortage(self, gauge: Gauge) -> Shortage {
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
        Shortage { node: Arc::clone(Node::root()), has_pending: true, figures }
    }
}

/// Takes a reading, and returns the gauge that has the least room. Where the physical limit is
/// lifted, that is the container's gauge.
pub fn gauge_now() -> Option<Gauge> {
    Some(reading_now()?.gauge())
}

/// What the process can still take before it comes close to being killed.
pub fn room_before_kill() -> Option<u64> {
    Some(reading_now()?.room_past_limit().clamp(0, u64::MAX.into()) as u64)
}

fn reading_now() -> Option<FreshReading> {
    Need::new(limit::current().or_else(container::usable)?, MemoryKind::Host, 0).measure().ok()
}
