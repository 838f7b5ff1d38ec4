//! Callers that wait for room, served oldest first.
//!
//! A waiter joins the wait line of each account that it has found full. While an account has a
//! line, no credit is lent there or below, so every refund passes through the ledger. The refund
//! sets its bytes aside for the waiters and *stirs* the line, which means that the first waiter
//! tries again.
//!
//! Each wait has a *ticket*, and all lines are sorted by ticket. So the oldest waiter is first in
//! every line that it is in, and two waiters cannot hold each other up. A waiter that is held up by
//! one budget leaves the lines of that budget's ancestors, where it would only hold up others.
//!
//! One mutex protects all lines. Only budgets that have waiters ever take the mutex, and a thread
//! that has locked it waits for no other thread.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::task::{Poll, Waker};

use super::bookings::{self, Claim};
pub(crate) use super::wait_line::Ticket;
use super::wait_line::WaitLine;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::refusal::MemoryKind;
use crate::base::sync::{Mutex, lock, process_wide};
use crate::budget::credit::loans::recall;
use crate::budget::ledger::account::Amount;
use crate::budget::ledger::holders::HolderRef;
use crate::budget::ledger::receipt::{Receipt, Tally};
use crate::budget::ledger::tree::{Level, Node, Serial};
use crate::budget::ledger::visit::Visit;

/// How a wait ended.
pub(crate) enum Outcome {
    Granted(Receipt),
    /// The limit of this budget is below the request.
    Hopeless(Arc<Node>),
    Failed(Error),
}

struct Waiter {
    holder: HolderRef,
    bytes: u64,
    tally: Tally,
    /// The budget that was last found full, and the bytes that were cached there at that time.
    held_up_at: (Arc<Node>, u64),
    waker: Option<Waker>,
    outcome: Option<Outcome>,
}

struct Waiters {
    by_ticket: BTreeMap<Ticket, Waiter>,
    /// Each wait's ticket, listed under the serial of its budget and of each ancestor.
    by_budget: BTreeSet<(Serial, Ticket)>,
    /// The line of each account that has waiters. An empty line is removed.
    lines: BTreeMap<(MemoryKind, Serial), WaitLine>,
    last_ticket: Ticket,
}

process_wide! {
    static WAITERS: Mutex<Waiters> = Mutex::new(Waiters {
        by_ticket: BTreeMap::new(),
        by_budget: BTreeSet::new(),
        lines: BTreeMap::new(),
        last_ticket: 0,
    });
}

/// Starts a wait, which lasts until [`poll`] returns its outcome or until [`end`].
pub(crate) fn start(visit: &mut Visit, claim: &Claim) -> Result<Ticket> {
    let &Claim { ref node, kind, ref origin, bytes, tally } = claim;
    let (holder, held_up_at) = (HolderRef::find(node, kind, origin)?, (Arc::clone(node), 0));
    let mut waiters = lock!(WAITERS);
    waiters.last_ticket += 1;
    let ticket = waiters.last_ticket;
    for node in node.lineage() {
        node.waits_below.add(1);
        waiters.by_budget.insert((node.serial, ticket));
    }
    waiters
        .by_ticket
        .insert(ticket, Waiter { holder, bytes, tally, held_up_at, waker: None, outcome: None });
    waiters.try_serve(visit, ticket);
    Ok(ticket)
}

/// Ends the wait and returns its outcome, if it has one.
///
/// Otherwise stores `waker`, to be woken when the outcome comes, and puts the previous waker in
/// `waker`. Dropping a waker runs user code, so the caller drops that one after the visit.
pub(crate) fn poll(visit: &mut Visit, ticket: Ticket, waker: &mut Option<Waker>) -> Poll<Outcome> {
    let mut waiters = lock!(WAITERS);
    match waiters.by_ticket.get_mut(&ticket) {
        Some(waiter) if waiter.outcome.is_none() => {
            std::mem::swap(&mut waiter.waker, waker);
            Poll::Pending
        }
        _ => Poll::Ready(waiters.remove(visit, ticket).unwrap_or_else(|| {
            Outcome::Failed(Error::new(ErrorKind::Unsupported, "a wait cannot go on across a fork"))
        })),
    }
}

