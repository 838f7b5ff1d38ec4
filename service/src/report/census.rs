//! Takes a *census*: copies the figures of a tree of budgets out of the ledger, while other threads
//! go on charging. Each call site's figures are exact at the moment that they are read.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use pointer_core::extend::service::{HolderFigures, Observed, label};
use pointer_core::{MemoryKind, Usage};

use super::affordable;

/// What one budget held.
pub(super) struct CountedBudget {
    pub(super) budget: Observed,
    /// The parent's index in the census. The topmost budget has none.
    parent: Option<usize>,
    pub(super) path: Arc<str>,
    pub(super) holders: Vec<HolderFigures>,
    /// The bytes in each heap, less those of the budgets that the census lists below this one.
    pub(super) own_heaps: [u64; 2],
    /// The figures of this budget and all below it, sorted by kind.
    pub(super) usage: Vec<(MemoryKind, Usage)>,
}

/// Counts `top` and all budgets below it. In the result, each budget is followed by its own
/// subtree.
///
/// Only the `most` largest budgets are listed, or fewer if memory is short. Each of the others
/// counts as part of its nearest listed ancestor. The second result is the number of those others.
pub(super) fn take(top: &Observed, most: usize) -> (Vec<CountedBudget>, u64) {
    let existing = top.subtree().len();
    let affordable = affordable::budgets(existing);
    // Use `affordable` as a bound only if memory is really short. Otherwise it equals `existing`,
    // and would leave out budgets only because some were made since that count.
    let most = if affordable < existing { most.min(affordable) } else { most };
    top.without_loans(|| {
        let (mut budgets, omitted) = read_holders(top, most);
        add_up(&mut budgets);
        (budgets, omitted)
    })
}

fn read_holders(top: &Observed, most: usize) -> (Vec<CountedBudget>, u64) {
    let (mut counted, mut index_by_id) = (Vec::<CountedBudget>::new(), HashMap::new());
    let budgets = top.subtree();
    let (are_kept, mut omitted) = (affordable::among_largest(&budgets, most), 0);
    for (budget, is_kept) in budgets.into_iter().zip(are_kept) {
        let listed = |(skipped, id)| Some((skipped, *index_by_id.get(&id)?));
        let above: Option<(usize, usize)> = budget.ids().skip(1).enumerate().find_map(listed);
        if let Some((_, parent)) = above.filter(|&(skipped, _)| !is_kept || skipped > 0) {
            budget.holders().for_each(|holder| counted[parent].absorb(holder));
            omitted += 1;
            continue;
        }
        let parent = above.map(|(_, parent)| parent);
        let below = |parent: usize| format!("{}/{}", counted[parent].path, label(budget.name()));
        let path = parent.map_or_else(|| budget.path(), below).into();
        let (holders, own_heaps) = (budget.holders().collect(), budget.heaps());
        if let Some(parent) = parent {
            let own = &mut counted[parent].own_heaps;
            *own = [0, 1].map(|heap| own[heap].saturating_sub(own_heaps[heap]));
        }
        index_by_id.insert(budget.id(), counted.len());
        counted.push(CountedBudget { budget, parent, path, holders, own_heaps, usage: Vec::new() });
    }
    (counted, omitted)
}

impl CountedBudget {
    /// Adds a holder of a budget that is left out to this budget's bytes without a call site.
    fn absorb(&mut self, holder: HolderFigures) {
        let is_untracked = |it: &&mut HolderFigures| it.kind == holder.kind && it.site.is_none();
        match self.holders.iter_mut().rev().find(is_untracked) {
            Some(sum) => {
                sum.bytes = sum.bytes.saturating_add(holder.bytes);
                sum.count += holder.count;
            }
            None => self.holders.push(HolderFigures { site: None, sample: None, ..holder }),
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
        // A charge that moves during the census can be read twice.
        sum.charged = sum.charged.saturating_add(more.charged).min(i64::MAX as u64);
        sum.count += more.count;
        sum.heaps = [0, 1].map(|heap| sum.heaps[heap] + more.heaps[heap]);
    }

    let mut from_children = vec![BTreeMap::new(); budgets.len()];
    for counted in budgets.iter_mut().rev() {
        let mut sums = from_children.pop().unwrap_or_default();
        for &HolderFigures { kind, bytes, count, .. } in &counted.holders {
            add(&mut sums, kind, Sum { charged: bytes, count, heaps: [0; 2] });
        }
        if counted.own_heaps != [0; 2] {
            add(&mut sums, MemoryKind::Host, Sum { heaps: counted.own_heaps, ..Sum::default() });
        }
        counted.budget.kinds().for_each(|kind| add(&mut sums, kind, Sum::default()));
        for (kind, sum) in sums {
            let usage = counted.budget.usage_with(kind, sum.charged, sum.count, sum.heaps);
            counted.usage.push((kind, usage));
            counted.parent.into_iter().for_each(|at| add(&mut from_children[at], kind, sum));
        }
    }
}
