//! Turns a denial that relief could not cure into a refusal.

use std::sync::Arc;

use super::open_ledger::ledger;
use super::ranking::largest_users;
use super::recent;
use super::shortage::{Denial, Shortage};
use crate::base::error::Error;
use crate::base::events;
use crate::base::refusal::Reason;
use crate::budget::credit::loans::recall;
use crate::budget::ledger::tree::Node;

/// Turns a denial of a request made in `requester` into its error. A shortage is counted as a
/// refusal. The error is also passed to [`events::refused`].
pub(crate) fn refuse(requester: &Arc<Node>, denial: Denial) -> Error {
    let error = denial.into_error(requester);
    events::refused(&error);
    error
}

/// Counts a refusal of a request made in `requester`, and builds its error, with the full budget's
/// path and largest holders. It emits no event.
pub(crate) fn refuse_quietly(requester: &Arc<Node>, reason: Reason, shortage: Shortage) -> Error {
    let (node, mut refusal) = (shortage.node, *shortage.figures);
    let mut ledger = ledger();
    requester.count_refusal(refusal.kind, reason);
    recall(&mut ledger, node.level(refusal.kind));
    refusal.budget = node.path();
    [refusal.top_budgets, refusal.top_sites] = largest_users(&node, refusal.kind);
    drop(ledger);
    recent::record(requester, reason, &refusal);
    // A handler may send the error's text to its client, who must not learn of other tenants.
    if requester.request().is_some_and(|request| request.depth > node.depth) {
        refusal.top_budgets.clear();
    }
    Error::refused(refusal)
}

impl Denial {
    /// Like [`refuse`], for a caller that emits the event itself.
    pub(crate) fn into_error(self, requester: &Arc<Node>) -> Error {
        match self {
            Self::Short(shortage) => refuse_quietly(requester, shortage.figures.reason(), shortage),
            Self::Final(error) => error,
        }
    }
}