/// The budget whose limit keeps a waiter waiting.
pub(crate) fn obstacle_of(_: &mut Visit, ticket: Ticket) -> Option<Arc<Node>> {
    let waiters = lock!(WAITERS);
    let waiter = waiters.by_ticket.get(&ticket).filter(|waiter| waiter.outcome.is_none())?;
    Some(Arc::clone(&waiter.held_up_at.0))
}

/// Forgets the wait, and returns its outcome if it had one.
pub(crate) fn end(visit: &mut Visit, ticket: Ticket) -> Option<Outcome> {
    lock!(WAITERS).remove(visit, ticket)
}

/// Fails the waits in a budget that has just been closed.
pub(crate) fn fail_all_below(visit: &mut Visit, node: &Node) {
    if node.waits_below.get() > 0 {
        let mut waiters = lock!(WAITERS);
        let below = waiters.by_budget.range((node.serial, 0)..=(node.serial, Ticket::MAX));
        for (_, ticket) in below.copied().collect::<Vec<_>>() {
            waiters.try_serve(visit, ticket);
        }
    }
}

/// Stirs every wait line for host memory, and says whether there is any.
pub(crate) fn stir_host_lines(visit: &mut Visit) -> bool {
    let host = MemoryKind::Host;
    let waiters = lock!(WAITERS);
    let lines = waiters.lines.range((host, 0)..=(host, Serial::MAX));
    lines.map(|(_, line)| visit.stir(line.node.level(host))).count() > 0
}

/// Tries to serve the first waiter of each account that `visit` has stirred.
#[inline]
pub(super) fn serve_stirred(visit: &mut Visit) {
    while let Some((node, kind)) = visit.stirred.pop() {
        let mut waiters = lock!(WAITERS);
        if let Some(ticket) = waiters.lines.get(&(kind, node.serial)).and_then(WaitLine::first) {
            waiters.try_serve(visit, ticket);
        }
    }
}

/// Ends all waits in the child of a fork, without waking them. The waiting threads do not exist in
/// the child, so bytes that were granted or set aside for them would never be used.
pub(super) fn abandon_all(visit: &mut Visit) {
    let mut waiters = lock!(WAITERS);
    while let Some((&ticket, &Waiter { bytes, .. })) = waiters.by_ticket.first_key_value() {
        if let Some(Outcome::Granted(receipt)) = waiters.remove(visit, ticket) {
            bookings::refund(visit, receipt, bytes, receipt.tally());
        }
    }
    std::mem::forget(std::mem::take(&mut visit.to_wake));
}

fn key_of(level: Level<'_>) -> (MemoryKind, Serial) {
    (level.account.kind, level.node.serial)
}

