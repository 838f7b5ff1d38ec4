//! The rows of a snapshot that say which line, or which heap, holds the bytes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use super::census::{CountedBudget, HolderFigures};
use super::stacks::{Stack, Weights};
use super::symbols::Symbols;
use crate::base::refusal::{Heap, MemoryKind};
use crate::budget::ledger::owners;
use crate::budget::ledger::receipt::Receipt;
use crate::heap::samples::HeapSample;
use crate::os::clock::coarse_millis;

/// What stands for the location in the row of each [`Heap`].
const HEAP_LOCATIONS: [&str; 2] = ["(Rust heap)", "(C heap)"];

/// One row of a snapshot: the live memory of one kind that one source line has charged to a budget.
/// A row can also stand for all that the budget has in one [heap](Self::heap). Budgets with the
/// same path share their rows.
#[derive(Clone, Debug)]
pub struct CallSite {
    pub(super) budget: Arc<str>,
    pub(super) kind: MemoryKind,
    pub(super) location: Option<String>,
    pub(super) bytes: u64,
    pub(super) count: u64,
    pub(super) mean_age: Option<Duration>,
    pub(super) stacks: Vec<Stack>,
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
    /// A heap's row has `(Rust heap)` or `(C heap)`.
    pub fn location(&self) -> Option<&str> {
        self.location.as_deref()
    }

    /// The [charged heap](crate::heap) that this row stands for, if any. Such a row has no source
    /// line, so only its [stacks](Self::stacks) show which functions allocated.
    pub fn heap(&self) -> Option<Heap> {
        heap_at(self.location()?)
    }

    /// The live bytes.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The number of live allocations and reservations. A heap's is estimated from its samples.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Their mean age, to within 10 ms. Known only for a source line.
    pub fn mean_age(&self) -> Option<Duration> {
        self.mean_age
    }

    /// The sampled stacks that led here, largest first. If there are any, their bytes and counts
    /// add up to the site's. A heap's bytes that no sample explains are under `(not sampled)`.
    pub fn stacks(&self) -> &[Stack] {
        &self.stacks
    }
}

/// The heap that a row with this location stands for.
pub(super) fn heap_at(location: &str) -> Option<Heap> {
    Heap::BOTH.into_iter().find(|&heap| location == HEAP_LOCATIONS[heap as usize])
}

/// The rows of a census, largest first.
pub(super) fn of(budgets: &[CountedBudget], samples: Vec<HeapSample>) -> Vec<CallSite> {
    let (now, mut symbols) = (coarse_millis(), Symbols::default());
    let mut sites = source_lines(budgets, now, &mut symbols);
    sites.extend(heaps(budgets, samples, &mut symbols));
    sites.sort_by_key(|site| Reverse(site.bytes));
    sites
}

fn source_lines(budgets: &[CountedBudget], now: u64, symbols: &mut Symbols) -> Vec<CallSite> {
    #[derive(Default)]
    struct Sums {
        bytes: u64,
        count: u64,
        ages: u64,
        weights: Weights,
    }

    let mut rows = BTreeMap::<(&Arc<str>, MemoryKind, Option<&Location<'_>>), Sums>::new();
    for budget in budgets {
        for &HolderFigures { kind, ref origin, bytes, tally } in &budget.holders {
            let sums = rows.entry((&budget.path, kind, origin.site)).or_default();
            sums.bytes += bytes;
            sums.count += tally.count;
            // The sum of the ages is `now * count` less the sum of the birth times. Both terms may
            // have wrapped around, but their difference is small, so wrapping arithmetic gives it
            // exactly.
            let nows = (now & Receipt::BIRTH_MASK).wrapping_mul(tally.count);
            sums.ages = sums.ages.wrapping_add(nows.wrapping_sub(tally.births));
            if let Some(sample) = &origin.sample {
                let estimate = [bytes, tally.count].map(|it| it as f64 * f64::from(sample.weight));
                sums.weights.add(&sample.addresses, estimate);
            }
        }
    }
    let rows = rows.into_iter();
    let sites = rows.map(|((budget, kind, site), Sums { bytes, count, ages, weights })| CallSite {
        budget: Arc::clone(budget),
        kind,
        location: site.map(Location::to_string),
        bytes,
        count,
        mean_age: site.map(|_| Duration::from_millis(ages / count)),
        stacks: site.map_or_else(Vec::new, |site| {
            weights.spread(bytes, count, |addresses| symbols.frames_from(site, addresses))
        }),
    });
    sites.collect()
}

fn heaps(
    budgets: &[CountedBudget],
    samples: Vec<HeapSample>,
    symbols: &mut Symbols,
) -> Vec<CallSite> {
    let mut rows = BTreeMap::<(&Arc<str>, usize), (u64, Weights)>::new();
    let mut path_by_owner = HashMap::new();
    for budget in budgets {
        path_by_owner.entry(budget.node.owner_id()).or_insert(&budget.path);
        for (heap, bytes) in budget.own_heaps.into_iter().enumerate().filter(|it| it.1 > 0) {
            rows.entry((&budget.path, heap)).or_default().0 += bytes;
        }
    }
    for HeapSample { owner, heap, estimate, addresses } in samples {
        // A block that has outlived its budget counts in the nearest one that still lives.
        let path = owners::lineage(owner).find_map(|owner| path_by_owner.get(&owner));
        if let Some((_, weights)) = path.and_then(|&path| rows.get_mut(&(path, heap as usize))) {
            weights.add(&addresses, estimate);
        }
    }
    let sites = rows.into_iter().map(|((budget, heap), (bytes, weights))| {
        let stacks = weights.explain(bytes, |addresses| symbols.frames_above_allocator(addresses));
        CallSite {
            budget: Arc::clone(budget),
            kind: MemoryKind::Host,
            location: Some(HEAP_LOCATIONS[heap].to_owned()),
            bytes,
            count: stacks.iter().map(Stack::count).sum(),
            mean_age: None,
            stacks,
        }
    });
    sites.collect()
}
