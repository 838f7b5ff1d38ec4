//! The waiters of one account, oldest first. Their number and the bytes that they want are copied
//! into the account, where other threads read them without a lock.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::budget::ledger::account::Account;
use crate::budget::ledger::tree::Node;

/// Lower for a wait that began earlier.
pub(crate) type Ticket = u64;

pub(super) struct WaitLine {
    pub(super) node: Arc<Node>,
    bytes_by_ticket: BTreeMap<Ticket, u64>,
    wanted: u128,
}

impl WaitLine {
    pub(super) fn new(node: &Arc<Node>, account: &Account) -> Self {
        // A refund that raced with the end of the account's previous line may have set bytes aside
        // for nobody.
        account.set_aside.set(0);
        Self { node: Arc::clone(node), bytes_by_ticket: BTreeMap::new(), wanted: 0 }
    }

    pub(super) fn first(&self) -> Option<Ticket> {
        self.bytes_by_ticket.keys().next().copied()
    }

    pub(super) fn has(&self, ticket: Ticket) -> bool {
        self.bytes_by_ticket.contains_key(&ticket)
    }

    pub(super) fn join(&mut self, account: &Account, ticket: Ticket, bytes: u64) {
        self.bytes_by_ticket.insert(ticket, bytes);
        self.wanted += u128::from(bytes);
        self.publish(account);
    }

    /// Removes a waiter. If it was served, its bytes are taken off the set-aside bytes. In any
    /// case, no more stays set aside than the remaining waiters want.
    pub(super) fn leave(&mut self, account: &Account, ticket: Ticket, was_served: bool) {
        let bytes = self.bytes_by_ticket.remove(&ticket).unwrap_or(0);
        self.wanted -= u128::from(bytes);
        let (used_up, wanted) = (if was_served { bytes } else { 0 }, self.publish(account));
        account.set_aside.update(|set_aside| Some(set_aside.saturating_sub(used_up).min(wanted)));
    }

    /// Copies the line's figures into `account`, and returns the bytes that the waiters want.
    fn publish(&self, account: &Account) -> u64 {
        let wanted = u64::try_from(self.wanted).unwrap_or(u64::MAX);
        account.set_awaited(!self.bytes_by_ticket.is_empty());
        account.wanted.set(wanted);
        // The count comes last. A caller that sees a waiter in `Usage` can then rely on its own
        // frees being set aside for that waiter.
        account.waiters.set(self.bytes_by_ticket.len() as u64);
        wanted
    }
}
