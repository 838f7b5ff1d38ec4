//! Calls the reclaimers in a shortage. The one whose budget holds the most goes first.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::physical::trimming;
use super::shortage::Shortage;
use crate::base::events;
use crate::base::faults::{contain, report};
use crate::base::refusal::Pressure;
use crate::budget::ledger::settings::settings;
use crate::budget::ledger::tree::{Level, Node, Registration, Serial};

const FROM_SETTINGS: u64 = u64::MAX;
static MAX_RETRIES: AtomicU64 = AtomicU64::new(FROM_SETTINGS);

/// The most calls of each reclaimer before a refusal: 10, or `NATPTR_MAX_RETRIES`.
#[doc(alias = "maxRetries")]
pub fn max_retries() -> u32 {
    u32::try_from(MAX_RETRIES.load(Relaxed)).unwrap_or_else(|_| settings().max_retries)
}

/// Changes [`max_retries`]. With 0, no reclaimer runs.
pub fn set_max_retries(rounds: u32) {
    MAX_RETRIES.store(rounds.into(), Relaxed);
}

thread_local! {
    static RECLAIMING: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is inside a reclaimer.
pub(super) fn is_reclaiming() -> bool {
    RECLAIMING.get()
}

/// The reclaimers that may still be called for the shortage of one budget.
pub(super) struct ReclaimerOrder {
    pub(super) full: Arc<Node>,
    /// The key is a reclaimer's bytes and then its age, so the last entry is the next to call.
    candidates: BTreeMap<(u64, Reverse<u64>), Candidate>,
}

struct Candidate {
    reclaimer: Arc<Registration>,
    /// An estimate of the bytes that the reclaimer can still free.
    bytes: u64,
    calls: u32,
}

impl ReclaimerOrder {
    /// The reclaimers of the full budget and of the budgets below it.
    pub(super) fn new(Shortage { node: full, figures, .. }: &Shortage) -> Self {
        let mut order = Self { full: Arc::clone(full), candidates: BTreeMap::new() };
        // A reclaimer's own allocations must not start the reclaimers again.
        if is_reclaiming() || max_retries() == 0 {
            return order;
        }
        let bytes_of = |node: &Arc<Node>| match figures.physical {
            true => node.bytes_in_ram(),
            false => node.find_level(figures.kind).map_or(0, Level::held),
        };
        let reclaimers = full.reclaimers.members();
        let nodes: HashMap<Serial, _> =
            reclaimers.iter().map(|it| (it.node.serial, &it.node)).collect();
        // Bytes in a descendant that has its own reclaimer count for that reclaimer alone. `below`
        // sums those bytes for the nearest ancestor with a reclaimer, so they can be subtracted
        // there.
        let mut below = HashMap::<Serial, u64>::new();
        for node in nodes.values() {
            if let Some(above) = node.lineage().skip(1).find(|it| nodes.contains_key(&it.serial)) {
                let sum = below.entry(above.serial).or_default();
                *sum = sum.saturating_add(bytes_of(node));
            }
        }
        for reclaimer in reclaimers {
            let below = below.get(&reclaimer.node.serial).copied().unwrap_or(0);
            let bytes = bytes_of(&reclaimer.node).saturating_sub(below);
            order.add(Candidate { reclaimer, bytes, calls: 0 });
        }
        order
    }

    /// Calls the next reclaimer, and says whether there was one.
    ///
    /// An attempt under the physical limit takes system calls. So there, this function goes on
    /// until a reclaimer has freed something.
    pub(super) fn call_next(&mut self, pressure: Pressure) -> bool {
        let has_any = !self.candidates.is_empty();
        while let Some((_, candidate)) = self.candidates.pop_last() {
            if self.call(candidate, pressure) > 0 || !pressure.is_physical() {
                break;
            }
        }
        has_any
    }

    /// Returns the bytes that the reclaimer freed. One that freed any gets another turn, up to
    /// [`max_retries`].
    fn call(&mut self, mut candidate: Candidate, pressure: Pressure) -> u64 {
        RECLAIMING.set(true);
        let freed = contain("a reclaimer", || (candidate.reclaimer.reclaim)(&pressure));
        RECLAIMING.set(false);
        let freed = freed.map_err(|panicked| report(Err(panicked))).unwrap_or(0);
        events::reclaimed(|| self.full.path(), pressure.kind(), pressure.needed_bytes(), freed);
        if freed > 0 {
            trimming::resume();
        }
        candidate.bytes = candidate.bytes.saturating_sub(freed);
        candidate.calls += 1;
        if freed > 0 && candidate.calls < max_retries() {
            self.add(candidate)
        } else {
            candidate.end()
        }
        freed
    }

    fn add(&mut self, candidate: Candidate) {
        self.candidates.insert((candidate.bytes, Reverse(candidate.reclaimer.number)), candidate);
    }
}

impl Drop for ReclaimerOrder {
    fn drop(&mut self) {
        std::mem::take(&mut self.candidates).into_values().for_each(Candidate::end);
    }
}

impl Candidate {
    /// Drops the reference to the reclaimer. If the reclaimer was removed meanwhile, this reference
    /// is the last. The drop of its closure is then user code, and may panic.
    fn end(self) {
        report(contain("a reclaimer's drop", || drop(self.reclaimer)));
    }
}
