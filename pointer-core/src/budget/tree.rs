//! The ledger's records, and how they come and go.
//!
//! ```text
//! Node "process" ── Account (host) ── Holder (no site)
//!   │                  ▲
//! Node "tenant"  ── Account (host) ── Holder (no site), Holder (src/cache.rs:41)
//!                └─ Account (device0)
//! ```
//!
//! An account's figures cover its whole subtree; a holder's cover what is charged to it alone.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, IndexMut};
use std::panic::Location;
use std::sync::Arc;

use slab::Slab;

use super::credit::SlotSet;
use super::path::escape;
use super::request::{AccountId, HolderId, NodeId, ROOT, Receipt, Tally};
use super::stacks::Sample;
use super::waiters::Queue;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::refusal::{Limit, MemoryKind};

pub(super) const MAX_DEPTH: usize = 16;

pub(crate) struct Node {
    /// Unlike the node's id, this is never used again.
    pub(crate) serial: u64,
    pub(crate) name: Arc<str>,
    pub(crate) parent: Option<NodeId>,
    pub(crate) children: BTreeSet<NodeId>,
    pub(crate) accounts: Vec<AccountId>,
    /// Whether `get_or_create` finds it by name.
    pub(crate) shared: bool,
    pub(crate) shared_children: BTreeMap<Arc<str>, NodeId>,
    pub(super) depth: usize,
    pub(super) handles: usize,
    pub(super) closed: bool,
}

pub(crate) struct Account {
    pub(crate) node: NodeId,
    pub(crate) kind: MemoryKind,
    pub(crate) holders: BTreeMap<Origin, HolderId>,
    pub(super) parent: Option<AccountId>,
    pub(super) limit: Option<Limit>,
    /// What counts against the limit: used bytes, cached bytes, and the credit in slots.
    pub(super) admitted: u64,
    /// Only a root account has any.
    pub(super) cached: u64,
    pub(super) pending: u64,
    pub(super) peak: u64,
    pub(super) count: u64,
    pub(super) refusals: u64,
    /// The slots that may hold entries of this subtree.
    pub(super) slots: SlotSet,
    pub(super) queue: Queue,
}

/// What tells the holders of one account apart.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Origin {
    pub(crate) site: Option<&'static Location<'static>>,
    /// A holder with a sample gets no credit, so that it holds sampled charges only.
    pub(crate) sample: Option<Sample>,
}

pub(crate) struct Holder {
    pub(crate) account: AccountId,
    pub(crate) origin: Origin,
    /// Includes the credit in slots.
    pub(crate) bytes: u64,
    pub(crate) tally: Tally,
    /// How many slot entries name this holder.
    pub(super) entries: u32,
}

/// Records under small ids, which slots and block headers can hold without counting references.
/// The ids start at `FIRST`.
pub(crate) struct Records<T, const FIRST: u32 = 0> {
    slab: Slab<T>,
    removals: usize,
}

impl<T, const FIRST: u32> Records<T, FIRST> {
    const fn new() -> Self {
        Self { slab: Slab::new(), removals: 0 }
    }

    fn insert(&mut self, record: T) -> u32 {
        self.slab.insert(record) as u32 + FIRST
    }

    fn remove(&mut self, id: u32) -> T {
        let record = self.slab.remove((id - FIRST) as usize);
        // Shrinking walks the slab, so it waits for enough removals to pay for that.
        self.removals += 1;
        if self.slab.capacity() > 1024.max(4 * self.slab.len())
            && 2 * self.removals >= self.slab.capacity()
        {
            self.slab.shrink_to_fit();
            self.removals = 0;
        }
        record
    }
}

impl<T, const FIRST: u32> Index<u32> for Records<T, FIRST> {
    type Output = T;

    fn index(&self, id: u32) -> &T {
        &self.slab[(id - FIRST) as usize]
    }
}

impl<T, const FIRST: u32> IndexMut<u32> for Records<T, FIRST> {
    fn index_mut(&mut self, id: u32) -> &mut T {
        &mut self.slab[(id - FIRST) as usize]
    }
}

pub(crate) struct Tree {
    pub(crate) nodes: Records<Node>,
    pub(crate) accounts: Records<Account>,
    /// 0 stands for a vacant entry in a slot.
    pub(crate) holders: Records<Holder, 1>,
    /// How many of those have a call site.
    pub(super) site_holders: usize,
    next_serial: u64,
}

impl Tree {
    pub(super) const fn new() -> Self {
        Self {
            nodes: Records::new(),
            accounts: Records::new(),
            holders: Records::new(),
            site_holders: 0,
            next_serial: 0,
        }
    }

    pub(super) fn has_root(&self) -> bool {
        !self.nodes.slab.is_empty()
    }

    /// A new node with one handle. One that is too deep is made, but can never be charged.
    pub(super) fn add_node(
        &mut self,
        parent: Option<NodeId>,
        name: Arc<str>,
        shared: bool,
    ) -> NodeId {
        // Below the deepest level everything is a sibling, so that no walk grows longer.
        let parent = parent.and_then(|id| match self.nodes[id].depth > MAX_DEPTH {
            true => self.nodes[id].parent,
            false => Some(id),
        });
        let depth = parent.map_or(0, |parent| self.nodes[parent].depth + 1);
        let shared = shared && depth <= MAX_DEPTH;
        let id = self.nodes.insert(Node {
            serial: self.next_serial,
            name: Arc::clone(&name),
            parent,
            children: BTreeSet::new(),
            accounts: Vec::new(),
            shared,
            shared_children: BTreeMap::new(),
            depth,
            handles: 1,
            closed: false,
        });
        self.next_serial += 1;
        if let Some(parent) = parent {
            self.nodes[parent].children.insert(id);
            if shared {
                self.nodes[parent].shared_children.insert(name, id);
            }
        }
        id
    }

