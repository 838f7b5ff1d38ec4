//! Charging and refunding: from this thread's credit if possible, else through the ledger.

use super::Budget;
use super::credit::{self, Key, Pool};
use super::ledger::ledger;
use super::pressure::{refuse, with_relief};
use super::request::{NodeId, Receipt, Request, Tally};
use super::stacks::{self, Sample};
use crate::base::error::Result;

#[inline(always)]
pub(crate) fn charge(request: Request) -> Result<Receipt> {
    match charge_from_slot(Pool::Credit, &request) {
        Some(receipt) => Ok(receipt),
        None => charge_through_ledger(request),
    }
}

#[inline(always)]
pub(super) fn charge_from_slot(pool: Pool, request: &Request) -> Option<Receipt> {
    if stacks::is_due(request) {
        return None;
    }
    let key = Key::new(request.budget, request.kind, request.site);
    let holder = credit::spend(key, pool, request.bytes, request.tally)?;
    Some(Receipt::new(holder, request.tally))
}

#[cold]
#[inline(never)]
fn charge_through_ledger(request: Request) -> Result<Receipt> {
    charge_sampled(request, stacks::take_due(&request))
}

fn charge_sampled(request: Request, sample: Option<Sample>) -> Result<Receipt> {
    // Relief runs user code, which may drop the guard that keeps an entered budget.
    let mut kept = None;
    let attempt = || {
        let mut ledger = ledger();
        let outcome = ledger.charge(&request, Pool::Credit, sample.as_ref());
        if outcome.is_err() && kept.is_none() {
            kept = Some(Budget::another_handle(&mut ledger, request.budget));
        }
        outcome
    };
    with_relief(attempt).map_err(|denial| refuse(request.budget, denial))
}

/// Adds bytes to a live charge, under the same holder.
pub(super) fn extend(receipt: Receipt, bytes: u64) -> Result<()> {
    let ledger = ledger();
    let request = ledger.extension(receipt, bytes);
    let sample = ledger.tree.holders[receipt.holder()].origin.sample.clone();
    drop(ledger);
    match sample {
        None => charge(request).map(drop),
        sample => charge_sampled(request, sample).map(drop),
    }
}

/// Ends a charge, which amounts to `bytes`.
#[inline(always)]
pub(crate) fn refund(receipt: Receipt, bytes: u64) {
    refund_part(receipt, bytes, receipt.tally());
}

#[inline(always)]
pub(super) fn refund_part(receipt: Receipt, bytes: u64, tally: Tally) {
    #[cold]
    #[inline(never)]
    fn through_ledger(receipt: Receipt, bytes: u64, tally: Tally) {
        ledger().refund(receipt.holder(), bytes, tally);
    }
    if credit::give_back(receipt.holder(), Pool::Credit, bytes, tally).is_none() {
        through_ledger(receipt, bytes, tally);
    }
}

/// Ends a pending charge in one step, so that a refusal never sees it as neither pending nor gone.
#[cold]
pub(crate) fn refund_pending(receipt: Receipt, bytes: u64) {
    let mut ledger = ledger();
    ledger.set_pending(receipt, bytes, false);
    ledger.refund(receipt.holder(), bytes, receipt.tally());
}

/// Marks a charge as released but not yet freed, or takes the mark off.
#[cold]
pub(crate) fn set_pending(receipt: Receipt, bytes: u64, is_pending: bool) {
    ledger().set_pending(receipt, bytes, is_pending);
}

/// Moves a charge to `budget`. `swap` is given the move to make, so that it can hold the latch
/// that guards the receipt just for that, and not while reclaimers run.
pub(crate) fn transfer(
    budget: NodeId,
    mut swap: impl FnMut(&mut dyn FnMut(Receipt, u64) -> Receipt) -> Result<()>,
) -> Result<()> {
    let attempt = || {
        let mut outcome = Ok(());
        // Dropping the ledger's guard runs wakers, so it must outlive the latch.
        let mut locked = None;
        swap(&mut |receipt, bytes| {
            let moved = locked.get_or_insert_with(ledger).transfer(receipt, bytes, budget);
            moved.map_err(|denial| outcome = Err(denial)).unwrap_or(receipt)
        })?;
        outcome
    };
    with_relief(attempt).map_err(|denial| refuse(budget, denial))
}

/// Names a live charge for a message.
#[cold]
pub(crate) fn describe(receipt: Receipt, bytes: u64) -> String {
    let ledger = ledger();
    let Request { budget, kind, site, .. } = ledger.extension(receipt, 0);
    let made_at = site.map_or_else(String::new, |site| format!(", allocated at {site}"));
    format!("{bytes} bytes of {kind} memory in budget {:?}{made_at}", ledger.tree.path(budget))
}
