//! The records of the tree of budgets.
//!
//! A node keeps its parent alive, and a holder keeps its node alive. References in the other
//! direction are weak, except to a tenant with a limit. So a budget's node is freed once its last
//! handle, its last child and its last charge are gone, and no code has to remove it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::task::Waker;

use once_cell::race::OnceBox;

use super::account::{Account, Totals};
use super::heap_accounts::{HeapAccount, HeapAccountId, ROOT_HEAP_ACCOUNT};
use super::path::label;
use super::receipt::{HolderId, Origin};
use super::routes::Route;
use super::settings::settings;
use super::weak_map::WeakMap;
use crate::base::counter::{CountedSum, Counter};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::refusal::{MemoryKind, Pressure, Reason, TopHolder};
use crate::base::roster::Roster;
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
    /// The name in the form that paths use.
    pub(crate) label: Arc<str>,
    pub(crate) parent: Option<Arc<Node>>,
    pub(crate) depth: usize,
    pub(crate) handles: Counter,
    flags: Counter,
    host: Account,
    other_accounts: OnceLock<Box<AccountLink>>,
    heap_account: Option<HeapAccount>,
    /// The value of [`Node::alarms`] when a check last passed here.
    pub(crate) checked_at: Counter,
    /// The tenant's bytes in RAM when the process last had room. See `physical::blame`.
    pub(crate) bytes_before_shortage: Counter,
    /// A request's route, and when it began in milliseconds.
    pub(crate) started: Option<(&'static Route, u64)>,
    /// When the requests below were last weighed, in milliseconds. See `running`.
    pub(crate) weighed_at: Counter,
    /// The wakers of the tasks that wait in this budget, and would end if its check failed.
    pub(crate) sleepers: std::sync::Mutex<BTreeMap<u64, Waker>>,
    /// How many callers wait for room for a charge here or below.
    pub(crate) waits_below: Counter,

    // Snapshots and refusals read the three rosters. They never lock `holder_index` or `tenants`,
    // which serve to find or add one member.
    pub(crate) children: Roster<Node>,
    pub(crate) holders: Roster<Holder>,
    /// The reclaimers of this budget and of all below it.
    pub(crate) reclaimers: Roster<Registration>,
    pub(super) holder_index: Mutex<WeakMap<(MemoryKind, Origin), Holder>>,
    pub(super) tenants: Mutex<TenantIndex>,
    pub(crate) last_ranking: std::sync::Mutex<Option<Box<Ranking>>>,
    pub(crate) shortlist: std::sync::Mutex<Option<Box<Shortlist>>>,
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
    /// The tenant is at fault for a shortage of physical memory.
    Blamed = 32,
    /// The budget is blamed, and the governor finds the process still short of memory. The budget's
    /// pointers are then screened too, and a fallible `malloc` refuses.
    Stopped = 64,
    /// The budget is that of one request to a service.
    Request = 128,
    /// The request was last found to be among those that have to give way.
    Chosen = 256,
    /// The budget is [`Budget::shared`](crate::Budget::shared).
    Shared = 512,
}

/// The children that `get_or_create` made.
#[derive(Default)]
pub(super) struct TenantIndex {
    pub(super) by_name: WeakMap<Arc<str>, Node>,
    /// The tenants that have a limit. They must stay alive even without handles or bytes.
    pub(super) kept: BTreeMap<Serial, Arc<Node>>,
}

/// One call site's share of one account. All charges without a call site share one holder.
pub(crate) struct Holder {
    pub(crate) id: HolderId,
    pub(crate) node: Arc<Node>,
    pub(crate) kind: MemoryKind,
    pub(crate) origin: Origin,
    /// Counts the charges and the `HolderRef`s. The holder's id is given back when it reaches 0.
    pub(super) users: Counter,
    /// The bytes and the count of the charges. Charges and refunds that use a loan are added when
    /// the loan is settled.
    pub(super) bytes: CountedSum,
    /// The birth times and the count of the charges, if they have a call site.
    pub(super) births: CountedSum,
}

/// A registered reclaimer.
pub(crate) struct Registration {
    /// Lower for a reclaimer that was registered earlier.
    pub(crate) number: u64,
    pub(crate) node: Arc<Node>,
    pub(crate) reclaim: Box<dyn Fn(&Pressure) -> u64 + Send + Sync>,
}

// A reclaimer's panic is caught, and the ledger keeps nothing that the reclaimer could break.
impl std::panic::RefUnwindSafe for Registration {}

