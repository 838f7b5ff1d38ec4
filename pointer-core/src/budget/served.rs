//! What a service's layer and its tasks do with a budget, beyond the public API.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::Waker;

use super::admission::handle::BudgetRef;
use super::admission::open_ledger::ledger;
use super::admission::physical::gauge::Gauge;
use super::admission::physical::limit::max_physical_bytes;
use super::admission::physical::room::Need;
use super::admission::refusal::refuse_quietly;
use super::admission::running::running_below;
use super::admission::shortage::Balance;
use super::handle::Budget;
use super::ledger::routes::Route;
use super::ledger::tree::{Flag, Node};
use crate::base::error::Error;
use crate::base::events;
use crate::base::refusal::{MemoryKind, Reason};
use crate::base::sync::unpoisoned;
use crate::os::clock::coarse_millis;

/// A new budget for one request, whose check fails only if it is among the largest.
pub fn new_request(parent: &Budget, route: &'static Route) -> Budget {
    let _ledger = ledger();
    Budget(BudgetRef::new(parent.node().add_request(route, coarse_millis())))
}

/// The host bytes of a budget, and the most that it has had. This waits for no other thread.
pub fn held_and_peak(budget: &Budget) -> [u64; 2] {
    figures(budget.node())
}

fn figures(node: &Arc<Node>) -> [u64; 2] {
    let level = node.level(MemoryKind::Host);
    [level.held(), level.account.peak.get()]
}

/// What a budget holds beyond its running requests.
pub fn kept_bytes(budget: &Budget) -> u64 {
    let running: u64 = running_below(budget.node()).iter().map(|(bytes, _)| bytes).sum();
    budget.node().bytes_in_ram().saturating_sub(running)
}

/// A limit that is passed.
#[derive(Clone, Copy, Debug)]
pub struct Overdraft {
    /// The limit's bytes.
    pub limit: u64,
    /// Whether the limit is that of a budget further up, which others pass as well.
    pub is_shared: bool,
}

/// The nearest limit that `tenant` is over. For an offender, that can be the physical limit.
pub fn overdraft(tenant: &Budget) -> Option<Overdraft> {
    tenant.node().lineage().find_map(|node| {
        let limit = match node.is_overdrawn() {
            true => node.level(MemoryKind::Host).account.limit.effective().bytes,
            false => node.has(Flag::Blamed).then(max_physical_bytes)??,
        };
        Some(Overdraft { limit, is_shared: node.depth < tenant.node().depth })
    })
}

/// Counts a request as turned away for lack of room for `bytes`: under `gauge` if there is one, and
/// otherwise under the limit of `tenant`.
pub fn shed(request: &Budget, tenant: &Budget, bytes: u64, gauge: Option<Gauge>) -> Error {
    let level = tenant.node().level(MemoryKind::Host);
    let shortage = match gauge {
        Some(gauge) => Need::new(gauge.limit, MemoryKind::Host, bytes).shortage(gauge),
        None => Balance::exact(&mut ledger(), level).into_shortage(level, bytes),
    };
    let error = refuse_quietly(request.node(), Reason::Shed, shortage);
    events::refused(&error);
    error
}

/// A request that is looked at without being kept.
#[allow(missing_debug_implementations)]
pub struct Followed(Weak<Node>);

impl Followed {
    /// Follows `request`.
    pub fn new(request: &Budget) -> Self {
        Self(Arc::downgrade(request.node()))
    }

    /// As [`held_and_peak`], while the request is running.
    pub fn held_and_peak(&self) -> Option<[u64; 2]> {
        self.0.upgrade().filter(|node| node.handles.get() > 0).map(|node| figures(&node))
    }
}

/// Has a waiting task woken when the check of its budget may have come to fail.
#[derive(Debug)]
pub struct Sleeper {
    budget: Budget,
    /// 0 until the task first waits.
    number: u64,
}

impl Sleeper {
    /// For a task in `budget`.
    pub fn new(budget: &Budget) -> Self {
        Self { budget: budget.clone(), number: 0 }
    }

    /// The task's budget.
    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    /// Call it before the last check that precedes each wait. The waker is used once.
    pub fn wait(&mut self, waker: &Waker) {
        static LAST_NUMBER: AtomicU64 = AtomicU64::new(0);
        let Some(node) = self.budget.0.node_unless_root() else { return };
        if self.number == 0 {
            self.number = LAST_NUMBER.fetch_add(1, Relaxed) + 1;
        }
        // To clone or drop a waker is user code, which must not run under the lock.
        let waker = waker.clone();
        let old = unpoisoned(node.sleepers.lock()).insert(self.number, waker);
        drop(old);
    }
}

impl Drop for Sleeper {
    fn drop(&mut self) {
        if self.number != 0 {
            let waker = unpoisoned(self.budget.node().sleepers.lock()).remove(&self.number);
            drop(waker);
        }
    }
}
