//! The changes of the ledger that a thread's credit cannot cover.

use std::sync::Arc;

use super::shortage::{Denial, admit};
use crate::base::refusal::{Limit, MemoryKind};
use crate::base::sync::spin_until;
use crate::budget::credit::loans::{LendingStop, lend, recall, settle_own};
use crate::budget::credit::wallets::{Fund, Key, Lookup, MAX_CREDIT, has_open_entry};
use crate::budget::ledger::account::Amount;
use crate::budget::ledger::holders::HolderRef;
use crate::budget::ledger::receipt::{Origin, Receipt, Tally};
use crate::budget::ledger::tree::{Flag, Level, Node};
use crate::budget::ledger::visit::Visit;

/// A charge that is asked of the ledger. It keeps its budget's node alive while user code runs.
#[derive(Clone)]
pub(crate) struct Claim {
    pub(crate) node: Arc<Node>,
    pub(crate) kind: MemoryKind,
    pub(crate) origin: Origin,
    pub(crate) bytes: u64,
    pub(crate) tally: Tally,
}

impl Claim {
    /// A claim of more bytes under the same holder as a live charge.
    pub(crate) fn extending(receipt: Receipt, bytes: u64) -> Self {
        let holder = HolderRef::of(receipt);
        let (node, origin) = (Arc::clone(&holder.node), holder.origin.clone());
        Self { node, kind: holder.kind, origin, bytes, tally: Tally::NONE }
    }
}

/// Makes a charge in the ledger, and lends this thread some credit for its next charges.
///
/// With [`Fund::Parked`], the charge takes over cached bytes. The root has admitted those already,
/// so only the budgets below the root need room.
pub(crate) fn charge(visit: &mut Visit, claim: &Claim, fund: Fund) -> Result<Receipt, Denial> {
    let &Claim { ref node, kind, ref origin, bytes, tally } = claim;
    let key = Key::new(node.serial, kind, origin.site);
    let settled = settle_own(visit, Lookup::Key(key)).filter(|_| origin.sample.is_none());
    let levels = node.chain(kind).take(node.depth + usize::from(fund == Fund::Credit));
    let holder = settled.map_or_else(|| HolderRef::find(node, kind, origin), Ok)?;
    admit(visit, node, levels, Amount::of(bytes, tally.count))?;
    if fund == Fund::Parked {
        let root = Node::root().level(kind);
        take_cached(visit, root, bytes);
        root.account.subtract(Amount { count: tally.count.wrapping_neg(), ..Amount::ONE_LOAN });
    }
    holder.book(bytes, tally);
    let receipt = Receipt::new(holder.id, tally);
    // Unspent credit counts in the peak. Lending a sixteenth of what the holder has keeps the peak
    // of a small budget close to the truth.
    lend(visit, &holder, key, holder.booked().0 / 16);
    Ok(receipt)
}

/// Takes `bytes` off a live charge. With the receipt's own tally, this ends the charge. With
/// `Tally::NONE`, the charge only shrinks.
pub(crate) fn refund(visit: &mut Visit, receipt: Receipt, bytes: u64, tally: Tally) {
    let holder = HolderRef::of(receipt);
    holder.book(bytes.wrapping_neg(), tally.negated());
    visit.lower(holder.node.chain(holder.kind), Amount::of(bytes, tally.count));
    // The refund came here because this thread's loan was full or missing, so renew the loan. The
    // exception is an open loan that was passed over because the refund exceeds `MAX_CREDIT`: a new
    // loan would do no better.
    if bytes <= MAX_CREDIT || !has_open_entry(Lookup::Holder(holder.id)) {
        resume_batching(visit, &holder);
    }
}

/// Replaces this thread's loan for `holder`, which is full or missing, with an empty loan that can
/// take the next refunds.
fn resume_batching(visit: &mut Visit, holder: &HolderRef) {
    settle_own(visit, Lookup::Holder(holder.id));
    lend(visit, holder, Key::new(holder.node.serial, holder.kind, holder.origin.site), 0);
}

/// Marks the bytes of a charge as released but not yet freed, or takes the mark off.
pub(crate) fn set_pending(_: &mut Visit, holder: &HolderRef, bytes: u64, is_pending: bool) {
    let change = if is_pending { bytes } else { bytes.wrapping_neg() };
    holder.node.chain(holder.kind).for_each(|level| _ = level.account.pending.add(change));
}

/// Moves a charge to another budget. Only the budgets that did not hold it before need room.
pub(super) fn transfer(
    visit: &mut Visit,
    receipt: Receipt,
    bytes: u64,
    to: &Arc<Node>,
) -> Result<Receipt, Denial> {
    fn levels_not_above<'a>(
        node: &'a Arc<Node>,
        other: &'a Arc<Node>,
        kind: MemoryKind,
    ) -> impl Iterator<Item = Level<'a>> + Clone {
        node.chain(kind).take_while(|level| !other.is_at_or_below(level.node))
    }
    let (old, tally) = (HolderRef::of(receipt), receipt.tally());
    let new = HolderRef::find(to, old.kind, &old.origin)?;
    let amount = Amount::of(bytes, tally.count);
    admit(visit, to, levels_not_above(to, &old.node, old.kind), amount)?;
    new.book(bytes, tally);
    old.book(bytes.wrapping_neg(), tally.negated());
    visit.lower(levels_not_above(&old.node, to, old.kind), amount);
    Ok(Receipt::new(new.id, tally).with_overhead(receipt.has_overhead()))
}

