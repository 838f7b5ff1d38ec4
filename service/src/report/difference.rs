//! What changed between two snapshots.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use pointer_core::MemoryKind;

use super::{Frame, Snapshot, Stack};

/// What grew and what shrank between two snapshots. See [`Snapshot::since`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    budgets: Vec<Change>,
    call_sites: Vec<Change>,
}

/// How the live memory of one budget path, or of one call site in it, changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    budget: Arc<str>,
    kind: MemoryKind,
    location: Option<String>,
    bytes: i64,
    count: i64,
    /// The growth in bytes and count of each sampled stack that changed.
    pub(super) stacks: Vec<(Vec<Frame>, [i64; 2])>,
}

/// A kind and a location, with their bytes and count, and their stacks.
type Row<'a> = ((MemoryKind, Option<&'a str>), [u64; 2], &'a [Stack]);
/// A budget's path with its rows. Grouping the rows lets a long path be compared and stored once
/// for all of them.
type Group<'a> = (&'a Arc<str>, Vec<Row<'a>>);

impl Snapshot {
    /// What changed from `earlier` to this snapshot.
    ///
    /// Budgets are matched by path, so the two may come from different runs of a program, and
    /// requests that come and go under one name cancel out.
    ///
    /// ```
    /// # use {pointer_core::*, pointer_service::report::*};
    /// let budget = Budget::root().child("index");
    /// let before = Snapshot::of(&budget);
    /// let page = BytePointer::new_in(4096, &budget)?;
    /// let growth = Snapshot::of(&budget).since(&before);
    /// assert_eq!(growth.budgets()[0].bytes(), 4096);
    /// # Result::<()>::Ok(())
    /// ```
    pub fn since(&self, earlier: &Self) -> Difference {
        Difference {
            budgets: changes(earlier.budget_rows(), self.budget_rows()),
            call_sites: changes(earlier.site_rows(), self.site_rows()),
        }
    }

    fn budget_rows(&self) -> impl Iterator<Item = Group<'_>> {
        self.budgets.iter().map(|budget| {
            let accounts = budget.accounts.iter();
            let rows = accounts
                .map(|it| ((it.kind, None), [it.usage.used_bytes(), it.usage.count()], &[][..]));
            (&budget.path, rows.collect())
        })
    }

    fn site_rows(&self) -> impl Iterator<Item = Group<'_>> {
        let sites = self.call_sites.iter();
        sites.map(|it| {
            (&it.budget, vec![((it.kind, it.location()), [it.bytes, it.count], &it.stacks[..])])
        })
    }
}

fn changes<'a>(
    before: impl Iterator<Item = Group<'a>>,
    after: impl Iterator<Item = Group<'a>>,
) -> Vec<Change> {
    #[derive(Default)]
    struct Sums<'a> {
        whole: [i128; 2],
        by_stack: BTreeMap<&'a [Frame], [i128; 2]>,
    }

    let mut sums_by_path = BTreeMap::<_, BTreeMap<_, Sums<'_>>>::new();
    for (sign, (path, rows)) in before.map(|it| (-1, it)).chain(after.map(|it| (1, it))) {
        let add = |sum: &mut [i128; 2], figures: [u64; 2]| {
            *sum = [0, 1].map(|at| sum[at] + sign * i128::from(figures[at]));
        };
        let sums_by_key = sums_by_path.entry(path).or_default();
        for (key, figures, stacks) in rows {
            let sums = sums_by_key.entry(key).or_default();
            add(&mut sums.whole, figures);
            for stack in stacks {
                add(sums.by_stack.entry(&stack.frames).or_default(), [stack.bytes, stack.count]);
            }
        }
    }
    let mut changes = Vec::new();
    for (path, sums_by_key) in sums_by_path {
        let changed = sums_by_key.into_iter().filter(|(_, sums)| sums.whole != [0, 0]);
        changes.extend(changed.map(|((kind, location), Sums { whole, by_stack })| {
            let stacks = by_stack.into_iter().filter(|(_, sum)| *sum != [0, 0]);
            Change {
                budget: Arc::clone(path),
                kind,
                location: location.map(str::to_owned),
                bytes: saturate(whole[0]),
                count: saturate(whole[1]),
                stacks: stacks.map(|(frames, sum)| (frames.to_vec(), sum.map(saturate))).collect(),
            }
        }));
    }
    changes.sort_by_key(|change| Reverse(change.bytes));
    changes
}

/// Clamps `value` to an `i64`. Only figures that were read from JSON can be out of that range.
pub(super) fn saturate(value: i128) -> i64 {
    value.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

impl Difference {
    /// The budgets that changed, each with all below it, largest growth first.
    pub fn budgets(&self) -> &[Change] {
        &self.budgets
    }

    /// The call sites that changed, largest growth first.
    pub fn call_sites(&self) -> &[Change] {
        &self.call_sites
    }

    /// Whether all bytes and counts are as they were.
    pub fn is_empty(&self) -> bool {
        self.budgets.is_empty() && self.call_sites.is_empty()
    }
}

impl Change {
    /// The budget's path.
    pub fn budget(&self) -> &str {
        &self.budget
    }

    /// The kind of memory.
    pub fn kind(&self) -> MemoryKind {
        self.kind
    }

    /// See [`CallSite::location`](super::CallSite::location). `None` for a budget.
    pub fn location(&self) -> Option<&str> {
        self.location.as_deref()
    }

    /// The growth in live bytes.
    pub fn bytes(&self) -> i64 {
        self.bytes
    }

    /// The growth in live allocations and reservations.
    pub fn count(&self) -> i64 {
        self.count
    }
}
