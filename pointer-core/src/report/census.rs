//! Takes a *census*: copies the figures of a tree of budgets out of the ledger, while other threads
//! go on charging. The ledger's *cut* makes all holders' figures belong to one instant.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::affordable;
use crate::base::refusal::MemoryKind;
use crate::budget::Usage;
use crate::budget::admission::guard::{ledger, turn_to_cut};
use crate::budget::admission::shortage::Reading;
use crate::budget::credit::loans::LendingStop;
use crate::budget::ledger::cut::Cut;
use crate::budget::ledger::receipt::{Origin, Tally};
use crate::budget::ledger::tree::{Level, Node};

/// What one budget held at the census's instant.
pub(super) struct CountedBudget {
    pub(super) node: Arc<Node>,
    /// The parent's index in the census. The topmost budget has none.
    parent: Option<usize>,
    pub(super) path: Arc<str>,
    pub(super) holders: Vec<HolderFigures>,
    /// The bytes in each heap, less those of the budgets that the census lists below this one.
    pub(super) own_heaps: [u64; 2],
    /// The figures of this budget and all below it, sorted by kind.
    pub(super) usage: Vec<(MemoryKind, Usage)>,
}

/// What one holder (one call site's share of the budget) had at the census's instant.
pub(super) struct HolderFigures {
    pub(super) kind: MemoryKind,
    pub(super) origin: Origin,
    pub(super) bytes: u64,
    pub(super) tally: Tally,
}

/// Counts `top` and all budgets below it. In the result, each budget is followed by its own
/// subtree.
///
/// Only the `most` largest budgets are listed, or fewer if memory is short. Each of the others
/// counts as part of its nearest listed ancestor. The second result is the number of those others.
pub(super) fn take(top: &Arc<Node>, most: usize) -> (Vec<CountedBudget>, u64) {
    let existing = top.subtree(|_| true).len();
    let affordable = affordable::budgets(existing);
    // Use `affordable` as a bound only if memory is really short. Otherwise it equals `existing`,
    // and would leave out budgets only because some were made since that count.
    let most = if affordable < existing { most.min(affordable) } else { most };
    let turn = turn_to_cut();
    let mut visit = ledger();
    // A holder's figures lack the charges that were paid from open loans of credit. So stop the
    // lending, and have `Reading::exact` recall all loans before the cut starts.
    let stops: Vec<_> = top.levels().map(LendingStop::new).collect();
    let cached_of =
        |level: Level<'_>| (level.account.kind, Reading::exact(&mut visit, level).cached);
    let cached: BTreeMap<_, _> = top.levels().map(cached_of).collect();
    let cut = turn.cut();
    drop(stops);
    // Wake the served waiters only after the cut. A waker is user code, and would deadlock if it
    // took a snapshot during the cut.
    let woken_after_the_cut = visit.end();
    let (mut budgets, omitted) = read_holders(top, &cut, most);
    drop((cut, woken_after_the_cut));

    add_up(&mut budgets);
    for (kind, usage) in &mut budgets[0].usage {
        usage.cached = cached.get(kind).copied().unwrap_or(0);
    }
    (budgets, omitted)
}

fn read_holders(top: &Arc<Node>, cut: &Cut, most: usize) -> (Vec<CountedBudget>, u64) {
    let (mut budgets, mut index_by_serial) = (Vec::<CountedBudget>::new(), HashMap::new());
    let nodes = top.subtree(|_| true);
    let (are_kept, mut omitted) = (affordable::among_largest(&nodes, most), 0);
    for (node, is_kept) in nodes.into_iter().zip(are_kept) {
        let parent = node.lineage().skip(1).find_map(|it| index_by_serial.get(&it.serial).copied());
        let holders = node.holders.members().into_iter().filter_map(|holder| {
            let ((bytes, tally), origin) = (cut.read(&holder), holder.origin.clone());
            let is_live = tally.count as i64 > 0 && bytes as i64 >= 0;
            is_live.then_some(HolderFigures { kind: holder.kind, origin, bytes, tally })
        });
        if let Some(parent) =
            parent.filter(|&at: &usize| !is_kept || budgets[at].node.depth + 1 < node.depth)
        {
            holders.for_each(|holder| budgets[parent].absorb(holder));
            omitted += 1;
            continue;
        }
        let below = |parent: usize| format!("{}/{}", budgets[parent].path, node.label);
        let path = parent.map_or_else(|| node.path(), below).into();
        let (holders, heaps) = (holders.collect(), node.level(MemoryKind::Host).heaps());
        if let Some(parent) = parent {
            let own = &mut budgets[parent].own_heaps;
            *own = [0, 1].map(|heap| own[heap].saturating_sub(heaps[heap]));
        }
        index_by_serial.insert(node.serial, budgets.len());
        budgets.push(CountedBudget {
            node,
            parent,
            path,
            holders,
            own_heaps: heaps,
            usage: Vec::new(),
        });
    }
    (budgets, omitted)
}

impl CountedBudget {
    /// Adds a holder of a budget that is left out to this budget's bytes without a call site.
    fn absorb(&mut self, HolderFigures { kind, bytes, tally, .. }: HolderFigures) {
        let is_untracked = |it: &&mut HolderFigures| it.kind == kind && it.origin.site.is_none();
        match self.holders.iter_mut().rev().find(is_untracked) {
            Some(sum) => {
                (sum.bytes, sum.tally.count) = (sum.bytes + bytes, sum.tally.count + tally.count)
            }
            None => self.holders.push(HolderFigures {
                kind,
                origin: Origin { site: None, sample: None },
                bytes,
                tally,
            }),
        }
    }
}

/// Makes each budget's figures the sum of its own and its children's. The totals in the ledger
/// would not add up, because they are read one after another.
fn add_up(budgets: &mut [CountedBudget]) {
    #[derive(Clone, Copy, Default)]
    struct Sum {
        charged: u64,
        count: u64,
        heaps: [u64; 2],
    }

    fn add(sums: &mut BTreeMap<MemoryKind, Sum>, kind: MemoryKind, more: Sum) {
        let sum = sums.entry(kind).or_default();
        (sum.charged, sum.count) = (sum.charged + more.charged, sum.count + more.count);
        sum.heaps = [0, 1].map(|heap| sum.heaps[heap] + more.heaps[heap]);
    }

    let mut from_children = vec![BTreeMap::new(); budgets.len()];
    for budget in budgets.iter_mut().rev() {
        let mut sums = from_children.pop().unwrap_or_default();
        for &HolderFigures { kind, bytes, tally, .. } in &budget.holders {
            add(&mut sums, kind, Sum { charged: bytes, count: tally.count, heaps: [0; 2] });
        }
        if budget.own_heaps != [0; 2] {
            add(&mut sums, MemoryKind::Host, Sum { heaps: budget.own_heaps, ..Sum::default() });
        }
        budget.node.levels().for_each(|level| add(&mut sums, level.account.kind, Sum::default()));
        for (kind, sum) in sums {
            let level = budget.node.level(kind);
            budget.usage.push((kind, Usage::from_sums(level, sum.charged, sum.count, sum.heaps)));
            budget.parent.into_iter().for_each(|parent| add(&mut from_children[parent], kind, sum));
        }
    }
}