/// Whether free spans may be cached. They must really be freed while the root is over its limit or
/// has waiters.
pub(crate) fn may_cache(kind: MemoryKind) -> bool {
    Node::root().find_level(kind).is_none_or(Level::is_calm)
}

/// Turns a charge into cached bytes.
///
/// The root's totals and its cached bytes are two words, and cannot change in one step. So this
/// function and the next four count one extra loan at the root while they change the two. A reader
/// that sees an open loan knows that the figures are not exact yet.
pub(crate) fn park(visit: &mut Visit, holder: &HolderRef, bytes: u64, tally: Tally) {
    let (node, root) = (&holder.node, Node::root().level(holder.kind));
    holder.book(bytes.wrapping_neg(), tally.negated());
    visit.lower(node.chain(holder.kind).take(node.depth), Amount::of(bytes, tally.count));
    root.account.add(Amount::ONE_LOAN);
    root.account.cached.add(bytes);
    root.account.subtract(Amount { count: tally.count, ..Amount::ONE_LOAN });
    // A waiter may have arrived since the caller asked `may_cache`. Stirring wakes that waiter,
    // which then has the cache drained.
    visit.stir(root);
    resume_batching(visit, holder);
}

/// Admits bytes as cached if they fit without freeing anything, and says whether they did.
pub(crate) fn add_cached(visit: &mut Visit, kind: MemoryKind, bytes: u64) -> bool {
    let root = Node::root().level(kind);
    let fits =
        admit(visit, root.node, [root].into_iter(), Amount { bytes, ..Amount::ONE_LOAN }).is_ok();
    if fits {
        root.account.cached.add(bytes);
        root.account.subtract(Amount::ONE_LOAN);
    }
    fits
}

/// Counts bytes as cached whatever the limit is, because their memory is allocated already.
pub(crate) fn force_cached(visit: &mut Visit, kind: MemoryKind, bytes: u64) {
    let root = Node::root().level(kind);
    root.account.add(Amount { bytes, ..Amount::ONE_LOAN });
    root.account.cached.add(bytes);
    root.account.subtract(Amount::ONE_LOAN);
    if !root.is_calm() {
        apply_new_limit(visit, root);
    }
}

pub(crate) fn remove_cached(visit: &mut Visit, kind: MemoryKind, bytes: u64) {
    let root = Node::root().level(kind);
    let bytes = take_cached(visit, root, bytes);
    visit.lower([root].into_iter(), Amount { bytes, ..Amount::ONE_LOAN });
}

/// Takes up to `bytes` off the root's cached bytes, and returns how many it took. It leaves one
/// extra loan counted at the root (see [`park`]), which the caller must subtract.
fn take_cached(visit: &mut Visit, root: Level<'_>, mut bytes: u64) -> u64 {
    let (account, mut stop) = (root.account, None);
    spin_until(|| {
        account.add(Amount::ONE_LOAN);
        if account.cached.update(|cached| cached.checked_sub(bytes)).is_some() {
            return Some(bytes);
        }
        account.subtract(Amount::ONE_LOAN);
        // The missing bytes are still parked in threads' loans. Recalling the loans adds those
        // bytes to `cached`.
        stop.get_or_insert_with(|| LendingStop::new(root));
        recall(visit, root);
        if account.totals().loans == 0 {
            bytes = bytes.min(account.cached.get());
        }
        None
    })
}

pub(crate) fn set_limit(
    visit: &mut Visit,
    node: &Arc<Node>,
    kind: MemoryKind,
    limit: Option<Limit>,
) {
    node.note_use_of(kind);
    let level = node.level(kind);
    level.account.set_limit(limit);
    apply_new_limit(visit, level);
}

/// Gives the root the limit that the settings now come to, unless the program has set another.
pub(super) fn follow_settings(visit: &mut Visit, limit: Limit) {
    let root = Node::root().level(MemoryKind::Host);
    root.account.follow_settings(limit);
    apply_new_limit(visit, root);
}

fn apply_new_limit(visit: &mut Visit, level: Level<'_>) {
    // Credit that was lent under the old limit may not fit under the new one.
    recall(visit, level);
    if !level.is_calm() {
        Node::alarms().add(1);
    }
    visit.stir(level);
}

/// Stops all charges at `node` and below it.
pub(crate) fn close(visit: &mut Visit, node: &Arc<Node>) {
    node.set(Flag::Closed, true);
    Node::alarms().add(1);
    for level in node.levels() {
        level.account.revise();
        recall(visit, level);
    }
    node.end_tenancy();
    node.forget_tenants();
}
