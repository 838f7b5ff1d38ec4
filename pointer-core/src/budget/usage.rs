//! Reading the ledger: a budget's figures, and who holds its bytes.

use std::collections::BTreeMap;

use super::ledger::{Denial, Ledger};
use super::request::{AccountId, NodeId};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::refusal::{LimitSource, MemoryKind, TopHolder};

/// How many holders a message names.
const TOP_HOLDERS: usize = 5;

/// The figures of one kind of memory in a budget and all budgets below it, exact at one instant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub(crate) used: u64,
    pub(crate) pending: u64,
    pub(crate) cached: u64,
    pub(crate) peak: u64,
    pub(crate) count: u64,
    pub(crate) refusals: u64,
    pub(crate) waiters: u64,
    pub(crate) limit: Option<u64>,
    pub(crate) limit_source: Option<LimitSource>,
}

impl Usage {
    /// The bytes of allocations and reservations, pending ones included.
    pub fn used_bytes(&self) -> u64 {
        self.used
    }

    /// The used bytes that were released, and that a guard or a deferred free still keeps.
    pub fn pending_bytes(&self) -> u64 {
        self.pending
    }

    /// Free device or pinned memory kept for reuse. Only the root has any. It counts against the
    /// root's limit beside the used bytes, and is given back under pressure.
    pub fn cached_bytes(&self) -> u64 {
        self.cached
    }

    /// The most that was ever admitted.
    ///
    /// It is never below the true peak, and never above the limit then in force. It includes the
    /// cached bytes and the threads' unspent credit at that moment: at most 128 KiB for each of the
    /// 16 budgets or call sites that a thread used last. For one thread alone in a budget without
    /// children, the excess is at most a sixteenth.
    pub fn peak_bytes(&self) -> u64 {
        self.peak
    }

    /// The number of allocations and reservations.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The requests made here or below that were refused or timed out, by whichever limit.
    pub fn refusals(&self) -> u64 {
        self.refusals
    }

    /// The callers that wait for room under this budget's limit.
    pub fn waiters(&self) -> u64 {
        self.waiters
    }

    /// The budget's own limit.
    pub fn limit(&self) -> Option<u64> {
        self.limit
    }

    /// Where that limit came from. A snapshot that was read from JSON does not say.
    pub fn limit_source(&self) -> Option<LimitSource> {
        self.limit_source
    }
}

impl Ledger {
    pub(crate) fn usage(&mut self, id: AccountId) -> Usage {
        self.gather(id);
        let account = &self.tree.accounts[id];
        Usage {
            used: account.admitted - account.cached,
            pending: account.pending,
            cached: account.cached,
            peak: account.peak,
            count: account.count,
            refusals: account.refusals,
            waiters: account.queue.len() as u64,
            limit: account.limit.map(|limit| limit.bytes),
            limit_source: account.limit.map(|limit| limit.source),
        }
    }

    /// Counts a refusal of a request made in `requester`, and completes its error.
    pub(super) fn refuse(&mut self, requester: NodeId, denial: Denial) -> Error {
        let (budget, mut refusal) = match denial {
            Denial::Short(shortage) => (shortage.budget, *shortage.figures),
            Denial::Final(error) => return error,
        };
        let asked_in = self.tree.account(requester, refusal.kind);
        self.tree.edit_chain(asked_in, None, |_, account| account.refusals += 1);
        let full = self.tree.account(budget, refusal.kind);
        self.gather(full);
        refusal.budget = self.tree.path(budget);
        refusal.top_budgets = self.top_budgets(budget, refusal.kind);
        refusal.top_sites = self.top_sites(budget, refusal.kind);
        Error::refused(refusal)
    }

    /// Fails if anything is charged to a budget or below it.
    pub(super) fn check_leaks(&mut self, node: NodeId) -> Result<()> {
        self.gather_node(node);
        let accounts = self.tree.nodes[node].accounts.iter().map(|&id| &self.tree.accounts[id]);
        let leaks = accounts.filter(|account| account.count > 0).map(|account| {
            let (kind, bytes) = (account.kind, account.admitted - account.cached);
            let holders = [self.top_budgets(node, kind), self.top_sites(node, kind)].concat();
            let holders =
                holders.iter().map(|TopHolder { name, bytes }| format!(", {bytes} at {name:?}"));
            let holders: String = holders.collect();
            format!("{bytes} bytes of {kind} memory in {} allocations{holders}", account.count)
        });
        match leaks.collect::<Vec<_>>().join("; ") {
            none if none.is_empty() => Ok(()),
            leaks => {
                let message = format!("budget {:?} still holds {leaks}", self.tree.path(node));
                Err(Error::new(ErrorKind::Leaked, message))
            }
        }
    }

    fn top_budgets(&self, node: NodeId, kind: MemoryKind) -> Vec<TopHolder> {
        let children = self.tree.nodes[node].children.iter().filter_map(|&child| {
            let account = self.tree.find_account(child, kind)?;
            Some((&self.tree.nodes[child].name, self.tree.accounts[account].admitted))
        });
        largest(children)
    }

    fn top_sites(&self, node: NodeId, kind: MemoryKind) -> Vec<TopHolder> {
        if self.tree.site_holders == 0 {
            return Vec::new();
        }
        let accounts =
            self.tree.subtree(node).filter_map(|node| self.tree.find_account(node, kind));
        let mut bytes_by_site = BTreeMap::new();
        for &holder in accounts.flat_map(|id| self.tree.accounts[id].holders.values()) {
            let holder = &self.tree.holders[holder];
            if let Some(site) = holder.origin.site {
                *bytes_by_site.entry(site).or_insert(0) += holder.bytes;
            }
        }
        largest(bytes_by_site)
    }
}

fn largest<N: ToString>(holders: impl IntoIterator<Item = (N, u64)>) -> Vec<TopHolder> {
    let mut top: Vec<(N, u64)> = Vec::new();
    for (name, bytes) in holders.into_iter().filter(|(_, bytes)| *bytes > 0) {
        top.insert(top.partition_point(|(_, other)| *other >= bytes), (name, bytes));
        top.truncate(TOP_HOLDERS);
    }
    top.into_iter().map(|(name, bytes)| TopHolder { name: name.to_string(), bytes }).collect()
}