    /// Stops `get_or_create` from finding a node.
    pub(super) fn unshare(&mut self, id: NodeId) {
        let node = &mut self.nodes[id];
        if let (true, Some(parent)) = (std::mem::take(&mut node.shared), node.parent) {
            let name = Arc::clone(&node.name);
            self.nodes[parent].shared_children.remove(&name);
        }
    }

    /// Whether a node stays even when it is empty. A tenant's limit must not vanish while it idles.
    pub(super) fn is_kept(&self, id: NodeId) -> bool {
        let node = &self.nodes[id];
        let has_limit = || node.accounts.iter().any(|&id| self.accounts[id].limit.is_some());
        id == ROOT || node.handles > 0 || (node.shared && has_limit())
    }

    /// Removes a node that nothing needs any more, and then such ancestors.
    pub(super) fn prune(&mut self, mut id: NodeId) {
        while !self.is_kept(id) {
            let node = &self.nodes[id];
            let is_empty = node.accounts.iter().all(|&id| self.accounts[id].holders.is_empty());
            let (true, Some(parent)) = (is_empty && node.children.is_empty(), node.parent) else {
                return;
            };
            self.unshare(id);
            for account in self.nodes.remove(id).accounts {
                self.accounts.remove(account);
            }
            self.nodes[parent].children.remove(&id);
            id = parent;
        }
    }

    /// A node and its ancestors, the root last.
    pub(super) fn lineage(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(Some(id), |&id| self.nodes[id].parent)
    }

    /// A node and all below it, parents before their children.
    pub(crate) fn subtree(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        let mut unvisited = vec![id];
        std::iter::from_fn(move || {
            let id = unvisited.pop()?;
            unvisited.extend(self.nodes[id].children.iter().rev());
            Some(id)
        })
    }

    pub(crate) fn path(&self, id: NodeId) -> String {
        let mut names: Vec<_> = self.lineage(id).map(|id| escape(&self.nodes[id].name)).collect();
        names.reverse();
        names.join("/")
    }

    /// Fails if the node takes no charges at all.
    pub(super) fn check_open(&self, id: NodeId) -> Result<()> {
        if self.nodes[id].depth > MAX_DEPTH {
            let path = self.path(id);
            return Err(Error::invalid(format!(
                "budget {path:?} is more than {MAX_DEPTH} levels below the root"
            )));
        }
        match self.lineage(id).find(|&id| self.nodes[id].closed) {
            Some(closed) => Err(Error::new(
                ErrorKind::Closed,
                format!("budget {:?} is closed", self.path(closed)),
            )),
            None => Ok(()),
        }
    }

    pub(super) fn find_account(&self, node: NodeId, kind: MemoryKind) -> Option<AccountId> {
        self.nodes[node].accounts.iter().copied().find(|&id| self.accounts[id].kind == kind)
    }

    pub(super) fn account(&mut self, node: NodeId, kind: MemoryKind) -> AccountId {
        if let Some(id) = self.find_account(node, kind) {
            return id;
        }
        let parent = self.nodes[node].parent.map(|parent| self.account(parent, kind));
        let id = self.accounts.insert(Account {
            node,
            kind,
            holders: BTreeMap::new(),
            parent,
            limit: None,
            admitted: 0,
            cached: 0,
            pending: 0,
            peak: 0,
            count: 0,
            refusals: 0,
            slots: 0,
            queue: Queue::default(),
        });
        self.nodes[node].accounts.push(id);
        id
    }

    /// An account and its ancestors, the root's last.
    pub(super) fn chain(&self, id: AccountId) -> impl Iterator<Item = AccountId> {
        std::iter::successors(Some(id), |&id| self.accounts[id].parent)
    }

    pub(super) fn root_of(&self, id: AccountId) -> AccountId {
        self.chain(id).last().unwrap_or(id)
    }

    /// Edits an account and its ancestors, up to but without `stop`.
    pub(super) fn edit_chain(
        &mut self,
        id: AccountId,
        stop: Option<AccountId>,
        mut edit: impl FnMut(AccountId, &mut Account),
    ) {
        let mut next = Some(id);
        while let Some(id) = next.filter(|_| next != stop) {
            let account = &mut self.accounts[id];
            edit(id, account);
            next = account.parent;
        }
    }

    pub(super) fn holder(&mut self, account: AccountId, origin: Origin) -> Result<HolderId> {
        if let Some(&id) = self.accounts[account].holders.get(&origin) {
            return Ok(id);
        } else if self.holders.slab.vacant_key() + 1 >= Receipt::MAX_HOLDERS {
            let message = format!("{} budgets and call sites hold memory", Receipt::MAX_HOLDERS);
            return Err(Error::new(ErrorKind::OutOfMemory, message));
        }
        let holder =
            Holder { account, origin: origin.clone(), bytes: 0, tally: Tally::NONE, entries: 0 };
        let id = self.holders.insert(holder);
        self.site_holders += usize::from(origin.site.is_some());
        self.accounts[account].holders.insert(origin, id);
        Ok(id)
    }

    /// Removes a holder that no charge and no slot names, and then what only it kept.
    pub(super) fn prune_holder(&mut self, id: HolderId) {
        if self.holders[id].entries == 0 && self.holders[id].tally.count == 0 {
            let holder = self.holders.remove(id);
            self.site_holders -= usize::from(holder.origin.site.is_some());
            let account = &mut self.accounts[holder.account];
            account.holders.remove(&holder.origin);
            let node = account.node;
            self.prune(node);
        }
    }
}
