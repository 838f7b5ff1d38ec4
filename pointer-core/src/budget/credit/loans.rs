//! Lending credit, and settling it.
//!
//! An account counts each loan from before its bytes are admitted until after they are settled. So
//! an account without loans has exact totals, and whoever needs those recalls the loans first.

use super::slots::{Entry, Key, Lookup, MAX_CREDIT, Slot, entries_below, own_entry};
use crate::budget::ledger::account::{Account, Amount};
use crate::budget::ledger::holders::HolderRef;
use crate::budget::ledger::tree::{Flag, Holder, Level, Node};
use crate::budget::ledger::visit::{Visit, leaving_set_aside};

/// Gives this thread an entry for `holder`, with up to `wanted` bytes of credit, if all is calm.
pub(crate) fn lend(visit: &mut Visit, holder: &HolderRef, key: Key, wanted: u64) {
    let Some(slot) = Slot::own().filter(|_| may_lend(holder)) else { return };
    let make_way = || settle(visit, slot.victim()).and_then(|_| slot.vacant_entry());
    let Some(entry) = slot.vacant_entry().or_else(make_way) else { return };

    let levels = holder.node.chain(holder.kind);
    // A share of the room only, or threads near a limit would keep recalling each other's.
    let shares = levels.clone().map(|level| level.room(level.account.totals()).max(0) as u64 / 8);
    let credit = shares.fold(wanted.min(MAX_CREDIT / 2), u64::min);
    levels.clone().for_each(|level| level.account.borrower_groups.set_bits(slot.group()));
    if visit.raise(levels, Amount { bytes: credit, ..Amount::ONE_LOAN }, leaving_set_aside).is_ok()
    {
        holder.clone().into_id();
        entry.fill(holder, key, credit);
        // Whoever ended the calm meanwhile may have searched this slot before the loan was in it.
        if !may_lend(holder) {
            settle(visit, entry);
        }
    }
}

/// Without handles a budget gets no credit, so that its node goes with its last refund.
fn may_lend(holder: &Holder) -> bool {
    let is_open =
        |level: Level<'_>| level.account.lending_stops.get() == 0 && !level.node.has(Flag::Closed);
    holder.origin.sample.is_none()
        && holder.node.handles.get() > 0
        && holder.node.chain(holder.kind).all(|level| is_open(level) && level.is_calm())
}

/// Settles this thread's loan of that name, if it has one, and returns the loan's holder.
pub(crate) fn settle_own(visit: &mut Visit, wanted: Lookup) -> Option<HolderRef> {
    settle(visit, own_entry(wanted)?)
}

/// Books what a thread did with a loan, and takes back what it had left.
fn settle(visit: &mut Visit, entry: &Entry) -> Option<HolderRef> {
    let loan = entry.take()?;
    let holder = HolderRef::from_id(loan.holder);
    holder.book(loan.lent.wrapping_sub(loan.credit).wrapping_sub(loan.parked), loan.tally);

    let returned = |bytes| Amount { bytes, count: loan.tally.count.wrapping_neg(), loans: 1 };
    let below_root = holder.node.chain(holder.kind).take(holder.node.depth);
    visit.lower(below_root, returned(loan.credit + loan.parked));
    // Parked bytes stay admitted at the root, as cached ones.
    let root = Node::root().level(holder.kind);
    if loan.parked > 0 {
        root.account.cached.add(loan.parked);
    }
    visit.lower([root].into_iter(), returned(loan.credit));
    Some(holder)
}

/// Settles the loans at `level` and below it. Afterwards no thread can use one that it had before.
/// A loan that another thread is making or settling right now stays counted a little longer.
pub(crate) fn recall(visit: &mut Visit, level: Level<'_>) {
    if level.account.totals().loans > 0 {
        entries_below(level).for_each(|entry| _ = settle(visit, entry));
    }
}

/// Stops the threads from using their loans at `level` and below it. Unlike [`recall`], this frees
/// nothing and wakes nobody, so the allocator may call it.
pub(crate) fn suspend(level: Level<'_>) {
    if level.account.totals().loans > 0 {
        entries_below(level).for_each(Entry::suspend);
    }
}

/// While this lives, nothing is lent at an account or below it, so its loans can only get fewer.
pub(crate) struct LendingStop<'a>(&'a Account);

impl<'a> LendingStop<'a> {
    pub(crate) fn new(level: Level<'a>) -> Self {
        level.account.lending_stops.add(1);
        Self(level.account)
    }
}

impl Drop for LendingStop<'_> {
    fn drop(&mut self) {
        self.0.lending_stops.subtract(1);
    }
}
