//! One thread's stay in the ledger, and the two steps that all changes are made of: raising the
//! totals of a chain of accounts, and lowering them.

use std::sync::Arc;
use std::task::Waker;

use super::account::{Amount, Totals};
use super::gate::{self, Presence};
use super::tree::{Flag, Level, MAX_DEPTH, Node};
use crate::base::refusal::MemoryKind;

/// One thread's stay in the ledger. No user code may run during a visit, so the visit collects the
/// work that has to be done at its end.
pub(crate) struct Visit {
    /// The accounts that were *stirred*: they changed in a way that may let their first waiter fit.
    pub(crate) stirred: Vec<(Arc<Node>, MemoryKind)>,
    pub(crate) to_wake: Vec<Waker>,
    _inside: Presence,
}

/// Says how many bytes of a level's room a charge must leave for that level's waiters. `None` means
/// that the charge may take nothing there.
pub(crate) trait LeftForWaiters: Fn(Level<'_>) -> Option<u64> {}

impl<F: Fn(Level<'_>) -> Option<u64>> LeftForWaiters for F {}

/// The [`LeftForWaiters`] of a caller that is not a waiter itself: it leaves the set-aside bytes.
pub(crate) fn leaving_set_aside(level: Level<'_>) -> Option<u64> {
    Some(level.account.kept_for_waiters())
}

impl Visit {
    #[inline]
    pub(crate) fn begin() -> Self {
        Self { stirred: Vec::new(), to_wake: Vec::new(), _inside: gate::enter() }
    }

    /// Adds `amount` to all `levels`, or to none. The error is the level that had no room.
    ///
    /// The levels are raised one after another. If one has no room, those before it are lowered
    /// again. Until the last level is raised, the new bytes in the others are therefore marked as
    /// *in doubt*. No other thread is refused because of bytes in doubt: it waits for the outcome.
    ///
    /// The level with the least room is raised last, and so needs no mark. Most refusals happen at
    /// that level, and they then have no doubt to wait for.
    pub(crate) fn raise<'a>(
        &mut self,
        levels: impl Iterator<Item = Level<'a>> + Clone,
        amount: Amount,
        left_for_waiters: impl LeftForWaiters,
    ) -> Result<(), Level<'a>> {
        let spare = |level: Level<'_>, totals: Totals| {
            let room = (level.room(totals) - i128::from(left_for_waiters(level)?)).max(0) as u64;
            room.checked_sub(amount.bytes).filter(|_| !level.node.has(Flag::Closed))
        };
        let mut fullest: Option<(Level<'a>, u64)> = None;
        for level in levels.clone() {
            let spare = spare(level, level.account.totals()).ok_or(level)?;
            fullest = fullest.filter(|&(_, least)| least <= spare).or(Some((level, spare)));
        }
        let Some((last, _)) = fullest else { return Ok(()) };
        let others = levels.filter(|level| level.node.depth != last.node.depth);

        others.clone().for_each(|level| level.account.begin_doubt(amount.bytes));
        let mut admitted = [0; MAX_DEPTH + 2];
        let mut in_order = others.clone().chain([last]).enumerate();
        let outcome = in_order.try_for_each(|(raised, level)| {
            let added = level.account.add_if(amount, |totals| spare(level, totals).is_some());
            added.map(|bytes| admitted[raised] = bytes).ok_or((raised, level))
        });
        match outcome {
            Ok(()) => others.clone().chain([last]).zip(admitted).for_each(note_rise),
            Err((raised, _)) => others.clone().take(raised).for_each(|level| {
                level.account.subtract(amount);
                self.stir(level);
            }),
        }
        others.for_each(|level| level.account.end_doubt(amount.bytes));
        outcome.map_err(|(_, level)| level)
    }

    /// Takes `amount` off all `levels`, and sets its bytes aside wherever callers wait for them.
    pub(crate) fn lower<'a>(&mut self, levels: impl Iterator<Item = Level<'a>>, amount: Amount) {
        for level in levels {
            let account = level.account;
            match account.wanted.get() {
                0 => account.subtract(amount),
                wanted => {
                    // Set the bytes aside before lowering the totals, so that no other charge can
                    // take them. Between the two steps the bytes count twice, so they are in doubt.
                    account.begin_doubt(amount.bytes);
                    account
                        .set_aside
                        .update(|old| Some(old.saturating_add(amount.bytes).min(wanted)));
                    account.subtract(amount);
                    account.end_doubt(amount.bytes);
                }
            }
            self.stir(level);
        }
    }

    /// Has the first waiter of `level`, if there is one, try again at the end of this visit.
    #[inline]
    pub(crate) fn stir(&mut self, level: Level<'_>) {
        if level.account.is_awaited() {
            self.stirred.push((Arc::clone(level.node), level.account.kind));
        }
    }
}

/// Raises the peak of a level whose totals have just risen to `admitted`.
fn note_rise((level, admitted): (Level<'_>, u64)) {
    let heap_bytes = level.heap_bytes();
    level.account.peak.raise_to(admitted + heap_bytes);
    // Another thread may have posted heap bytes after this charge was tested, but before it was
    // added. Neither thread then saw that the two together overdraw the budget, so test again.
    if heap_bytes > 0 && level.room(level.account.totals()) < 0 {
        Node::alarms().add(1);
    }
}
