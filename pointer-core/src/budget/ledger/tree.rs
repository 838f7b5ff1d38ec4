//! The records of the tree of budgets.
//!
//! A record keeps those above it alive, and none below it. So a budget's node goes with its last
//! handle, its last child and its last charge, and nobody has to remove it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use once_cell::race::OnceBox;

use super::account::{Account, Totals};
use super::owners::{Owner, OwnerId, ROOT_OWNER};
use super::path::label;
use super::receipt::{HolderId, Origin};
use super::settings::settings;
use super::weak_map::WeakMap;
use crate::base::counter::Counter;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::list::Roster;
use crate::base::refusal::{MemoryKind, Pressure, Reason, TopHolder};
use crate::base::sync::{Mutex, process_wide};

pub(crate) const MAX_DEPTH: usize = 16;
pub(crate) const ROOT_NAME: &str = "process";

/// A number that only one budget of the process ever has.
pub(crate) type Serial = u64;
pub(crate) const ROOT_SERIAL: Serial = 0;

/// A budget.
pub(crate) struct Node {
    pub(crate) serial: Serial,
    pub(crate) name: Arc<str>,
    /// The name as it stands in paths.
    pub(crate) label: Arc<str>,
    pub(crate) parent: Option<Arc<Node>>,
    pub(crate) depth: usize,
    pub(crate) handles: Counter,
    flags: Counter,
    host: Account,
    other_accounts: OnceLock<Box<AccountLink>>,
    owner: Option<Owner>,
    /// The value of [`Node::alarms`] when a check last passed here.
    pub(crate) checked_at: Counter,
    /// What the budget held when the process last looked for somebody to blame.
    pub(crate) bytes_at_survey: Counter,
    /// How many callers wait for room for a charge here or below.
    pub(crate) waits_below: Counter,

    // Readers use the rosters, and never take the locks of the indexes below them.
    pub(crate) children: Roster<Node>,
    pub(crate) holders: Roster<Holder>,
    /// The reclaimers of this budget and of all below it.
    pub(crate) reclaimers: Roster<Registration>,
    pub(super) holder_index: Mutex<WeakMap<(MemoryKind, Origin), Holder>>,
    pub(super) tenants: Mutex<TenantIndex>,
    pub(crate) last_ranking: std::sync::Mutex<Option<Box<Ranking>>>,
}

struct AccountLink {
    account: Account,
    next: OnceLock<Box<AccountLink>>,
}

#[derive(Clone, Copy)]
pub(crate) enum Flag {
    Closed = 1,
    /// `get_or_create` finds the budget by its name.
    Tenant = 2,
    CountsOverhead = 4,
    /// Host memory was charged or limited here or below.
    UsesHost = 8,
    /// The parent keeps this tenant, because the program gave the tenant a limit.
    Kept = 16,
    /// The budget held the most when the process ran short of physical memory.
    Blamed = 32,
    /// The governor finds the process still short, so a fallible `malloc` refuses here too.
    Stopped = 64,
}

/// The children that `get_or_create` made.
#[derive(Default)]
pub(super) struct TenantIndex {
    pub(super) by_name: WeakMap<Arc<str>, Node>,
    /// Those with a limit, which must not vanish while they idle.
    pub(super) kept: BTreeMap<Serial, Arc<Node>>,
}

/// One call site in one account, or all that is charged to the account without a site.
pub(crate) struct Holder {
    pub(crate) id: HolderId,
    pub(crate) node: Arc<Node>,
    pub(crate) kind: MemoryKind,
    pub(crate) origin: Origin,
    /// Counts the charges and the `HolderRef`s. The holder's id is given back when it reaches 0.
    pub(super) users: Counter,
    /// The bytes, the count and the sum of the births, without what threads keep with their credit.
    pub(super) figures: [Counter; 3],
    /// The changes of those since a running snapshot's instant.
    pub(super) late_figures: [Counter; 3],
    pub(super) has_late_figures: Counter,
}

pub(crate) struct Registration {
    /// Lower for older ones.
    pub(crate) number: u64,
    pub(crate) node: Arc<Node>,
    pub(crate) reclaim: Box<dyn Fn(&Pressure) -> u64 + Send + Sync>,
}

// A reclaimer's panic is caught, and the ledger keeps nothing that the reclaimer could break.
impl std::panic::RefUnwindSafe for Registration {}

/// The largest holders below a budget that has too many to rank for each refusal.
pub(crate) struct Ranking {
    pub(crate) kind: MemoryKind,
    pub(crate) made_at_millis: u64,
    pub(crate) children: Vec<Weak<Node>>,
    pub(crate) sites: Vec<TopHolder>,
}

process_wide! {
    static ROOT: OnceBox<Arc<Node>> = OnceBox::new();
    static ALARMS: Counter = Counter::new(1);
    static HEAP_THRESHOLD: Counter = Counter::new(0);
}

