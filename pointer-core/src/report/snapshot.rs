//! A copy of the ledger at one instant.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::panic::Location;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::stacks::{Stack, Symbols, Weights};
use crate::base::refusal::MemoryKind;
use crate::budget::ledger::{Ledger, ledger};
use crate::budget::path::escape;
use crate::budget::request::{NodeId, Tally};
use crate::budget::tree::Origin;
use crate::budget::{Budget, Usage};
use crate::os::clock::coarse_millis;

/// The figures of a tree of budgets and of its call sites, all exact at the same instant.
///
/// ```
/// # use pointer_core::{*, report::*};
/// set_track_call_sites(true);
/// let cache = Budget::root().child("cache");
/// let entry = BytePointer::new_in(4096, &cache)?;
///
/// let snapshot = Snapshot::of(&cache);
/// let largest = &snapshot.call_sites()[0];
/// assert_eq!((largest.budget(), largest.bytes(), largest.count()), ("process/cache", 4096, 1));
/// println!("{snapshot}");
/// # Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub(super) taken_at: SystemTime,
    pub(super) budgets: Vec<BudgetSnapshot>,
    pub(super) call_sites: Vec<CallSite>,
}

/// One budget in a [`Snapshot`].
#[derive(Clone, Debug)]
pub struct BudgetSnapshot {
    pub(super) id: u64,
    pub(super) parent_id: Option<u64>,
    pub(super) name: Arc<str>,
    pub(super) path: String,
    pub(super) accounts: Vec<Account>,
}

#[derive(Clone, Debug)]
pub(super) struct Account {
    pub(super) kind: MemoryKind,
    pub(super) usage: Usage,
    /// As text, the only form that can be read back.
    pub(super) limit_source: Option<String>,
}

/// The live memory of one kind that one source line charged to the budgets of one path.
#[derive(Clone, Debug)]
pub struct CallSite {
    pub(super) budget: String,
    pub(super) kind: MemoryKind,
    pub(super) location: Option<String>,
    pub(super) bytes: u64,
    pub(super) count: u64,
    pub(super) mean_age: Option<Duration>,
    pub(super) stacks: Vec<Stack>,
}

/// A holder, as it is copied under the ledger's lock.
struct Holding {
    budget: usize,
    kind: MemoryKind,
    origin: Origin,
    bytes: u64,
    tally: Tally,
}

impl Snapshot {
    /// A snapshot of the whole process.
    pub fn take() -> Self {
        Self::of(&Budget::root())
    }

    /// A snapshot of `budget` and all below it.
    ///
    /// Its time grows with the number of budgets and call sites, not of allocations. The first
    /// one that meets a sampled stack also loads the program's symbols.
    pub fn of(budget: &Budget) -> Self {
        let (mut budgets, holdings) = copy_subtree(&mut ledger(), budget.id());
        let (taken_at, now) = (SystemTime::now(), coarse_millis());

        let mut index_by_id = BTreeMap::<u64, usize>::new();
        for at in 0..budgets.len() {
            if let Some(&parent) = budgets[at].parent_id.and_then(|id| index_by_id.get(&id)) {
                budgets[at].path =
                    format!("{}/{}", budgets[parent].path, escape(&budgets[at].name));
            }
            for account in &mut budgets[at].accounts {
                account.limit_source =
                    account.usage.limit_source().map(|source| source.to_string());
            }
            budgets[at].accounts.sort_by_key(|account| account.kind);
            index_by_id.insert(budgets[at].id, at);
        }
        let call_sites = call_sites(&budgets, holdings, now);
        Self { taken_at, budgets, call_sites }
    }

    /// When it was taken.
    pub fn taken_at(&self) -> SystemTime {
        self.taken_at
    }

    /// The budgets. Each is followed by those below it.
    pub fn budgets(&self) -> &[BudgetSnapshot] {
        &self.budgets
    }

    /// Every live byte, by call site, largest first. Budgets that share a path share their rows.
    pub fn call_sites(&self) -> &[CallSite] {
        &self.call_sites
    }

    /// The figures of the topmost budget, which include all others.
    pub fn usage(&self, kind: MemoryKind) -> Usage {
        self.budgets.first().map(|top| top.usage(kind)).unwrap_or_default()
    }
}

