//! Charging and refunding: from this thread's credit if possible, else through the ledger.

use std::sync::Arc;

use super::bookings::{self, Claim};
use super::open_ledger::ledger;
use super::refusal::refuse;
use super::relief::with_relief;
use super::request::Request;
use super::shortage::Denial;
use super::stacks;
use crate::base::error::Result;
use crate::budget::credit::wallets::{Fund, Lookup, give_back, spend};
use crate::budget::ledger::holders::HolderRef;
use crate::budget::ledger::receipt::{Receipt, Tally};
use crate::budget::ledger::tree::Node;

/// A further test of a claim, beside the limits of its budgets.
pub(crate) trait Screen: FnOnce(&Claim) -> Result<(), Denial> {}

impl<F: FnOnce(&Claim) -> Result<(), Denial>> Screen for F {}

/// Makes a charge. A charge that this thread's credit does not cover has to pass `screen` first.
#[inline(always)]
pub(crate) fn charge(request: Request<'_>, screen: impl Screen) -> Result<Receipt> {
    #[cold]
    #[inline(never)]
    fn through_ledger(request: Request<'_>, screen: impl Screen) -> Result<Receipt> {
        charge_claim(&request.into_claim(stacks::take_due(&request)), screen)
    }
    match charge_from_wallet(Fund::Credit, &request) {
        Some(receipt) => Ok(receipt),
        None => through_ledger(request, screen),
    }
}

#[inline(always)]
pub(crate) fn charge_from_wallet(fund: Fund, request: &Request<'_>) -> Option<Receipt> {
    if stacks::is_due(request) {
        return None;
    }
    let holder = spend(Lookup::Key(request.key()), fund, request.bytes, request.tally)?;
    Some(Receipt::new(holder, request.tally))
}

pub(super) fn charge_claim(claim: &Claim, screen: impl Screen) -> Result<Receipt> {
    screen(claim)
        .and_then(|()| with_relief(|| bookings::charge(&mut ledger(), claim, Fund::Credit)))
        .map_err(|denial| refuse(&claim.node, denial))
}

/// Adds bytes to a live charge, under the same holder.
pub(crate) fn extend(receipt: Receipt, bytes: u64, screen: impl Screen) -> Result<()> {
    match spend(Lookup::Holder(receipt.holder()), Fund::Credit, bytes, Tally::NONE) {
        Some(_) => Ok(()),
        None => charge_claim(&Claim::extending(receipt, bytes), screen).map(drop),
    }
}

/// Ends a charge, which amounts to `bytes`.
#[inline(always)]
pub(crate) fn refund(receipt: Receipt, bytes: u64) {
    refund_part(receipt, bytes, receipt.tally());
}

#[inline(always)]
pub(crate) fn refund_part(receipt: Receipt, bytes: u64, tally: Tally) {
    #[cold]
    #[inline(never)]
    fn through_ledger(receipt: Receipt, bytes: u64, tally: Tally) {
        bookings::refund(&mut ledger(), receipt, bytes, tally);
    }
    if give_back(Lookup::Holder(receipt.holder()), Fund::Credit, bytes, tally).is_none() {
        through_ledger(receipt, bytes, tally);
    }
}

/// Ends a pending charge. The refund comes before the pending mark is taken off. In the other
/// order, a request could find the bytes still in use but not pending, and be refused instead of
/// waiting for the deferred free.
#[cold]
pub(crate) fn refund_pending(receipt: Receipt, bytes: u64) {
    let mut ledger = ledger();
    let holder = HolderRef::of(receipt);
    bookings::refund(&mut ledger, receipt, bytes, receipt.tally());
    bookings::set_pending(&mut ledger, &holder, bytes, false);
}

/// Marks a charge as released but not yet freed, or takes the mark off.
#[cold]
pub(crate) fn set_pending(receipt: Receipt, bytes: u64, is_pending: bool) {
    bookings::set_pending(&mut ledger(), &HolderRef::of(receipt), bytes, is_pending);
}

/// Moves a charge to `node`.
///
/// `swap` is called once for each attempt, with a function that takes the old receipt and the
/// bytes, and returns the receipt to keep. So `swap` can hold the lock that protects the receipt (a
/// block's latch) for that call alone, and not while reclaimers run between attempts.
pub(crate) fn transfer(
    node: &Arc<Node>,
    mut swap: impl FnMut(&mut dyn FnMut(Receipt, u64) -> Receipt) -> Result<()>,
) -> Result<()> {
    let attempt = || {
        let (mut outcome, mut woken_after_the_latch) = (Ok(()), None);
        swap(&mut |receipt, bytes| {
            let mut ledger = ledger();
            let moved = bookings::transfer(&mut ledger, receipt, bytes, node);
            woken_after_the_latch = Some(ledger.end());
            moved.map_err(|denial| outcome = Err(denial)).unwrap_or(receipt)
        })?;
        outcome
    };
    with_relief(attempt).map_err(|denial| refuse(node, denial))
}

/// Names a live charge for a message.
#[cold]
pub(crate) fn describe(receipt: Receipt, bytes: u64) -> String {
    let Claim { node, kind, origin, .. } = Claim::extending(receipt, 0);
    let made_at = origin.site.map_or_else(String::new, |site| format!(", allocated at {site}"));
    format!("{bytes} bytes of {kind} memory in budget {:?}{made_at}", node.path())
}
