//! Relief, which is what is tried before a refusal, and the refusal itself.
//!
//! The steps of relief are, in order: finish the deferred frees, drain the cache of free blocks,
//! run the reclaimers, and drain the cache again with a longer wait for the device.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::free_blocks::{Patience, drain_for};
use super::guard::ledger;
use super::ranking::largest_users;
use super::recent;
use super::reclaimer_order::ReclaimerOrder;
use super::shortage::{Denial, Shortage};
use crate::base::deferred::deallocate_references;
use crate::base::error::Error;
use crate::base::events;
use crate::base::faults::{contain, report};
use crate::base::refusal::{Pressure, Reason};
use crate::budget::credit::loans::recall;
use crate::budget::ledger::settings::settings;
use crate::budget::ledger::tree::{Node, Registration, Serial};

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

static RECLAIMED: AtomicU64 = AtomicU64::new(0);

/// A running sum of what reclaimers said they freed.
pub(super) fn reclaimed_bytes() -> u64 {
    RECLAIMED.load(Relaxed)
}

thread_local! {
    static RECLAIMING: Cell<bool> = const { Cell::new(false) };
}

/// Calls `attempt` until it succeeds or nothing more can be freed for it. It never waits for
/// memory that is still in use.
pub(crate) fn with_relief<T>(attempt: impl FnMut() -> Result<T, Denial>) -> Result<T, Denial> {
    with_relief_up_to(Patience::Unlimited, attempt)
}

/// Like [`with_relief`], but `patience` bounds how long the cache may wait for a device. A caller
/// that becomes a waiter on failure passes `Patience::Brief`.
pub(crate) fn with_relief_up_to<T>(
    patience: Patience,
    mut attempt: impl FnMut() -> Result<T, Denial>,
) -> Result<T, Denial> {
    let mut after_deferred_frees = || match attempt() {
        Err(Denial::Short(shortage)) if shortage.has_pending && !shortage.is_hopeless() => {
            deallocate_references();
            attempt()
        }
        outcome => outcome,
    };
    let outcome = with_reclaimers(|| {
        let outcome = after_deferred_frees();
        with_drains(outcome, Patience::Brief, &mut after_deferred_frees)
    });
    match patience {
        Patience::Brief => outcome,
        Patience::Unlimited => with_drains(outcome, patience, &mut after_deferred_frees),
    }
}

/// Repeats a failed attempt while the cache of free blocks makes room for it.
fn with_drains<T>(
    mut outcome: Result<T, Denial>,
    patience: Patience,
    attempt: &mut impl FnMut() -> Result<T, Denial>,
) -> Result<T, Denial> {
    // Other threads can keep taking the room that a drain makes, so the rounds are bounded.
    const MOST_DRAINS: usize = 16;
    for _ in 0..MOST_DRAINS {
        let Some(shortage) = relievable(&outcome) else { break };
        let Some(freed) = drain_for(shortage, patience) else { break };
        // Even if this drain freed nothing, another thread's drain may have made room, so try
        // again. Skip that try under the physical limit, where an attempt takes a slow measurement.
        if freed > 0 || !shortage.figures.physical {
            outcome = attempt();
        }
        if freed == 0 {
            break;
        }
    }
    outcome
}

fn with_reclaimers<T>(mut attempt: impl FnMut() -> Result<T, Denial>) -> Result<T, Denial> {
    let mut outcome = attempt();
    // A reclaimer's own allocations must not start the reclaimers again.
    let most_calls = if is_reclaiming() { 0 } else { max_retries() };
    // The budgets whose reclaimers have run. Once a charge fits one budget, it can still fail at
    // another, whose reclaimers then get their turn.
    let mut relieved: Vec<Serial> = Vec::new();
    while let Some(shortage) = relievable(&outcome).filter(|_| most_calls > 0) {
        let full = Arc::clone(&shortage.node);
        if relieved.contains(&full.serial) {
            break;
        }
        relieved.push(full.serial);
        let (mut order, mut is_stale) = (ReclaimerOrder::new(&full, &shortage.figures), false);
        while let Some(shortage) = relievable(&outcome).filter(|it| Arc::ptr_eq(&it.node, &full))
            && let Some(candidate) = order.next()
        {
            let pressure = shortage.figures.pressure();
            let freed = run(&candidate.reclaimer, &pressure);
            events::reclaimed(|| full.path(), pressure.kind(), pressure.needed_bytes(), freed);
            RECLAIMED.fetch_add(freed, Relaxed);
            order.after_call(candidate, freed, most_calls);
            // An attempt under the physical limit takes system calls. So after a reclaimer that
            // freed nothing, put the attempt off until one frees something or all have run.
            is_stale = freed == 0 && pressure.is_physical();
            if !is_stale {
                outcome = attempt();
            }
        }
        if is_stale {
            outcome = attempt();
        }
    }
    outcome
}

/// Whether this thread is inside a reclaimer.
pub(super) fn is_reclaiming() -> bool {
    RECLAIMING.get()
}

/// Turns a denial of a request made in `requester` into its error. A shortage is counted as a
/// refusal. The error is also passed to [`events::refused`].
pub(crate) fn refuse(requester: &Arc<Node>, denial: Denial) -> Error {
    let error = denial.into_error(requester);
    events::refused(&error);
    error
}

/// Counts a refusal of a request made in `requester`, and builds its error, with the full budget's
/// path and largest holders. It emits no event.
pub(crate) fn refuse_quietly(requester: &Arc<Node>, reason: Reason, shortage: Shortage) -> Error {
    let (node, mut refusal) = (shortage.node, *shortage.figures);
    let mut ledger = ledger();
    requester.count_refusal(refusal.kind, reason);
    recall(&mut ledger, node.level(refusal.kind));
    refusal.budget = node.path();
    [refusal.top_budgets, refusal.top_sites] = largest_users(&node, refusal.kind);
    drop(ledger);
    recent::record(requester, reason, &refusal);
    Error::refused(refusal)
}

fn relievable<T>(outcome: &Result<T, Denial>) -> Option<&Shortage> {
    match outcome {
        Err(Denial::Short(shortage)) if !shortage.is_hopeless() => Some(shortage),
        _ => None,
    }
}

fn run(reclaimer: &Registration, pressure: &Pressure) -> u64 {
    RECLAIMING.set(true);
    let freed = contain("a reclaimer", || (reclaimer.reclaim)(pressure));
    RECLAIMING.set(false);
    freed.map_err(|panicked| report(Err(panicked))).unwrap_or(0)
}

impl Denial {
    /// Like [`refuse`], for a caller that emits the event itself.
    pub(crate) fn into_error(self, requester: &Arc<Node>) -> Error {
        match self {
            Self::Short(shortage) => refuse_quietly(requester, shortage.figures.reason(), shortage),
            Self::Final(error) => error,
        }
    }
}

impl Shortage {
    /// Whether the request would not fit even if all memory were freed.
    fn is_hopeless(&self) -> bool {
        self.figures.requested > self.figures.limit.bytes.saturating_sub(self.figures.margin)
    }
}