/// Leaves all text but the first path for later, to keep the lock short.
fn copy_subtree(ledger: &mut Ledger, top: NodeId) -> (Vec<BudgetSnapshot>, Vec<Holding>) {
    ledger.gather_node(top);
    let (mut budgets, mut holdings) = (Vec::new(), Vec::new());
    for id in ledger.tree.subtree(top).collect::<Vec<_>>() {
        let mut accounts = Vec::new();
        for at in 0..ledger.tree.nodes[id].accounts.len() {
            let account = ledger.tree.nodes[id].accounts[at];
            let kind = ledger.tree.accounts[account].kind;
            accounts.push(Account { kind, usage: ledger.usage(account), limit_source: None });
            for &holder in ledger.tree.accounts[account].holders.values() {
                let holder = &ledger.tree.holders[holder];
                let (origin, bytes, tally) = (holder.origin.clone(), holder.bytes, holder.tally);
                holdings.push(Holding { budget: budgets.len(), kind, origin, bytes, tally });
            }
        }
        let node = &ledger.tree.nodes[id];
        budgets.push(BudgetSnapshot {
            id: node.serial,
            parent_id: node.parent.map(|parent| ledger.tree.nodes[parent].serial),
            name: Arc::clone(&node.name),
            path: if id == top { ledger.tree.path(id) } else { String::new() },
            accounts,
        });
    }
    (budgets, holdings)
}

fn call_sites(budgets: &[BudgetSnapshot], holdings: Vec<Holding>, now: u64) -> Vec<CallSite> {
    #[derive(Default)]
    struct Sums {
        bytes: u64,
        count: u64,
        ages: u64,
        weights: Weights,
    }

    let mut rows = BTreeMap::<(&str, MemoryKind, Option<&Location<'_>>), Sums>::new();
    for Holding { budget, kind, origin, bytes, tally } in holdings {
        let sums = rows.entry((&budgets[budget].path, kind, origin.site)).or_default();
        sums.bytes += bytes;
        sums.count += tally.count;
        // The sum of the births may have wrapped; that of the ages has not.
        sums.ages =
            sums.ages.wrapping_add(now.wrapping_mul(tally.count).wrapping_sub(tally.births));
        if let Some(sample) = origin.sample {
            sums.weights.add(sample, bytes, tally.count);
        }
    }
    let mut symbols = Symbols::default();
    let live = rows.into_iter().filter(|(_, sums)| sums.count > 0);
    let sites = live.map(|((budget, kind, site), Sums { bytes, count, ages, weights })| CallSite {
        budget: budget.to_owned(),
        kind,
        location: site.map(Location::to_string),
        bytes,
        count,
        mean_age: site.map(|_| Duration::from_millis(ages / count)),
        stacks: site.map_or_else(Vec::new, |site| weights.spread(bytes, count, site, &mut symbols)),
    });
    let mut sites: Vec<_> = sites.collect();
    sites.sort_by_key(|site| Reverse(site.bytes));
    sites
}

impl BudgetSnapshot {
    /// A number that no other budget of the same process ever has. The root's is 0.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The [`id`](Self::id) of the budget above.
    pub fn parent_id(&self) -> Option<u64> {
        self.parent_id
    }

    /// The name, exactly as it was given.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// See [`Budget::path`].
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The kinds of memory that were ever charged or limited here or below.
    pub fn kinds(&self) -> impl Iterator<Item = MemoryKind> {
        self.accounts.iter().map(|account| account.kind)
    }

    /// The figures of one kind of memory, here and below.
    pub fn usage(&self, kind: MemoryKind) -> Usage {
        let account = self.accounts.iter().find(|account| account.kind == kind);
        account.map(|account| account.usage).unwrap_or_default()
    }
}

impl CallSite {
    /// The path of the budget that was charged.
    pub fn budget(&self) -> &str {
        &self.budget
    }

    /// The kind of memory.
    pub fn kind(&self) -> MemoryKind {
        self.kind
    }

    /// `file:line:column`, or `None` for all that was allocated while call sites were not tracked.
    pub fn location(&self) -> Option<&str> {
        self.location.as_deref()
    }

    /// The live bytes.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The number of live allocations and reservations.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Their mean age, to within 10 ms. Unknown where the location is.
    pub fn mean_age(&self) -> Option<Duration> {
        self.mean_age
    }

    /// The sampled stacks that led here, largest first. If there are any, their bytes and counts
    /// add up to the site's.
    pub fn stacks(&self) -> &[Stack] {
        &self.stacks
    }
}
