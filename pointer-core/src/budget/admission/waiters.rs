//! Callers that wait for room, served oldest first.
//!
//! A waiter joins the queue of each account that it has found full. While an account has a queue,
//! nothing below it gets credit, so every refund passes through the ledger, is set aside there, and
//! *stirs* the queue: its first waiter tries again.
//!
//! Tickets order all queues alike, so the oldest waiter leads every queue that it is in. A waiter
//! that a lower budget holds back leaves the queues above, where it would only block others.
//!
//! One mutex guards all queues. Only budgets that have waiters ever take it, and its holder waits
//! for no other thread.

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
    blocked_at: (Arc<Node>, u64),
    waker: Option<Waker>,
    outcome: Option<Outcome>,
}

struct Waiters {
    by_ticket: BTreeMap<Ticket, Waiter>,
    /// Each wait, under its budget and under each budget above that.
    by_budget: BTreeSet<(Serial, Ticket)>,
    /// None of these is empty.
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
    let (holder, blocked_at) = (HolderRef::find(node, kind, origin)?, (Arc::clone(node), 0));
    let mut waiters = lock!(WAITERS);
    waiters.last_ticket += 1;
    let ticket = waiters.last_ticket;
    for node in node.lineage() {
        node.waits_below.add(1);
        waiters.by_budget.insert((node.serial, ticket));
    }
    waiters
        .by_ticket
        .insert(ticket, Waiter { holder, bytes, tally, blocked_at, waker: None, outcome: None });
    waiters.try_serve(visit, ticket);
    Ok(ticket)
}

/// Ends the wait if it has an outcome. Otherwise `waker` is woken when it does, and the waker
/// before it is left in its place, to be dropped after the visit.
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
pub(crate) fn blocker_of(_: &mut Visit, ticket: Ticket) -> Option<Arc<Node>> {
    let waiters = lock!(WAITERS);
    let waiter = waiters.by_ticket.get(&ticket).filter(|waiter| waiter.outcome.is_none())?;
    Some(Arc::clone(&waiter.blocked_at.0))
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

/// Stirs every queue for host memory, and says whether there is one.
pub(crate) fn stir_host_lines(visit: &mut Visit) -> bool {
    let host = MemoryKind::Host;
    let waiters = lock!(WAITERS);
    let lines = waiters.lines.range((host, 0)..=(host, Serial::MAX));
    lines.map(|(_, line)| visit.stir(line.node.level(host))).count() > 0
}

/// Grants what the changes of a visit have made room for.
#[inline]
pub(super) fn serve_stirred(visit: &mut Visit) {
    while let Some((node, kind)) = visit.stirred.pop() {
        let mut waiters = lock!(WAITERS);
        if let Some(ticket) = waiters.lines.get(&(kind, node.serial)).and_then(WaitLine::first) {
            waiters.try_serve(visit, ticket);
        }
    }
}

/// After a fork, nobody is left to take what would be set aside for the parent's waiters.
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
    /// Grants a waiter's charge, or finds the account that is in its way and queues it there.
    ///
    /// The figures need not be exact for this. Whatever makes the account look too full ends with a
    /// change of the account, which stirs the queue again.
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
        // From the grant until the waiter has left the queues, its bytes also count as set aside.
        levels.clone().for_each(|level| level.account.begin_doubt(bytes));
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

    fn hold_back(&mut self, visit: &mut Visit, ticket: Ticket, bytes: u64, full: Level<'_>) {
        let Level { node, account } = full;
        self.leave_lines(visit, ticket, node.chain(account.kind).skip(1), false);
        let line = self.lines.entry(key_of(full)).or_insert_with(|| WaitLine::new(node, account));
        if !line.has(ticket) {
            // Credit was free before the waiter came, so it is recalled before anything is set aside.
            account.waiters.add(1);
            recall(visit, full);
            line.join(account, ticket, bytes);
            visit.stir(full);
        }
        if let Some(waiter) = self.by_ticket.get_mut(&ticket) {
            let cached = account.cached.get();
            let (_, cached_before) =
                std::mem::replace(&mut waiter.blocked_at, (Arc::clone(node), cached));
            // Nobody will free cached bytes unless the waiter asks for it.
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
        // Dropping a waker runs user code too, so the waker leaves with those to be woken.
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
