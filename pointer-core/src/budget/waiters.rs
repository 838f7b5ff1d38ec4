//! Callers that wait for room, served oldest first.
//!
//! A waiter joins the queue of each account that it has found full. While an account has a queue,
//! nothing below it gets credit, so every refund passes through the ledger and is set aside there.
//! Tickets order all queues alike: the oldest waiter leads every queue it is in, so none deadlock.

use std::collections::BTreeMap;
use std::task::{Poll, Waker};

use super::ledger::{Denial, Ledger};
use super::request::{AccountId, NodeId, Receipt, Request};
use super::stacks::Sample;
use super::tree::Origin;
use crate::base::error::{Error, ErrorKind, Result};

pub(super) type Ticket = u64;

#[derive(Default)]
pub(super) struct Queue {
    bytes_by_ticket: BTreeMap<Ticket, u64>,
    wanted: u128,
    /// Freed bytes that only the first waiter may take.
    pub(super) set_aside: u64,
}

impl Queue {
    pub(super) fn is_empty(&self) -> bool {
        self.bytes_by_ticket.is_empty()
    }

    pub(super) fn len(&self) -> usize {
        self.bytes_by_ticket.len()
    }

    /// Sets aside as much of `freed` as is waited for.
    pub(super) fn offer(&mut self, freed: u64) {
        let offered = self.set_aside.saturating_add(freed);
        self.set_aside = u64::try_from(self.wanted).map_or(offered, |wanted| offered.min(wanted));
    }

    fn first(&self) -> Option<Ticket> {
        self.bytes_by_ticket.keys().next().copied()
    }

    fn join(&mut self, ticket: Ticket, bytes: u64) {
        if self.bytes_by_ticket.insert(ticket, bytes).is_none() {
            self.wanted += u128::from(bytes);
        }
    }

    fn leave(&mut self, ticket: Ticket, was_served: bool) {
        if let Some(bytes) = self.bytes_by_ticket.remove(&ticket) {
            self.wanted -= u128::from(bytes);
            self.set_aside = self.set_aside.saturating_sub(if was_served { bytes } else { 0 });
            self.offer(0);
        }
    }
}

struct Waiter {
    request: Request,
    sample: Option<Sample>,
    account: AccountId,
    /// The account that was last found full.
    blocked_at: AccountId,
    waker: Option<Waker>,
    outcome: Option<Result<Receipt>>,
}

pub(super) struct Waiters {
    by_ticket: BTreeMap<Ticket, Waiter>,
    last_ticket: Ticket,
    /// Accounts whose first waiter may now fit.
    stirred: Vec<AccountId>,
    to_wake: Vec<Waker>,
}

impl Waiters {
    pub(super) const fn new() -> Self {
        Self {
            by_ticket: BTreeMap::new(),
            last_ticket: 0,
            stirred: Vec::new(),
            to_wake: Vec::new(),
        }
    }

    pub(super) fn stir(&mut self, account: AccountId, queue: &Queue) {
        if !queue.is_empty() {
            self.stirred.push(account);
        }
    }
}

impl Ledger {
    /// Starts a wait. The caller keeps the budget alive until it has ended it.
    pub(super) fn start_wait(&mut self, request: Request, sample: Option<Sample>) -> Ticket {
        self.waiters.last_ticket += 1;
        let ticket = self.waiters.last_ticket;
        let account = self.tree.account(request.budget, request.kind);
        let waiter =
            Waiter { request, sample, account, blocked_at: account, waker: None, outcome: None };
        self.waiters.by_ticket.insert(ticket, waiter);
        self.try_serve(ticket);
        ticket
    }

    /// Ends the wait if it has an outcome. Otherwise `waker` is woken when it does.
    pub(super) fn poll_wait(
        &mut self,
        ticket: Ticket,
        waker: &mut Option<Waker>,
    ) -> Poll<Result<Receipt>> {
        match self.waiters.by_ticket.get_mut(&ticket) {
            Some(waiter) if waiter.outcome.is_none() => {
                // The old waker goes back to the caller, to be dropped outside the lock.
                std::mem::swap(&mut waiter.waker, waker);
                Poll::Pending
            }
            _ => Poll::Ready(self.take_outcome(ticket)),
        }
    }

    /// Fails while a waiter is kept waiting by an account that has cached bytes.
    pub(super) fn check_not_behind_cache(&self, ticket: Ticket) -> Result<(), Denial> {
        match self.waiters.by_ticket.get(&ticket) {
            Some(&Waiter { request, blocked_at, outcome: None, .. })
                if self.tree.accounts[blocked_at].cached > 0 =>
            {
                let mut shortage = self.shortage(blocked_at, request.bytes);
                // What is set aside is for the waiters, so it need not be freed again.
                shortage.figures.set_aside = 0;
                Err(Denial::Short(shortage))
            }
            _ => Ok(()),
        }
    }

    /// Ends the wait: with its outcome if it has one, else as timed out.
    pub(super) fn time_out_wait(&mut self, ticket: Ticket) -> Result<Receipt> {
        if let Some(Waiter { request, blocked_at, outcome: None, .. }) =
            self.waiters.by_ticket.get(&ticket)
        {
            let (budget, shortage) = (request.budget, self.shortage(*blocked_at, request.bytes));
            let error = self.refuse(budget, Denial::Short(shortage)).with_kind(ErrorKind::TimedOut);
            self.decide(ticket, Err(error.context("the wait timed out")));
        }
        self.take_outcome(ticket)
    }

