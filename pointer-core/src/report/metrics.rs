//! Budgets as series of the `metrics` facade.

use std::collections::BTreeMap;

use metrics::{Label, counter, describe_counter, describe_gauge, gauge};

use super::reconcile::rust_heap_bytes;
use crate::base::faults::fault_count;
use crate::base::refusal::{Heap, MemoryKind};
use crate::budget::admission::guard::ledger;
use crate::budget::admission::physical::max_physical_bytes;
use crate::budget::ledger::tree::{Flag, Node};
use crate::budget::meter::is_metered;
use crate::budget::{Budget, Usage};
use crate::os::process::physical_bytes;

/// A name, its help text and its figure. `None` is a limit that is not set.
type BudgetGauge = (&'static str, &'static str, fn(&Usage) -> Option<u64>);

const BUDGET_GAUGES: [BudgetGauge; 7] = [
    ("natptr_used_bytes", "Bytes charged to the budget and below it.", |u| Some(u.used)),
    ("natptr_limit_bytes", "The budget's own limit.", |u| u.limit),
    ("natptr_peak_bytes", "The most that the budget ever admitted.", |u| Some(u.peak)),
    ("natptr_pending_bytes", "Used bytes that are released but not freed.", |u| Some(u.pending)),
    ("natptr_cached_bytes", "Free device or pinned bytes kept for reuse.", |u| Some(u.cached)),
    ("natptr_allocations", "Live allocations and reservations.", |u| Some(u.count)),
    ("natptr_waiters", "Callers that wait for room in the budget.", |u| Some(u.waiters)),
];
const HEAP: &str = "natptr_heap_bytes";
const REFUSALS: &str = "natptr_refusals_total";
const FAULTS: &str = "natptr_faults_total";

/// A budget's path and a kind of memory.
type Series = (String, MemoryKind);

/// Hands the budgets' figures to the installed `metrics` recorder.
///
/// Only the root has series, and the budgets that are reached from it by
/// [`get_or_create`](crate::Budget::get_or_create) alone. All others count in their ancestors'.
///
/// When such a budget is closed or disappears, its gauges are set once more, to an empty budget
/// without a limit, and then never again. The facade cannot delete a series; the exporter's idle
/// timeout does that.
///
/// ```
/// # use pointer_core::report::*;
/// let mut publisher = MetricsPublisher::new();
/// publisher.publish(); // before each scrape, or on a timer
/// ```
#[derive(Debug, Default)]
pub struct MetricsPublisher {
    /// The serial number of each series' budget, and its refusals, as last published.
    published: BTreeMap<Series, (u64, u64)>,
}

impl MetricsPublisher {
    /// A publisher that has published nothing. Keep one for each recorder.
    pub fn new() -> Self {
        Self::default()
    }

    /// Publishes the figures of this instant. Allocations themselves never touch a metric.
    pub fn publish(&mut self) {
        let _entered = Budget::root().enter();
        for (name, help, _) in BUDGET_GAUGES {
            describe_gauge!(name, help);
        }
        describe_gauge!(HEAP, "Used bytes that are in the Rust heap or in the C heap.");
        describe_counter!(REFUSALS, "Requests in the budget or below it that were refused.");
        let mut ended = std::mem::take(&mut self.published);
        for (series, serial, usage) in tenant_usage() {
            // A new budget under an old name counts from 0, but its series must not fall.
            let same_budget = ended.remove(&series).filter(|&(old, _)| old == serial);
            let new_refusals = usage.refusals - same_budget.map_or(0, |(_, refusals)| refusals);
            counter!(REFUSALS, labels(&series)).increment(new_refusals);
            set_gauges(&series, &usage);
            self.published.insert(series, (serial, usage.refusals));
        }
        for series in ended.keys() {
            set_gauges(series, &Usage::default());
        }
        publish_process();
    }
}

fn tenant_usage() -> Vec<(Series, u64, Usage)> {
    let (mut rows, mut ledger) = (Vec::new(), ledger());
    for node in Node::root().subtree(|node| node.has(Flag::Tenant)) {
        let path = node.path();
        for level in node.levels() {
            let series = (path.clone(), level.account.kind);
            rows.push((series, node.serial, Usage::read(&mut ledger, level)));
        }
    }
    rows
}

fn labels((path, kind): &Series) -> Vec<Label> {
    vec![Label::new("budget", path.clone()), Label::new("kind", kind.to_string())]
}

fn set_gauges(series: &Series, usage: &Usage) {
    for (name, _, figure) in BUDGET_GAUGES {
        gauge!(name, labels(series)).set(or_infinite(figure(usage)));
    }
    for heap in Heap::BOTH.into_iter().filter(|&it| series.1 == MemoryKind::Host && is_metered(it))
    {
        let labels = [labels(series), vec![Label::new("heap", heap.label())]].concat();
        gauge!(HEAP, labels).set(usage.heap_bytes(heap) as f64);
    }
}

fn or_infinite(limit: Option<u64>) -> f64 {
    limit.map_or(f64::INFINITY, |bytes| bytes as f64)
}

fn publish_process() {
    let (physical, heap) =
        (physical_bytes().ok(), rust_heap_bytes(&Budget::root().usage(MemoryKind::Host)));
    let limit = or_infinite(max_physical_bytes());
    let gauges = [
        ("natptr_physical_bytes", "Resident less shared bytes.", physical.map(|n| n as f64)),
        ("natptr_physical_limit_bytes", "The limit on the physical bytes.", Some(limit)),
        ("natptr_rust_heap_bytes", "Live bytes of the Rust heap.", heap.map(|n| n as f64)),
    ];
    for (name, help, figure) in gauges {
        // What is unknown has no series.
        if let Some(figure) = figure {
            describe_gauge!(name, help);
            gauge!(name).set(figure);
        }
    }
    describe_counter!(FAULTS, "Failures that had no caller to return to.");
    counter!(FAULTS).absolute(fault_count());
}
