//! What is tried before a refusal (deferred frees, then reclaimers), and the refusal itself.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::guard::ledger;
use super::ranking::largest_users;
use super::shortage::{Denial, Shortage};
use crate::base::deferred::deallocate_references;
use crate::base::error::Error;
use crate::base::events;
use crate::base::faults::{contain, report};
use crate::base::refusal::Pressure;
use crate::budget::credit::loans::recall;
use crate::budget::ledger::settings::settings;
use crate::budget::ledger::tree::{Node, Registration};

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
pub(crate) fn with_relief<T>(mut attempt: impl FnMut() -> Result<T, Denial>) -> Result<T, Denial> {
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
        let (mut reclaimers, mut progressed) = (shortage.node.reclaimers.members(), false);
        reclaimers.sort_unstable_by_key(|reclaimer| reclaimer.number);
        for reclaimer in reclaimers {
            if let Some(shortage) = relievable(&outcome) {
                let pressure = shortage.figures.pressure();
                let freed = run(&reclaimer, &pressure);
                let path = || shortage.node.path();
                events::reclaimed(path, pressure.kind(), pressure.needed_bytes(), freed);
                progressed |= freed > 0;
                outcome = attempt();
            }
            // If it was removed meanwhile, this drops what it captured.
            report(contain("a reclaimer's drop", || drop(reclaimer)));
        }
        if !progressed {
            break;
        }
    }
    outcome
}

/// Counts a refusal of a request made in `requester`, and announces it.
pub(crate) fn refuse(requester: &Arc<Node>, denial: Denial) -> Error {
    let error = refuse_quietly(requester, denial);
    events::refused(&error);
    error
}

/// Counts a refusal of a request made in `requester`, and completes its error.
pub(crate) fn refuse_quietly(requester: &Arc<Node>, denial: Denial) -> Error {
    let (node, mut refusal) = match denial {
        Denial::Short(shortage) => (shortage.node, *shortage.figures),
        Denial::Final(error) => return error,
    };
    let mut ledger = ledger();
    requester.count_refusal(refusal.kind);
    recall(&mut ledger, node.level(refusal.kind));
    refusal.budget = node.path();
    [refusal.top_budgets, refusal.top_sites] = largest_users(&node, refusal.kind);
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

impl Shortage {
    fn is_hopeless(&self) -> bool {
        self.figures.requested > self.figures.limit.bytes
    }
}