impl Waiters {
    /// Grants a waiter's charge, or finds the account that has no room and puts the waiter in that
    /// account's line.
    ///
    /// The figures need not be exact here. An account looks too full only while a loan is open or a
    /// change is under way. Ending either one stirs the line, and the waiter then tries again.
    fn try_serve(&mut self, visit: &mut Visit, ticket: Ticket) {
        let Some(&Waiter { ref holder, bytes, tally, outcome: None, .. }) =
            self.by_ticket.get(&ticket)
        else {
            return;
        };
        let holder = holder.clone();
        let levels = holder.node.chain(holder.kind);
        if let Err(closed) = holder.node.check_open() {
            return self.decide(visit, ticket, Outcome::Failed(closed));
        }
        if let Some(level) =
            levels.clone().find(|level| bytes > level.account.limit.effective().bytes)
        {
            return self.decide(visit, ticket, Outcome::Hopeless(Arc::clone(level.node)));
        }
        // From the grant until the waiter has left the lines, its bytes count twice: as admitted
        // and as set aside. So they are in doubt meanwhile.
        levels.clone().for_each(|level| level.account.begin_doubt(bytes));
        // Where an older waiter is first in line, this waiter takes nothing if it is in that line
        // too, and otherwise leaves the set-aside bytes. Elsewhere it may take all the room.
        let left_for_waiters = |level: Level<'_>| match self.lines.get(&key_of(level)) {
            Some(line) if line.first() < Some(ticket) => {
                (!line.has(ticket)).then(|| level.account.kept_for_waiters())
            }
            _ => Some(0),
        };
        match visit.raise(levels.clone(), Amount::of(bytes, tally.count), left_for_waiters) {
            Ok(()) => {
                holder.book(bytes, tally);
                self.decide(visit, ticket, Outcome::Granted(Receipt::new(holder.id, tally)));
            }
            Err(full) => self.hold_back(visit, ticket, bytes, full),
        }
        levels.for_each(|level| level.account.end_doubt(bytes));
    }

    /// Puts a waiter in the line of `full`, and takes it out of the lines above `full`.
    fn hold_back(&mut self, visit: &mut Visit, ticket: Ticket, bytes: u64, full: Level<'_>) {
        let Level { node, account } = full;
        self.leave_lines(visit, ticket, node.chain(account.kind).skip(1), false);
        let line = self.lines.entry(key_of(full)).or_insert_with(|| WaitLine::new(node, account));
        if !line.has(ticket) {
            // Marking the account first stops new loans. Then recall the loans before joining the
            // line, so that their credit is not set aside: it was free to all before the waiter
            // came.
            account.set_awaited(true);
            recall(visit, full);
            line.join(account, ticket, bytes);
            visit.stir(full);
        }
        if let Some(waiter) = self.by_ticket.get_mut(&ticket) {
            let cached = account.cached.get();
            let (_, cached_before) =
                std::mem::replace(&mut waiter.held_up_at, (Arc::clone(node), cached));
            // The cache frees spans only when asked. Wake the waiter, whose next poll does the
            // asking.
            if cached > cached_before {
                visit.to_wake.extend(waiter.waker.take());
            }
        }
    }

    fn decide(&mut self, visit: &mut Visit, ticket: Ticket, outcome: Outcome) {
        let Some(waiter) = self.by_ticket.get_mut(&ticket) else { return };
        let (node, kind) = (Arc::clone(&waiter.holder.node), waiter.holder.kind);
        let was_served = matches!(outcome, Outcome::Granted(_));
        waiter.outcome = Some(outcome);
        visit.to_wake.extend(waiter.waker.take());
        self.leave_lines(visit, ticket, node.chain(kind), was_served);
    }

    fn remove(&mut self, visit: &mut Visit, ticket: Ticket) -> Option<Outcome> {
        let Waiter { holder, waker, outcome, .. } = self.by_ticket.remove(&ticket)?;
        // Dropping a waker runs user code, which a visit must not do. So the waker is woken with
        // the others after the visit.
        visit.to_wake.extend(waker);
        self.leave_lines(visit, ticket, holder.node.chain(holder.kind), false);
        for node in holder.node.lineage() {
            node.waits_below.subtract(1);
            self.by_budget.remove(&(node.serial, ticket));
        }
        outcome
    }

    fn leave_lines<'a>(
        &mut self,
        visit: &mut Visit,
        ticket: Ticket,
        levels: impl Iterator<Item = Level<'a>>,
        was_served: bool,
    ) {
        for level in levels {
            if let Some(line) = self.lines.get_mut(&key_of(level)).filter(|line| line.has(ticket)) {
                line.leave(level.account, ticket, was_served);
                if line.first().is_none() {
                    self.lines.remove(&key_of(level));
                }
                visit.stir(level);
            }
        }
    }
}