impl Node {
    pub(crate) fn root() -> &'static Arc<Self> {
        ROOT.get_or_init(|| {
            let root = Self::new(ROOT_SERIAL, ROOT_NAME.into(), None, Some(Owner::root()));
            root.host.set_limit(settings().max_bytes.limit(settings().usable));
            root.flags.set(Flag::Tenant as u64 | Flag::UsesHost as u64);
            root.handles.set(1);
            Box::new(Arc::new(root))
        })
    }

    /// The root, for the allocator, which must not be the one to make it.
    pub(crate) fn root_if_made() -> Option<&'static Arc<Self>> {
        ROOT.get()
    }

    fn new(
        serial: Serial,
        name: Arc<str>,
        parent: Option<Arc<Self>>,
        owner: Option<Owner>,
    ) -> Self {
        Self {
            serial,
            label: label(&name),
            name,
            depth: parent.as_ref().map_or(0, |parent| parent.depth + 1),
            parent,
            handles: Counter::default(),
            flags: Counter::default(),
            host: Account::new(MemoryKind::Host),
            other_accounts: OnceLock::new(),
            owner,
            checked_at: Counter::default(),
            bytes_at_survey: Counter::default(),
            waits_below: Counter::default(),
            children: Roster::new(),
            holders: Roster::new(),
            reclaimers: Roster::new(),
            holder_index: Mutex::default(),
            tenants: Mutex::default(),
            last_ranking: std::sync::Mutex::new(None),
        }
    }

    /// A new node below this one. One that is too deep is made, but can never be charged.
    pub(crate) fn add_child(self: &Arc<Self>, name: Arc<str>) -> Arc<Self> {
        static LAST_SERIAL: AtomicU64 = AtomicU64::new(ROOT_SERIAL);
        // Below the deepest level everything is a sibling, so that no walk grows longer.
        let parent = self.parent.as_ref().filter(|_| self.depth > MAX_DEPTH).unwrap_or(self);
        let (serial, owner) =
            (LAST_SERIAL.fetch_add(1, Relaxed) + 1, Owner::below(parent.owner_id()));
        let child = Arc::new(Self::new(serial, name, Some(Arc::clone(parent)), owner));
        parent.children.add(&child);
        child
    }

    /// This node and its ancestors, the root last.
    #[inline]
    pub(crate) fn lineage(self: &Arc<Self>) -> impl Iterator<Item = &Arc<Self>> + Clone {
        std::iter::successors(Some(self), |node| node.parent.as_ref())
    }

    pub(crate) fn is_at_or_below(self: &Arc<Self>, ancestor: &Arc<Self>) -> bool {
        self.lineage().any(|node| Arc::ptr_eq(node, ancestor))
    }

    /// This node and those below it that `is_wanted` leads to. Each is followed by its own
    /// subtree, and siblings come oldest first.
    pub(crate) fn subtree(self: &Arc<Self>, is_wanted: impl Fn(&Self) -> bool) -> Vec<Arc<Self>> {
        let (mut found, mut unvisited) = (Vec::new(), vec![Arc::clone(self)]);
        while let Some(node) = unvisited.pop() {
            let mut children = node.children.members();
            children.retain(|child| is_wanted(child));
            children.sort_unstable_by_key(|child| std::cmp::Reverse(child.serial));
            unvisited.append(&mut children);
            found.push(node);
        }
        found
    }

    pub(crate) fn path(self: &Arc<Self>) -> String {
        let mut labels: Vec<&str> = self.lineage().map(|node| &*node.label).collect();
        labels.reverse();
        labels.join("/")
    }

    #[inline]
    pub(crate) fn has(&self, flag: Flag) -> bool {
        self.flags.get() & flag as u64 != 0
    }

    pub(crate) fn set(&self, flag: Flag, is_on: bool) {
        if is_on { self.flags.set_bits(flag as u64) } else { self.flags.clear_bits(flag as u64) }
    }

    /// Whether this node or one above it has `flag`.
    pub(crate) fn is_under(self: &Arc<Self>, flag: Flag) -> bool {
        self.lineage().any(|node| node.has(flag))
    }

    pub(crate) fn counts_overhead(self: &Arc<Self>) -> bool {
        self.is_under(Flag::CountsOverhead)
    }

    pub(crate) fn has_a_limit(self: &Arc<Self>) -> bool {
        self.levels().any(|level| level.account.limit.get().is_some())
    }

    /// Counts a refusal of a request that was made here. For host memory this allocates nothing.
    pub(crate) fn count_refusal(self: &Arc<Self>, kind: MemoryKind, reason: Reason) {
        self.note_use_of(kind);
        self.chain(kind).for_each(|level| level.account.count_refusal(reason));
    }

    /// Fails if the node takes no charges at all.
    pub(crate) fn check_open(self: &Arc<Self>) -> Result<()> {
        if self.depth > MAX_DEPTH {
            let path = self.path();
            return Err(Error::invalid(format!(
                "budget {path:?} is more than {MAX_DEPTH} levels below the root"
            )));
        }
        match self.lineage().find(|node| node.has(Flag::Closed)) {
            Some(closed) => {
                Err(Error::new(ErrorKind::Closed, format!("budget {:?} is closed", closed.path())))
            }
            None => Ok(()),
        }
    }

    /// Counts the moments at which some budget was found overdrawn or was closed. While it stays
    /// the same, a check that has passed would pass again.
    #[inline]
    pub(crate) fn alarms() -> &'static Counter {
        &ALARMS
    }

    /// The size of the whole process's heaps from which the physical memory is measured anew.
    pub(crate) fn heap_threshold() -> &'static Counter {
        &HEAP_THRESHOLD
    }

    /// The bytes here and below that take up RAM.
    pub(crate) fn bytes_in_ram(self: &Arc<Self>) -> u64 {
        let kinds = [MemoryKind::Host, MemoryKind::Pinned].into_iter();
        kinds.filter_map(|kind| self.find_level(kind)).map(Level::held).fold(0, u64::saturating_add)
    }

    /// Whom heap blocks are charged to while this budget is entered.
    pub(crate) fn owner_id(self: &Arc<Self>) -> OwnerId {
        self.lineage().find_map(|node| node.owner.as_ref()).map_or(ROOT_OWNER, Owner::id)
    }

    /// The accounts of the kinds of memory that were ever charged or limited here or below.
    pub(crate) fn levels(self: &Arc<Self>) -> impl Iterator<Item = Level<'_>> {
        let host = self.level(MemoryKind::Host);
        let is_used = self.has(Flag::UsesHost) || host.heap_bytes() > 0 || self.host.peak.get() > 0;
        let others = std::iter::successors(self.other_accounts.get(), |link| link.next.get());
        is_used
            .then_some(host)
            .into_iter()
            .chain(others.map(|link| Level { node: self, account: &link.account }))
    }

    /// This node's account of `kind`, if it has one.
    pub(crate) fn find_level(self: &Arc<Self>, kind: MemoryKind) -> Option<Level<'_>> {
        match kind {
            MemoryKind::Host => Some(self.level(kind)),
            _ => self.levels().find(|level| level.account.kind == kind),
        }
    }

    /// This node's account of `kind`, which is made if need be. That of host memory always exists.
    #[inline]
    pub(crate) fn level(self: &Arc<Self>, kind: MemoryKind) -> Level<'_> {
        let account = if kind == MemoryKind::Host { &self.host } else { self.other_account(kind) };
        Level { node: self, account }
    }

    fn other_account(&self, kind: MemoryKind) -> &Account {
        let mut place = &self.other_accounts;
        loop {
            let new =
                || Box::new(AccountLink { account: Account::new(kind), next: OnceLock::new() });
            let link = place.get_or_init(new);
            if link.account.kind == kind {
                return &link.account;
            }
            place = &link.next;
        }
    }

    /// The accounts of `kind` from this node up to the root.
    #[inline]
    pub(crate) fn chain(
        self: &Arc<Self>,
        kind: MemoryKind,
    ) -> impl Iterator<Item = Level<'_>> + Clone {
        self.lineage().map(move |node| node.level(kind))
    }

    /// Makes `kind` show in the snapshots of this node and of its ancestors.
    pub(crate) fn note_use_of(self: &Arc<Self>, kind: MemoryKind) {
        match kind {
            MemoryKind::Host => self.lineage().for_each(|node| node.set(Flag::UsesHost, true)),
            _ => self.chain(kind).for_each(drop),
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if let Some(parent) = &self.parent {
            parent.children.note_gone();
        }
        // A loop, so that an account for each of many devices needs no deep stack.
        let mut next = self.other_accounts.take();
        while let Some(mut link) = next {
            next = link.next.take();
        }
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        self.node.holders.note_gone();
    }
}

