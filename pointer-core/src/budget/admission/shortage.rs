//! Exact figures, and the decision to refuse, which needs them.
//!
//! An account can look fuller than it is, because of credit that threads have not spent and of
//! charges that are still in doubt. So whoever would refuse first recalls the credit, and waits
//! for changes that are under way only if those could turn the answer. Only that caller waits.

use std::sync::Arc;

use crate::base::error::Error;
use crate::base::refusal::{Limit, MemoryKind, Refusal};
use crate::base::sync::spin_until;
use crate::budget::credit::loans::{LendingStop, recall};
use crate::budget::credit::slots::MAX_CREDIT;
use crate::budget::ledger::account::{Amount, Totals};
use crate::budget::ledger::settings::check_settings;
use crate::budget::ledger::tree::{Level, Node};
use crate::budget::ledger::visit::{Visit, leaving_set_aside};

/// How often a refusal looks at an account before it stops waiting for exact figures.
const LOOKS_BEFORE_ESTIMATING: u32 = if cfg!(loom) { 1 } else { 16 };

/// Why a charge was not made.
pub(crate) enum Denial {
    /// A limit is in the way. Freeing memory could change that.
    Short(Shortage),
    Final(Error),
}

impl From<Error> for Denial {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

pub(crate) struct Shortage {
    /// The budget whose limit refused.
    pub(super) node: Arc<Node>,
    pub(super) has_pending: bool,
    /// Still without the budget's path and its largest holders.
    pub(crate) figures: Box<Refusal>,
}

/// The figures of an account that a limit is judged by.
pub(crate) struct Reading {
    pub(crate) totals: Totals,
    pub(crate) cached: u64,
    pub(crate) pending: u64,
    pub(crate) heaps: [u64; 2],
    /// The heap bytes that count against the limit.
    bounded_heaps: [u64; 2],
    set_aside: u64,
    limit: Limit,
}

impl Reading {
    /// A reading with no loan open, so that it has only bytes that are really used or cached.
    pub(crate) fn exact(visit: &mut Visit, level: Level<'_>) -> Self {
        let if_exact = || Self::now(level).filter(|reading| reading.totals.loans == 0);
        if_exact().unwrap_or_else(|| {
            let _stop = LendingStop::new(level);
            spin_until(|| {
                recall(visit, level);
                if_exact()
            })
        })
    }

    /// `None` if the cached bytes changed meanwhile.
    fn now(level: Level<'_>) -> Option<Self> {
        let account = level.account;
        // A pending charge is refunded before it stops being pending. Read in this order, it can
        // never seem to be in the way with no deferred free to wait for.
        let (pending, cached) = (account.pending.get(), account.cached.get());
        let (totals, set_aside) = (account.totals(), account.kept_for_waiters());
        let (heaps, limit) = (level.heaps(), account.limit.effective());
        (cached == account.cached.get()).then_some(Self {
            totals,
            cached,
            pending,
            heaps,
            bounded_heaps: if account.limit.bounds().1 { heaps } else { [0; 2] },
            set_aside,
            limit,
        })
    }

    /// The bytes of allocations and reservations.
    pub(crate) fn charged(&self) -> u64 {
        self.totals.admitted.saturating_sub(self.cached)
    }

    fn used(&self) -> u64 {
        self.charged() + self.bounded_heaps.iter().sum::<u64>()
    }

    /// By how much the limit would be passed with `requested` more bytes. A check, which requests
    /// none, takes nothing from the waiters.
    fn shortfall(&self, requested: u64) -> i128 {
        let set_aside = if requested == 0 { 0 } else { self.set_aside };
        let held = [self.used(), self.cached, set_aside, requested].map(i128::from);
        held.iter().sum::<i128>() - i128::from(self.limit.bytes)
    }

    pub(crate) fn into_shortage(self, level: Level<'_>, requested: u64) -> Shortage {
        let figures = Box::new(Refusal {
            budget: String::new(),
            kind: level.account.kind,
            physical: false,
            requested,
            used: self.used(),
            heaps: self.bounded_heaps,
            cached: self.cached,
            set_aside: self.set_aside,
            margin: 0,
            offender: None,
            limit: self.limit,
            top_budgets: Vec::new(),
            top_sites: Vec::new(),
        });
        Shortage { node: Arc::clone(level.node), has_pending: self.pending > 0, figures }
    }
}

/// Adds `amount` to `levels`, which are those of `node` or the lowest of them, if it fits in all.
pub(super) fn admit<'a>(
    visit: &mut Visit,
    node: &Arc<Node>,
    levels: impl Iterator<Item = Level<'a>> + Clone,
    amount: Amount,
) -> Result<(), Denial> {
    check_settings()?;
    // These last until the charge is made, so that new loans cannot take the recalled room again.
    let mut stops = Vec::new();
    loop {
        node.check_open()?;
        let Err(full) = visit.raise(levels.clone(), amount, leaving_set_aside) else {
            return Ok(());
        };
        stops.push(LendingStop::new(full));
        if amount.bytes > 0 {
            confirm_room(visit, full, amount.bytes)?;
        }
    }
}

/// Says whether `bytes` would be admitted. With 0 bytes, it says whether a limit is overdrawn.
pub(crate) fn check_room(
    visit: &mut Visit,
    node: &Arc<Node>,
    kind: MemoryKind,
    bytes: u64,
) -> Result<(), Denial> {
    check_settings()?;
    node.check_open()?;
    for level in node.chain(kind) {
        if Reading::now(level).is_none_or(|reading| reading.shortfall(bytes) > 0) {
            let _stop = LendingStop::new(level);
            confirm_room(visit, level, bytes)?;
        }
    }
    Ok(())
}

/// Finds out for certain whether `level` has room for `bytes`. The caller has stopped the lending.
fn confirm_room(visit: &mut Visit, level: Level<'_>, bytes: u64) -> Result<(), Denial> {
    let mut looks = 0;
    spin_until(|| {
        looks += 1;
        recall(visit, level);
        let (reading, doubt) = level.account.in_doubt(|| Reading::now(level));
        let reading = reading?;
        let unsettled = match reading.totals.loans {
            _ if reading.shortfall(bytes) <= 0 => return Some(Ok(())),
            0 => 0,
            // A loan of another kind can also hold any number of cached bytes.
            loans if looks > LOOKS_BEFORE_ESTIMATING && level.account.kind == MemoryKind::Host => {
                loans * MAX_CREDIT
            }
            _ => return None,
        };
        let is_certain = reading.shortfall(bytes) > i128::from(doubt) + i128::from(unsettled);
        is_certain.then(|| Err(Denial::Short(reading.into_shortage(level, bytes))))
    })
}
