//! Exact figures, and the decision to refuse, which needs them.
//!
//! An account can look fuller than it is, for two reasons: threads have credit that they have not
//! spent, and other threads' charges may yet be undone (they are *in doubt*). So a thread that is
//! about to refuse first recalls the credit. It then waits for the changes that are under way, but
//! only if their outcome could change the answer. Other threads do not wait for it.

use std::sync::Arc;

use crate::base::error::Error;
use crate::base::refusal::{Limit, MemoryKind, Refusal};
use crate::base::sync::spin_until;
use crate::budget::credit::loans::{LendingStop, recall};
use crate::budget::credit::wallets::MAX_CREDIT;
use crate::budget::ledger::account::{Amount, Totals};
use crate::budget::ledger::settings::check_values;
use crate::budget::ledger::tree::{Level, Node};
use crate::budget::ledger::visit::{Visit, leaving_set_aside};
use crate::budget::meter::batches;

/// How often `confirm_room` reads an account in the hope that all loans are settled. After that, it
/// takes each open loan of host memory to hold the most credit that a loan can.
const LOOKS_BEFORE_ESTIMATING: u32 = if cfg!(loom) { 1 } else { 16 };

/// Why a charge was not made.
pub(crate) enum Denial {
    /// A limit is in the way. Freeing memory could change that.
    Short(Shortage),
    /// Freeing memory would not help, as when the budget is closed.
    Final(Error),
}

impl From<Error> for Denial {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

pub(crate) struct Shortage {
    /// The budget whose limit refused.
    pub(crate) node: Arc<Node>,
    pub(super) has_pending: bool,
    /// The figures for the error. The budget's path and its largest holders are filled in only if
    /// the shortage ends in a refusal.
    pub(crate) figures: Box<Refusal>,
}

impl Shortage {
    /// Whether the request would not fit even if all memory were freed.
    pub(super) fn is_hopeless(&self) -> bool {
        self.figures.requested > self.figures.limit.bytes.saturating_sub(self.figures.margin)
    }
}

/// A copy of the figures of an account that are compared with its limit.
pub(crate) struct Balance {
    pub(crate) totals: Totals,
    pub(crate) cached: u64,
    pub(crate) pending: u64,
    pub(crate) heaps: [u64; 2],
    /// The heap bytes that count against the limit.
    bounded_heaps: [u64; 2],
    set_aside: u64,
    limit: Limit,
}

impl Balance {
    /// Recalls loans until a balance has none open. That balance includes no credit, only bytes
    /// that are really used or cached.
    pub(crate) fn exact(visit: &mut Visit, level: Level<'_>) -> Self {
        recall_heaps(level);
        let if_exact = || Self::now(level).filter(|balance| balance.totals.loans == 0);
        if_exact().unwrap_or_else(|| {
            let _stop = LendingStop::new(level);
            spin_until(|| {
                recall(visit, level);
                if_exact()
            })
        })
    }

    /// The figures as they are, credit included. `None` if the cached bytes changed while they were
    /// read.
    fn now(level: Level<'_>) -> Option<Self> {
        let account = level.account;
        // Read `pending` before the totals. A deferred free lowers the totals first and `pending`
        // second. So if the totals still include such a charge, `pending` does too, and the caller
        // knows to wait for the free.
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

    /// By how many bytes the limit would be passed with `requested` more bytes. A check requests 0
    /// bytes and takes nothing from the waiters, so the set-aside bytes do not count against it.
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

/// Adds `amount` to all `levels` if it fits in each. `levels` is the chain from `node` to the root,
/// or a first part of that chain.
pub(super) fn admit<'a>(
    visit: &mut Visit,
    node: &Arc<Node>,
    levels: impl Iterator<Item = Level<'a>> + Clone,
    amount: Amount,
) -> Result<(), Denial> {
    check_values()?;
    // Lending stays stopped at each full level until this function returns. Otherwise new loans
    // could take the recalled room before this charge does.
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
    check_values()?;
    node.check_open()?;
    for level in node.chain(kind) {
        if Balance::now(level).is_none_or(|balance| balance.shortfall(bytes) > 0) {
            let _stop = LendingStop::new(level);
            confirm_room(visit, level, bytes)?;
        }
    }
    Ok(())
}

fn recall_heaps(level: Level<'_>) {
    if level.heap_bytes() > 0 {
        batches::recall();
    }
}

/// Finds out for certain whether `level` has room for `bytes`. The caller holds a [`LendingStop`]
/// for `level`.
fn confirm_room(visit: &mut Visit, level: Level<'_>, bytes: u64) -> Result<(), Denial> {
    let mut looks = 0;
    recall_heaps(level);
    spin_until(|| {
        looks += 1;
        recall(visit, level);
        let (balance, doubt) = level.account.in_doubt(|| Balance::now(level));
        let balance = balance?;
        let unsettled = match balance.totals.loans {
            _ if balance.shortfall(bytes) <= 0 => return Some(Ok(())),
            0 => 0,
            // A loan of host memory holds at most `MAX_CREDIT`. A loan of another kind can also
            // hold any number of parked bytes, so there is no bound to use instead of waiting.
            loans if looks > LOOKS_BEFORE_ESTIMATING && level.account.kind == MemoryKind::Host => {
                loans * MAX_CREDIT
            }
            _ => return None,
        };
        let is_certain = balance.shortfall(bytes) > i128::from(doubt) + i128::from(unsettled);
        is_certain.then(|| Err(Denial::Short(balance.into_shortage(level, bytes))))
    })
}
