//! What is tried before a refusal: deferred frees, then reclaimers.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Budget;
use super::ledger::{Denial, Shortage, ledger};
use super::request::NodeId;
use crate::base::deferred::deallocate_references;
use crate::base::error::{Error, Result};
use crate::base::events;
use crate::base::faults::{contain, report};
use crate::base::refusal::MemoryKind;
use crate::budget::settings::settings;

type Reclaim = Arc<dyn Fn(&Pressure) -> u64 + Send + Sync>;

/// What a reclaimer is asked for.
#[derive(Clone, Copy, Debug)]
pub struct Pressure {
    kind: MemoryKind,
    needed: u64,
    physical: bool,
}

impl Pressure {
    /// The kind of memory that is short.
    pub fn kind(&self) -> MemoryKind {
        self.kind
    }

    /// The bytes that must be freed for the request to fit.
    pub fn needed_bytes(&self) -> u64 {
        self.needed
    }

    /// Whether the physical limit is in the way, so that unaccounted memory helps too.
    pub fn is_physical(&self) -> bool {
        self.physical
    }
}

/// Keeps a reclaimer registered. See [`Budget::add_reclaimer`].
#[must_use = "dropping this removes the reclaimer"]
pub struct Reclaimer {
    number: u64,
    budget: Budget,
}

pub(super) struct Reclaimers {
    by_number: BTreeMap<u64, (NodeId, Reclaim)>,
    last_number: u64,
}

impl Reclaimers {
    pub(super) const fn new() -> Self {
        Self { by_number: BTreeMap::new(), last_number: 0 }
    }
}

impl Budget {
    /// Registers a function that frees memory of this budget on request, such as a cache's
    /// eviction. It returns the bytes that it freed.
    ///
    /// It is called before this budget or one above it refuses, in the thread that allocates and
    /// with none of the library's locks held. It may free, allocate or panic. Take your own locks
    /// with `try_lock`, since that thread may hold them. Reclaimers run oldest first until the
    /// request fits, for at most [`max_retries`] rounds and only while one of them frees something.
    ///
    /// ```
    /// # use pointer_core::*;
    /// # use std::sync::{Arc, Mutex};
    /// let budget = Budget::root().child("images");
    /// budget.set_limit(Some(1000));
    /// let cache = Arc::new(Mutex::new(vec![BytePointer::new_in(800, &budget)?]));
    /// let _reclaimer = budget.add_reclaimer(move |_| {
    ///     let evicted = cache.try_lock().ok().and_then(|mut cache| cache.pop());
    ///     evicted.map_or(0, |pointer| pointer.capacity() as u64)
    /// });
    /// assert!(BytePointer::new_in(900, &budget).is_ok());
    /// # Result::<()>::Ok(())
    /// ```
    pub fn add_reclaimer(
        &self,
        reclaim: impl Fn(&Pressure) -> u64 + Send + Sync + 'static,
    ) -> Reclaimer {
        let reclaimers = &mut ledger().reclaimers;
        reclaimers.last_number += 1;
        reclaimers.by_number.insert(reclaimers.last_number, (self.id(), Arc::new(reclaim)));
        Reclaimer { number: reclaimers.last_number, budget: self.clone() }
    }
}

impl Drop for Reclaimer {
    fn drop(&mut self) {
        // What the function captured is dropped after the lock.
        let removed = ledger().reclaimers.by_number.remove(&self.number);
        drop(removed);
    }
}

impl fmt::Debug for Reclaimer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reclaimer").field("budget", &self.budget).finish_non_exhaustive()
    }
}

const FROM_SETTINGS: u64 = u64::MAX;
static MAX_RETRIES: AtomicU64 = AtomicU64::new(FROM_SETTINGS);

/// The most rounds of reclaimers that run before a refusal: 10, or `NATPTR_MAX_RETRIES`.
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

/// Calls `attempt` until it succeeds or nothing more can be freed for it. Never sleeps.
pub(super) fn with_relief<T>(mut attempt: impl FnMut() -> Result<T, Denial>) -> Result<T, Denial> {
    let mut attempt = || match attempt() {
        Err(Denial::Short(shortage)) if shortage.has_pending && !shortage.is_hopeless() => {
            deallocate_references();
            attempt()
        }
        outcome => outcome,
    };
    let mut outcome = attempt();
    // A reclaimer's own allocations must not start another round.
    for _ in 0..if RECLAIMING.get() { 0 } else { max_retries() } {
        let Some(shortage) = relievable(&outcome) else { break };
        let (budget, mut progressed) = (shortage.budget, false);
        for reclaim in reclaimers_below(budget) {
            if let Some(shortage) = relievable(&outcome) {
                let pressure = shortage.pressure();
                let freed = run(&reclaim, &pressure);
                let path = || ledger().tree.path(shortage.budget);
                events::reclaimed(path, pressure.kind, pressure.needed, freed);
                progressed |= freed > 0;
                outcome = attempt();
            }
            // If it was removed meanwhile, this drops what it captured.
            report(contain("a reclaimer's drop", || drop(reclaim)));
        }
        if !progressed {
            break;
        }
    }
    outcome
}

/// Counts a refusal, and announces it once the ledger is unlocked.
pub(super) fn refuse(requester: NodeId, denial: Denial) -> Error {
    let error = ledger().refuse(requester, denial);
    events::refused(&error);
    error
}

fn relievable<T>(outcome: &Result<T, Denial>) -> Option<&Shortage> {
    match outcome {
        Err(Denial::Short(shortage)) if !shortage.is_hopeless() => Some(shortage),
        _ => None,
    }
}

fn reclaimers_below(budget: NodeId) -> Vec<Reclaim> {
    let ledger = ledger();
    let is_below = |node| ledger.tree.lineage(node).any(|id| id == budget);
    let all = ledger.reclaimers.by_number.values();
    all.filter(|(node, _)| is_below(*node)).map(|(_, reclaim)| Arc::clone(reclaim)).collect()
}

fn run(reclaim: &Reclaim, pressure: &Pressure) -> u64 {
    RECLAIMING.set(true);
    let freed = contain("a reclaimer", || reclaim(pressure));
    RECLAIMING.set(false);
    freed.map_err(|panicked| report(Err(panicked))).unwrap_or(0)
}

impl Shortage {
    fn is_hopeless(&self) -> bool {
        self.figures.requested > self.figures.limit.bytes
    }

    fn pressure(&self) -> Pressure {
        let figures = &self.figures;
        let held = figures.used.saturating_add(figures.cached).saturating_add(figures.set_aside);
        let needed = held.saturating_add(figures.requested).saturating_sub(figures.limit.bytes);
        Pressure { kind: figures.kind, needed, physical: figures.physical }
    }
}