/// A saved list of a budget's largest children and call sites. Refusals share it for a while if the
/// budget has too many descendants to rank them each time.
pub(crate) struct Ranking {
    pub(crate) kind: MemoryKind,
    pub(crate) made_at_millis: u64,
    pub(crate) children: Vec<Weak<Node>>,
    pub(crate) sites: Vec<TopHolder>,
}

/// The order of a budget's reclaimers, which its shortages share if it has very many.
pub(crate) struct Shortlist {
    /// `None` for the physical limit.
    pub(crate) kind: Option<MemoryKind>,
    /// By a reclaimer's bytes and then its age, so the last entry is the next to call.
    pub(crate) reclaimers: BTreeMap<(u64, Reverse<u64>), Weak<Registration>>,
    pub(crate) calls_left: usize,
    pub(crate) expires_at_millis: u64,
}

process_wide! {
    static ROOT: OnceBox<Arc<Node>> = OnceBox::new();
    static ALARMS: Counter = Counter::new(1);
    static HEAP_THRESHOLD: Counter = Counter::new(0);
}

impl Node {
    pub(crate) fn root() -> &'static Arc<Self> {
        ROOT.get_or_init(|| {
            let root = Self::new(
                ROOT_SERIAL,
                [(); 2].map(|()| ROOT_NAME.into()),
                None,
                Some(HeapAccount::root()),
            );
            root.host.set_limit(settings().max_bytes.limit(settings().usable));
            root.flags.set(Flag::Tenant as u64 | Flag::UsesHost as u64);
            root.handles.set(1);
            Box::new(Arc::new(root))
        })
    }

    /// The root, if it exists. Making the root allocates, so the global allocator calls this
    /// function instead of [`root`](Self::root).
    pub(crate) fn root_if_made() -> Option<&'static Arc<Self>> {
        ROOT.get()
    }

    fn new(
        serial: Serial,
        [name, label]: [Arc<str>; 2],
        parent: Option<Arc<Self>>,
        heap_account: Option<HeapAccount>,
    ) -> Self {
        Self {
            serial,
            label,
            name,
            depth: parent.as_ref().map_or(0, |parent| parent.depth + 1),
            parent,
            handles: Counter::default(),
            flags: Counter::default(),
            host: Account::new(MemoryKind::Host),
            other_accounts: OnceLock::new(),
            heap_account,
            checked_at: Counter::default(),
            bytes_before_shortage: Counter::default(),
            started: None,
            weighed_at: Counter::default(),
            sleepers: <_>::default(),
            waits_below: Counter::default(),
            children: Roster::new(),
            holders: Roster::new(),
            reclaimers: Roster::new(),
            holder_index: Mutex::default(),
            tenants: Mutex::default(),
            last_ranking: std::sync::Mutex::new(None),
            shortlist: std::sync::Mutex::new(None),
        }
    }

    /// A new node below this one. One that is too deep is made, but can never be charged.
    pub(crate) fn add_child(self: &Arc<Self>, name: Arc<str>) -> Arc<Self> {
        self.add([Arc::clone(&name), label(&name)], None)
    }

    pub(crate) fn add_request(
        self: &Arc<Self>,
        route: &'static Route,
        now_millis: u64,
    ) -> Arc<Self> {
        self.add([&route.name, &route.label].map(Arc::clone), Some((route, now_millis)))
    }

    fn add(
        self: &Arc<Self>,
        name_and_label: [Arc<str>; 2],
        started: Option<(&'static Route, u64)>,
    ) -> Arc<Self> {
        static LAST_SERIAL: AtomicU64 = AtomicU64::new(ROOT_SERIAL);
        // A node that is too deep gets a sibling instead of a child. No node is then deeper than
        // `MAX_DEPTH + 1`, which bounds every walk to the root.
        let parent = self.parent.as_ref().filter(|_| self.depth > MAX_DEPTH).unwrap_or(self);
        let (serial, heap_account) = (
            LAST_SERIAL.fetch_add(1, Relaxed) + 1,
            parent.nearest_heap_account().and_then(HeapAccount::add_child),
        );
        let mut child = Self::new(serial, name_and_label, Some(Arc::clone(parent)), heap_account);
        if started.is_some() {
            (child.started, child.flags) = (started, Counter::new(Flag::Request as u64));
        }
        let child = Arc::new(child);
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

    /// This node and its descendants, without any subtree whose top `is_wanted` rejects. Each node
    /// is followed by its own subtree, and siblings come oldest first.
    pub(crate) fn subtree(self: &Arc<Self>, is_wanted: impl Fn(&Self) -> bool) -> Vec<Arc<Self>> {
        let (mut found, mut unvisited) = (Vec::new(), vec![Arc::clone(self)]);
        while let Some(node) = unvisited.pop() {
            let mut children = node.children.members();
            children.retain(|child| is_wanted(child));
            children.sort_unstable_by_key(|child| Reverse(child.serial));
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

    /// The request that this node is, or is a part of.
    pub(crate) fn request(self: &Arc<Self>) -> Option<&Arc<Self>> {
        self.lineage().find(|node| node.has(Flag::Request))
    }

    /// The name of the nearest tenant above this node.
    pub(crate) fn tenant_name(&self) -> Option<Arc<str>> {
        let is_tenant =
            |node: &&Arc<Self>| node.depth == 1 || (node.depth > 1 && node.has(Flag::Tenant));
        self.parent.as_ref()?.lineage().find(is_tenant).map(|tenant| Arc::clone(&tenant.name))
    }

    /// Whether the host memory here is over this node's own limit. Unspent credit is included.
    pub(crate) fn is_overdrawn(self: &Arc<Self>) -> bool {
        let level = self.level(MemoryKind::Host);
        level.room(level.account.totals()) < 0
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

    /// The process-wide count of *alarms*. An alarm is any event that could make `Budget::check`
    /// fail, such as a budget that is found overdrawn or is closed. While the count stays the same,
    /// a check that has passed would pass again.
    #[inline]
    pub(crate) fn alarms() -> &'static Counter {
        &ALARMS
    }

    /// When the heaps of the whole process grow past this size, the physical memory has to be
    /// measured again. The value is `u64::MAX` while that measurement is due.
    pub(crate) fn heap_threshold() -> &'static Counter {
        &HEAP_THRESHOLD
    }

    /// The bytes here and below that take up RAM.
    pub(crate) fn bytes_in_ram(self: &Arc<Self>) -> u64 {
        let kinds = [MemoryKind::Host, MemoryKind::Pinned].into_iter();
        kinds.filter_map(|kind| self.find_level(kind)).map(Level::held).fold(0, u64::saturating_add)
    }

    /// The heap account that is charged while this budget is entered. A node without one uses its
    /// nearest ancestor's.
    pub(crate) fn heap_account_id(self: &Arc<Self>) -> HeapAccountId {
        self.nearest_heap_account().map_or(ROOT_HEAP_ACCOUNT, HeapAccount::id)
    }

    fn nearest_heap_account(self: &Arc<Self>) -> Option<&HeapAccount> {
        self.lineage().find_map(|node| node.heap_account.as_ref())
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
        if let Some((route, _)) = self.started {
            match self.host.refusals() {
                refusals if refusals[Reason::Shed as usize] > 0 => route.count_shed(),
                refusals => {
                    let was_refused = refusals.iter().any(|&count| count > 0);
                    route.count_ended(self.host.peak.get(), was_refused, || self.tenant_name());
                }
            }
        }
        if let Some(parent) = &self.parent {
            parent.children.note_gone();
            if let Some(above) = parent.nearest_heap_account() {
                above.keep_for_an_heir(&mut self.heap_account);
            }
        }
        // Unlink the accounts in a loop. Dropping the list as it is would recurse once for each
        // device.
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
    fn heap_account(&self) -> Option<&HeapAccount> {
        self.node.heap_account.as_ref().filter(|_| self.account.kind == MemoryKind::Host)
    }

    /// The bytes of both heaps, here and below.
    #[inline]
    pub(crate) fn heap_bytes(self) -> u64 {
        self.heap_account().map_or(0, HeapAccount::total)
    }

    /// The admitted bytes and the heap bytes. Unspent credit is included.
    pub(crate) fn held(self) -> u64 {
        self.account.totals().admitted + self.heap_bytes()
    }

    pub(crate) fn heaps(self) -> [u64; 2] {
        self.heap_account().map_or([0; 2], HeapAccount::heaps)
    }

    /// The bytes left under the limit if the account has `totals`. Bytes that are set aside for
    /// waiters count as room. The result is negative while the account is overdrawn.
    #[inline]
    pub(crate) fn room(self, totals: Totals) -> i128 {
        let (most, bounds_heaps) = self.account.limit.bounds();
        let heap_bytes = if bounds_heaps { self.heap_bytes() } else { 0 };
        i128::from(most) - i128::from(totals.admitted) - i128::from(heap_bytes)
    }

    /// Whether the account is *calm*: it has no waiters and is not overdrawn. Only then may freed
    /// bytes be kept as credit or in a cache, where they are used again without a test of the
    /// limit.
    pub(crate) fn is_calm(self) -> bool {
        !self.account.is_awaited() && self.room(self.account.totals()) >= 0
    }
}
