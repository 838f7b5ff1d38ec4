//! The rows of a snapshot that say which line, or which heap, holds the bytes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use pointer_core::MemoryKind;
use pointer_core::extend::service::{HeapSample, HolderFigures, heap_account_lineage};
use pointer_core::heap::Heap;

use super::census::CountedBudget;
use super::stacks::{Context, Stack, Weights};
use super::symbols::Symbols;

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

    /// The [charged heap](pointer_core::heap) that this row stands for, if any. Such a row has no source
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
    let mut symbols = Symbols::default();
    let mut sites = source_lines(budgets, &mut symbols);
    sites.extend(heaps(budgets, samples, &mut symbols));
    sites.sort_by_key(|site| Reverse(site.bytes));
    sites
}

fn source_lines(budgets: &[CountedBudget], symbols: &mut Symbols) -> Vec<CallSite> {
    #[derive(Default)]
    struct Sums {
        bytes: u64,
        count: u64,
        ages: u128,
        weights: Weights,
    }

    let mut rows = BTreeMap::<(&Arc<str>, MemoryKind, Option<&Location<'_>>), Sums>::new();
    for budget in budgets {
        for &HolderFigures { kind, site, ref sample, bytes, count, mean_age } in &budget.holders {
            let sums = rows.entry((&budget.path, kind, site)).or_default();
            sums.bytes = sums.bytes.saturating_add(bytes);
            sums.count += count;
            sums.ages += mean_age.as_millis() * u128::from(count);
            if let Some(sample) = sample {
                let estimate = [bytes, count].map(|it| it as f64 * f64::from(sample.weight));
                sums.weights.add(&sample.addresses, Context::default(), estimate);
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
        mean_age: site.map(|_| Duration::from_millis((ages / u128::from(count)) as u64)),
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
    let mut path_by_account = HashMap::new();
    for budget in budgets {
        path_by_account.entry(budget.budget.heap_account()).or_insert(&budget.path);
        for (heap, bytes) in budget.own_heaps.into_iter().enumerate().filter(|it| it.1 > 0) {
            rows.entry((&budget.path, heap)).or_default().0 += bytes;
        }
    }
    for HeapSample { heap_account, heap, estimate, route, thread, addresses } in samples {
        // An allocation that has outlived its budget counts in the nearest one that still lives.
        let path = heap_account_lineage(heap_account).find_map(|id| path_by_account.get(&id));
        if let Some((_, weights)) = path.and_then(|&path| rows.get_mut(&(path, heap as usize))) {
            weights.add(&addresses, Context { route, thread }, estimate);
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
