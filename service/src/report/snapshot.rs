//! A copy of the ledger.

use std::sync::Arc;
use std::time::SystemTime;

use pointer_core::extend::service::{Observed, Role, live_samples};
use pointer_core::{Budget, MemoryKind, Usage};

use super::call_sites::{self, CallSite};
use super::census::{self, CountedBudget};

/// The figures of a tree of budgets and of its call sites.
///
/// Each call site's figures are exact at the moment that they are read, and a budget's are their
/// sum. Other threads go on meanwhile, so a charge that moves between two budgets during the
/// snapshot can show in both or in neither. The figures of the heaps can be [a little too high](pointer_core::heap#how-exact-it-is).
///
/// ```
/// # use {pointer_core::*, pointer_service::report::*};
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
    pub(super) omitted_budgets: u64,
}

/// One budget in a [`Snapshot`].
#[derive(Clone, Debug)]
pub struct BudgetSnapshot {
    pub(super) id: u64,
    pub(super) parent_id: Option<u64>,
    pub(super) name: Arc<str>,
    pub(super) path: Arc<str>,
    pub(super) role: Option<Role>,
    pub(super) accounts: Vec<Account>,
}

#[derive(Clone, Debug)]
pub(super) struct Account {
    pub(super) kind: MemoryKind,
    pub(super) usage: Usage,
    /// The source is kept as text, because a `LimitSource` cannot be read back from JSON.
    pub(super) limit_source: Option<String>,
}

impl Snapshot {
    /// A snapshot of the whole process.
    pub fn take() -> Self {
        Self::of(&Budget::root())
    }

    /// A snapshot of `budget` and all below it.
    ///
    /// The time that this takes grows with the number of budgets, call sites and samples, not of
    /// allocations. No charge or refund waits for it. A snapshot that meets a new sampled stack
    /// also reads the program's symbols; if memory is short, it reads only the names of functions.
    /// The snapshot's own memory is charged to the root.
    ///
    /// Where the container has no room for all budgets, the smallest are
    /// [left out](Self::omitted_budgets).
    pub fn of(budget: &Budget) -> Self {
        Self::of_largest(budget, usize::MAX)
    }

    pub(super) fn of_largest(budget: &Budget, most: usize) -> Self {
        let _entered = Budget::root().enter();
        // Read the samples first, so that they do not include the census's own allocations.
        let (samples, (counted, omitted_budgets)) =
            (live_samples(), census::take(&Observed::new(budget), most));
        Self {
            taken_at: SystemTime::now(),
            call_sites: call_sites::of(&counted, samples),
            budgets: counted.into_iter().map(BudgetSnapshot::new).collect(),
            omitted_budgets,
        }
    }

    /// When it was taken.
    pub fn taken_at(&self) -> SystemTime {
        self.taken_at
    }

    /// The budgets. Each is followed by those below it.
    pub fn budgets(&self) -> &[BudgetSnapshot] {
        &self.budgets
    }

    /// How many small budgets were left out for lack of room. Their bytes count in their parents'
    /// figures.
    pub fn omitted_budgets(&self) -> u64 {
        self.omitted_budgets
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

impl BudgetSnapshot {
    fn new(CountedBudget { budget, path, usage, .. }: CountedBudget) -> Self {
        let account = |(kind, usage): (MemoryKind, Usage)| Account {
            kind,
            usage,
            limit_source: usage.limit_source().map(|it| it.to_string()),
        };
        Self {
            id: budget.id(),
            parent_id: budget.ids().nth(1),
            name: Arc::clone(budget.name()),
            path,
            role: budget.role(),
            accounts: usage.into_iter().map(account).collect(),
        }
    }

    /// The rows that a table shows: one for each kind of memory. A budget that never used any
    /// memory gets one row of zeros.
    pub(super) fn rows(&self) -> impl Iterator<Item = (MemoryKind, Usage)> {
        let unused = self.accounts.is_empty().then_some((MemoryKind::Host, Usage::default()));
        self.accounts.iter().map(|account| (account.kind, account.usage)).chain(unused)
    }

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
