//! The latest refusals, which a report shows.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::SystemTime;

use crate::base::fork::Global;
use crate::base::refusal::{Reason, Refusal};
use crate::budget::ledger::tree::Node;
use crate::budget::meter::uncharged;

const KEPT: usize = 32;

/// The refusals of one budget path for one reason. They share an entry, because otherwise one
/// client that keeps trying would push all other refusals out of the list.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Refused {
    pub requester: String,
    pub reason: Reason,
    pub count: u64,
    pub last_at: SystemTime,
    pub last: Refusal,
}

static NEWEST_FIRST: Global<VecDeque<Refused>> = Global::new(VecDeque::new(), |_| {});

/// Adds a refusal to the list. A refusal must not wait for another thread, so it is left out if the
/// list is locked.
pub(super) fn record(requester: &Arc<Node>, reason: Reason, refusal: &Refusal) {
    let Some(mut entries) = NEWEST_FIRST.try_lock().filter(|_| !cfg!(loom)) else { return };
    uncharged(|| {
        let requester = requester.path();
        let same = entries.iter().position(|it| it.reason == reason && it.requester == requester);
        let count = same.and_then(|at| entries.remove(at)).map_or(0, |it| it.count) + 1;
        entries.truncate(KEPT - 1);
        let (last_at, last) = (SystemTime::now(), refusal.clone());
        entries.push_front(Refused { requester, reason, count, last_at, last });
    });
}

/// The latest refusals, newest first.
pub fn recent_refusals() -> Vec<Refused> {
    NEWEST_FIRST.lock().iter().cloned().collect()
}
