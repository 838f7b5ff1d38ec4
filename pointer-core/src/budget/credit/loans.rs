//! Lending credit, and settling it.
//!
//! An account counts its open loans. A loan is counted from the moment that its bytes are admitted
//! until they are settled. So the totals of an account without loans are exact, and a caller that
//! needs exact totals recalls the loans first.

use super::wallets::{Entry, Key, Lookup, MAX_CREDIT, Wallet, entries_below, own_entry};
use crate::budget::ledger::account::{Account, Amount};
use crate::budget::ledger::holders::HolderRef;
use crate::budget::ledger::tree::{Flag, Holder, Level, Node};
use crate::budget::ledger::visit::{Visit, leaving_set_aside};

/// Gives this thread a loan for `holder`, with up to `wanted` bytes of credit, if [`may_lend`]
/// allows it. If the thread's wallet is full, one of its other loans is settled first.
pub(crate) fn lend(visit: &mut Visit, holder: &HolderRef, key: Key, wanted: u64) {
    let Some(wallet) = Wallet::own().filter(|_| may_lend(holder)) else { return };
    let make_way = || settle(visit, wallet.victim()).and_then(|_| wallet.vacant_entry());
    let Some(entry) = wallet.vacant_entry().or_else(make_way) else { return };

    let levels = holder.node.chain(holder.kind);
    // Lend at most an eighth of any level's room. Otherwise threads near a limit would keep
    // recalling each other's credit.
    let shares = levels.clone().map(|level| level.room(level.account.totals()).max(0) as u64 / 8);
    let credit = shares.fold(wanted.min(MAX_CREDIT / 2), u64::min);
    levels.clone().for_each(|level| level.account.wallet_groups.set_bits(wallet.group()));
    if visit.raise(levels, Amount { bytes: credit, ..Amount::ONE_LOAN }, leaving_set_aside).is_ok()
    {
        holder.clone().into_id();
        entry.fill(holder, key, credit);
        // Another thread may have forbidden lending since the first test. Its recall may have
        // searched this wallet before the entry was filled. So test again, and settle the loan
        // here.
        if !may_lend(holder) {
            settle(visit, entry);
        }
    }
}

/// Whether `holder` may have a new loan. Each account up to the root must be open, calm and without
/// a [`LendingStop`].
///
/// A loan keeps its budget's node alive. So a budget without handles gets no loan, and its node is
/// freed with its last refund.
fn may_lend(holder: &Holder) -> bool {
    let is_open =
        |level: Level<'_>| level.account.lending_stops.get() == 0 && !level.node.has(Flag::Closed);
    holder.origin.sample.is_none()
        && holder.node.handles.get() > 0
        && holder.node.chain(holder.kind).all(|level| is_open(level) && level.is_calm())
}

/// Settles this thread's loan that matches `wanted`, if there is one, and returns the loan's
/// holder.
pub(crate) fn settle_own(visit: &mut Visit, wanted: Lookup) -> Option<HolderRef> {
    settle(visit, own_entry(wanted)?)
}

/// Empties `entry`. Books what its thread spent under the loan's holder, returns the unspent credit
/// to the accounts, and returns the holder.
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

/// Settles all threads' loans at `level` and below it. Afterwards no thread can spend from a loan
/// that it had before the call. A loan that another thread is making or settling at this moment
/// stays in the account's count of loans until that thread is done.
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

/// Forbids new loans at one account and below it until dropped. Meanwhile the number of loans there
/// can only fall.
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