/// An account together with its node: one of the limits that a charge has to pass.
#[derive(Clone, Copy)]
pub(crate) struct Level<'a> {
    pub(crate) node: &'a Arc<Node>,
    pub(crate) account: &'a Account,
}

impl Level<'_> {
    fn owner(&self) -> Option<&Owner> {
        self.node.owner.as_ref().filter(|_| self.account.kind == MemoryKind::Host)
    }

    /// The bytes of both heaps, here and below.
    #[inline]
    pub(crate) fn heap_bytes(self) -> u64 {
        self.owner().map_or(0, Owner::total)
    }

    /// The bytes that count here, credit included.
    pub(crate) fn held(self) -> u64 {
        self.account.totals().admitted + self.heap_bytes()
    }

    pub(crate) fn heaps(self) -> [u64; 2] {
        self.owner().map_or([0; 2], Owner::heaps)
    }

    /// The bytes left under the limit at `totals`, set-aside ones included. It is negative while
    /// the account is overdrawn.
    #[inline]
    pub(crate) fn room(self, totals: Totals) -> i128 {
        let (most, bounds_heaps) = self.account.limit.bounds();
        let heap_bytes = if bounds_heaps { self.heap_bytes() } else { 0 };
        i128::from(most) - i128::from(totals.admitted) - i128::from(heap_bytes)
    }

    /// Whether freed bytes may be used again without asking this account.
    pub(crate) fn is_calm(self) -> bool {
        self.account.waiters.get() == 0 && self.room(self.account.totals()) >= 0
    }
}