    fn take_outcome(&mut self, ticket: Ticket) -> Result<Receipt> {
        let abandoned = || Error::new(ErrorKind::Unsupported, "a wait cannot go on across a fork");
        self.end_wait(ticket).ok_or_else(abandoned)?
    }

    /// Forgets the wait, and returns its outcome if it had one.
    pub(super) fn end_wait(&mut self, ticket: Ticket) -> Option<Result<Receipt>> {
        self.leave_queues(ticket, false);
        self.waiters.by_ticket.remove(&ticket)?.outcome
    }

    /// Fails the waits in a budget that has just been closed.
    pub(super) fn fail_waits_below(&mut self, node: NodeId) {
        let is_below =
            |waiter: &Waiter| self.tree.lineage(waiter.request.budget).any(|id| id == node);
        let waiters = self.waiters.by_ticket.iter();
        let doomed: Vec<Ticket> = waiters.filter(|(_, w)| is_below(w)).map(|(&t, _)| t).collect();
        for ticket in doomed {
            self.try_serve(ticket);
        }
    }

    /// After a fork, nobody is left to take what would be set aside for the parent's waiters.
    pub(super) fn abandon_waiters(&mut self) {
        while let Some((&ticket, waiter)) = self.waiters.by_ticket.first_key_value() {
            let bytes = waiter.request.bytes;
            if let Some(Ok(receipt)) = self.end_wait(ticket) {
                self.refund(receipt.holder(), bytes, receipt.tally());
            }
        }
        self.waiters.stirred.clear();
        std::mem::forget(std::mem::take(&mut self.waiters.to_wake));
    }

    /// Grants what can now be granted, and returns the wakers to wake.
    #[inline]
    pub(super) fn serve_waiters(&mut self) -> Vec<Waker> {
        while let Some(account) = self.waiters.stirred.pop() {
            if let Some(ticket) = self.tree.accounts[account].queue.first() {
                self.try_serve(ticket);
            }
        }
        std::mem::take(&mut self.waiters.to_wake)
    }

    fn try_serve(&mut self, ticket: Ticket) {
        let Some(&Waiter { request, account, outcome: None, .. }) =
            self.waiters.by_ticket.get(&ticket)
        else {
            return;
        };
        if let Err(closed) = self.tree.check_open(request.budget) {
            return self.decide(ticket, Err(closed));
        }
        let mut next = Some(account);
        while let Some(id) = next {
            if !self.admits(id, ticket, request.bytes) {
                self.gather(id);
                if !self.admits(id, ticket, request.bytes) {
                    return self.block(ticket, request, id);
                }
            }
            next = self.tree.accounts[id].parent;
        }
        let sample = self.waiters.by_ticket[&ticket].sample.clone();
        let holder = self.tree.holder(account, Origin { site: request.site, sample });
        let granted =
            holder.inspect(|&holder| self.book(holder, None, request.bytes, request.tally));
        self.decide(ticket, granted.map(|holder| Receipt::new(holder, request.tally)));
    }

    fn admits(&self, id: AccountId, ticket: Ticket, bytes: u64) -> bool {
        let account = &self.tree.accounts[id];
        let queue = &account.queue;
        if queue.first().is_none_or(|first| ticket <= first) {
            bytes <= account.headroom()
        } else {
            !queue.bytes_by_ticket.contains_key(&ticket)
                && bytes <= account.headroom().saturating_sub(queue.set_aside)
        }
    }

    fn block(&mut self, ticket: Ticket, request: Request, id: AccountId) {
        let too_small =
            |&id: &AccountId| request.bytes > self.tree.accounts[id].effective_limit().bytes;
        let hopeless = self.tree.chain(id).find(too_small);
        if let Some(id) = hopeless {
            self.gather(id);
            let error =
                self.refuse(request.budget, Denial::Short(self.shortage(id, request.bytes)));
            return self.decide(ticket, Err(error));
        }
        self.tree.accounts[id].queue.join(ticket, request.bytes);
        if let Some(waiter) = self.waiters.by_ticket.get_mut(&ticket) {
            // Nobody will free cached bytes unless the waiter asks for it.
            if std::mem::replace(&mut waiter.blocked_at, id) != id
                && self.tree.accounts[id].cached > 0
            {
                self.waiters.to_wake.extend(waiter.waker.take());
            }
        }
    }

    fn decide(&mut self, ticket: Ticket, outcome: Result<Receipt>) {
        self.leave_queues(ticket, outcome.is_ok());
        self.waiters.by_ticket.entry(ticket).and_modify(|waiter| waiter.outcome = Some(outcome));
    }

    fn leave_queues(&mut self, ticket: Ticket, was_served: bool) {
        let Some(waiter) = self.waiters.by_ticket.get_mut(&ticket) else { return };
        let account = waiter.account;
        self.waiters.to_wake.extend(waiter.waker.take());
        self.tree.edit_chain(account, None, |id, account| {
            account.queue.leave(ticket, was_served);
            self.waiters.stir(id, &account.queue);
        });
    }
}
