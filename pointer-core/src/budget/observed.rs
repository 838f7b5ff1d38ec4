//! Reading a budget's records from outside, as snapshots and metrics do.

use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use super::admission::open_ledger::ledger;
use super::admission::shortage::Balance;
use super::credit::loans::LendingStop;
use super::handle::Budget;
use super::ledger::receipt::Sample;
use super::ledger::tree::{Flag, Level, Node};
use super::usage::Usage;
use crate::base::refusal::{MemoryKind, Reason};

/// A budget that is only looked at. Unlike a [`Budget`] this is no handle, so it changes nothing
/// about the budget's credit or its tenants.
#[derive(Clone)]
#[allow(missing_debug_implementations)]
pub struct Observed(pub(crate) Arc<Node>);

/// The live charges of one call site in one budget.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct HolderFigures {
    pub kind: MemoryKind,
    pub site: Option<&'static Location<'static>>,
    pub sample: Option<Sample>,
    pub bytes: u64,
    pub count: u64,
    pub mean_age: Duration,
}

/// What a budget is to a service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Role {
    Tenant,
    Request,
    Shared,
}

#[allow(missing_docs)]
impl Observed {
    pub fn role(&self) -> Option<Role> {
        let roles = [
            (Flag::Tenant, Role::Tenant),
            (Flag::Request, Role::Request),
            (Flag::Shared, Role::Shared),
        ];
        roles
            .into_iter()
            .find(|&(flag, _)| self.0.depth > 0 && self.0.has(flag))
            .map(|(_, role)| role)
    }

    pub fn new(budget: &Budget) -> Self {
        Self(Arc::clone(budget.node()))
    }

    /// This budget and all below it. Each is followed by its own subtree.
    pub fn subtree(&self) -> Vec<Self> {
        self.0.subtree(|_| true).into_iter().map(Self).collect()
    }

    /// The root, and the budgets that are reached from it by `get_or_create` alone.
    pub fn tenants() -> Vec<Self> {
        Node::root().subtree(|node| node.has(Flag::Tenant)).into_iter().map(Self).collect()
    }

    /// The ids of this budget and of its ancestors, the root's last.
    pub fn ids(&self) -> impl Iterator<Item = u64> {
        self.0.lineage().map(|node| node.serial)
    }

    pub fn id(&self) -> u64 {
        self.0.serial
    }

    pub fn name(&self) -> &Arc<str> {
        &self.0.name
    }

    pub fn path(&self) -> String {
        self.0.path()
    }

    pub fn is_closed(&self) -> bool {
        self.0.has(Flag::Closed)
    }

    /// Whether it has no child, no pointer, no reservation and no open loan.
    pub fn is_unused(&self) -> bool {
        let _ledger = ledger();
        self.0.children.members().is_empty() && self.0.holders.members().is_empty()
    }

    /// The kinds of memory that were ever charged or limited here or below.
    pub fn kinds(&self) -> impl Iterator<Item = MemoryKind> {
        self.0.levels().map(|level| level.account.kind)
    }

    /// The bytes of one kind here and below, with unspent credit. This waits for no other thread.
    pub fn held_bytes(&self, kind: MemoryKind) -> u64 {
        self.0.find_level(kind).map_or(0, Level::held)
    }

    /// The bytes in each heap, here and below.
    pub fn heaps(&self) -> [u64; 2] {
        self.0.level(MemoryKind::Host).heaps()
    }

    /// The id that the samples of this budget's heap allocations name.
    pub fn heap_account(&self) -> u32 {
        self.0.heap_account_id()
    }

    /// The refusals here and below, for each of [`Reason::ALL`].
    pub fn refusals(&self, kind: MemoryKind) -> [u64; Reason::ALL.len()] {
        self.0.level(kind).account.refusals()
    }

    pub fn usage(&self, kind: MemoryKind) -> Usage {
        Usage::read(&mut ledger(), self.0.level(kind))
    }

    /// The figures of one kind, for a caller that has summed up the charges and the heaps itself.
    pub fn usage_with(&self, kind: MemoryKind, bytes: u64, count: u64, heaps: [u64; 2]) -> Usage {
        Usage::from_sums(self.0.level(kind), bytes, count, heaps)
    }

    /// Runs `read` while no loan is open here or below, so that [`holders`](Self::holders) misses
    /// no charge. Other threads go on charging meanwhile, through the ledger.
    ///
    /// `read` runs inside the ledger. It may only compute, and call the methods of this type other
    /// than `usage`, `is_unused` and this one.
    pub fn without_loans<R>(&self, read: impl FnOnce() -> R) -> R {
        let mut ledger = ledger();
        let _stops: Vec<_> = self.0.levels().map(LendingStop::new).collect();
        self.0.levels().for_each(|level| _ = Balance::exact(&mut ledger, level));
        read()
    }

    pub fn holders(&self) -> impl Iterator<Item = HolderFigures> + use<> {
        self.0.holders.members().into_iter().filter_map(|holder| {
            let ((bytes, count), origin) = (holder.booked(), holder.origin.clone());
            let (kind, mean_age) = (holder.kind, holder.mean_age());
            let (site, sample) = (origin.site, origin.sample);
            (count > 0).then_some(HolderFigures { kind, site, sample, bytes, count, mean_age })
        })
    }
}
