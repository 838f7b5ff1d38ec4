//! What an operator sees of a service's budgets, and does to them.

use std::cmp::Reverse;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::admission::open_ledger::ledger;
use super::admission::reclaimers::call_each;
use super::admission::running::{running_below, wake_all_below};
use super::admission::{bookings, waiters};
use super::handle::Budget;
use super::ledger::routes::Route;
use super::ledger::tree::{Flag, Node};
use super::meter::batches;
use crate::base::refusal::{Limit, LimitSource, MemoryKind};
use crate::os::clock::coarse_millis;

/// A request that is running.
#[allow(missing_debug_implementations, missing_docs)]
pub struct InFlight {
    pub id: u64,
    pub route: &'static Route,
    pub tenant: Option<Arc<str>>,
    pub bytes: u64,
    pub peak_bytes: u64,
    pub age: Duration,
}

/// The `most` largest requests that are running, largest first.
pub fn largest_requests(most: usize) -> Vec<InFlight> {
    let mut requests = running_below(Node::root());
    requests.sort_unstable_by_key(|(bytes, request)| (Reverse(*bytes), request.serial));
    let describe = |(bytes, node): (u64, Arc<Node>)| {
        let (route, started_at) = node.started?;
        Some(InFlight {
            id: node.serial,
            route,
            tenant: node.tenant_name(),
            bytes,
            peak_bytes: node.level(MemoryKind::Host).account.peak.get().max(bytes),
            age: Duration::from_millis(coarse_millis().saturating_sub(started_at)),
        })
    };
    requests.into_iter().take(most).filter_map(describe).collect()
}

/// The paths and the bytes of the `most` largest tenants, largest first.
pub fn largest_tenants(most: usize) -> Vec<(String, u64)> {
    let mut tenants = Node::root().subtree(|node| !node.has(Flag::Request));
    tenants.retain(|node| node.has(Flag::Tenant) && node.depth > 0);
    tenants.sort_by_cached_key(|node| Reverse(node.bytes_in_ram()));
    tenants.iter().take(most).map(|node| (node.path(), node.bytes_in_ram())).collect()
}

/// The host bytes that are charged to the root itself, to [`Budget::shared`], or to a request of no tenant.
pub fn unowned_bytes() -> u64 {
    let _ledger = ledger();
    batches::recall();
    let held = |node: &Arc<Node>| node.level(MemoryKind::Host).held();
    let children = Node::root().children.members();
    let owned = children
        .iter()
        .filter(|child| !child.has(Flag::Shared) && !child.has(Flag::Request))
        .map(held);
    held(Node::root()).saturating_sub(owned.fold(0, u64::saturating_add))
}

/// Closes the budget of a running request, wakes its tasks, and gives its path.
pub fn stop_request(id: u64) -> Option<String> {
    let (_, request) = running_below(Node::root()).into_iter().find(|(_, it)| it.serial == id)?;
    let mut ledger = ledger();
    bookings::close(&mut ledger, &request);
    waiters::fail_all_below(&mut ledger, &request);
    drop(ledger);
    wake_all_below(&request);
    Some(request.path())
}

/// Asks each reclaimer for all that it can free: those of the tenants with this name, or all. Gives
/// their number, and the bytes that they freed.
pub fn run_reclaimers(tenant: Option<&str>) -> (usize, u64) {
    let is_named = |node: &Arc<Node>| node.has(Flag::Tenant) && Some(&*node.name) == tenant;
    call_each(|node| tenant.is_none() || node.lineage().any(is_named))
}

/// A host limit, and where it came from.
pub type SourcedLimit = Option<(u64, LimitSource)>;

/// The host limit of a tenant. Unlike [`Budget::set_limit`], this keeps no tenant alive.
#[derive(Clone)]
#[allow(missing_debug_implementations)]
pub struct TenantLimit(Weak<Node>);

impl TenantLimit {
    /// That of `tenant`.
    pub fn of(tenant: &Budget) -> Self {
        Self(Arc::downgrade(tenant.node()))
    }

    /// Whether the tenant has ended.
    pub fn is_gone(&self) -> bool {
        self.0.strong_count() == 0
    }

    /// The limit as it is.
    pub fn get(&self) -> SourcedLimit {
        let limit = self.0.upgrade()?.level(MemoryKind::Host).account.limit.get()?;
        Some((limit.bytes, limit.source))
    }

    /// Changes the limit. The result wakes the callers that it gave room to, when it is dropped.
    pub fn set(&self, limit: SourcedLimit) -> impl Sized + use<> {
        let (mut ledger, limit) = (ledger(), limit.map(|(bytes, source)| Limit { bytes, source }));
        self.0
            .upgrade()
            .iter()
            .for_each(|node| bookings::set_limit(&mut ledger, node, MemoryKind::Host, limit));
        ledger.end()
    }
}
