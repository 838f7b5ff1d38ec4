//! The metrics: their names, labels and values, for whichever output shows them.

use std::collections::BTreeMap;
use std::sync::Arc;

use pointer_core::extend::service::{Observed, Reason, blame, is_metered};
use pointer_core::heap::Heap;
use pointer_core::{Budget, MemoryKind, Usage, fault_count};

use super::affordable;
use super::reconcile::Measured;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum MetricKind {
    Gauge,
    /// A counter of one budget. It starts again from 0 when a new budget takes an old one's name.
    BudgetCounter,
    ProcessCounter,
}

/// All series of one name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Family {
    pub(super) name: &'static str,
    pub(super) help: &'static str,
    pub(super) kind: MetricKind,
}

pub(super) struct Row {
    pub(super) labels: Vec<(&'static str, Arc<str>)>,
    pub(super) value: f64,
}

/// The figures of one kind of memory in a budget that has series.
#[derive(Clone, Debug)]
pub(super) struct Tenant {
    pub(super) path: String,
    pub(super) kind: MemoryKind,
    pub(super) id: u64,
    pub(super) usage: Usage,
    refusals: [u64; Reason::ALL.len()],
}

impl Tenant {
    /// The root, and the budgets that are reached from it by `get_or_create` alone.
    #[cfg(feature = "metrics")]
    pub(super) fn all() -> Vec<Self> {
        Observed::tenants().iter().flat_map(Self::of).collect()
    }

    /// The root, and the budgets that are reached from it by `get_or_create` alone. If memory is
    /// short, only the largest of them.
    pub(super) fn affordable() -> Vec<Self> {
        let budgets = Observed::tenants();
        let are_kept = affordable::among_largest(&budgets, affordable::budgets(budgets.len()));
        let kept = budgets.iter().zip(are_kept).filter_map(|(it, is_kept)| is_kept.then_some(it));
        kept.flat_map(Self::of).collect()
    }

    fn of(budget: &Observed) -> impl Iterator<Item = Self> {
        budget.kinds().map(|kind| Self {
            path: budget.path(),
            kind,
            id: budget.id(),
            usage: budget.usage(kind),
            refusals: budget.refusals(kind),
        })
    }

    #[cfg(feature = "metrics")]
    pub(super) fn with_refusals_since(&self, earlier: Option<&Self>) -> Self {
        let new = |at: usize| self.refusals[at] - earlier.map_or(0, |earlier| earlier.refusals[at]);
        Self { refusals: std::array::from_fn(new), ..self.clone() }
    }

    #[cfg(feature = "metrics")]
    pub(super) fn emptied(&self) -> Self {
        Self { usage: Usage::default(), ..self.clone() }
    }

    fn labels(&self) -> Vec<(&'static str, Arc<str>)> {
        vec![("budget", self.path.as_str().into()), ("kind", self.kind.to_string().into())]
    }
}

#[derive(Default)]
pub(super) struct Families(BTreeMap<Family, Vec<Row>>);

impl Families {
    pub(super) fn iter(&self) -> impl Iterator<Item = (&Family, &Vec<Row>)> {
        self.0.iter()
    }

    fn add(
        &mut self,
        kind: MetricKind,
        [name, help]: [&'static str; 2],
        labels: Vec<(&'static str, Arc<str>)>,
        value: f64,
    ) {
        self.0.entry(Family { name, help, kind }).or_default().push(Row { labels, value });
    }

    pub(super) fn add_tenant(&mut self, tenant: &Tenant) {
        const ALL: [&str; 2] =
            ["natptr_refusals_total", "Requests in the budget or below it that were refused."];
        const BY_REASON: [&str; 2] =
            ["natptr_refusals_by_reason_total", "The same refusals, by what was in their way."];
        self.add_tenant_gauges(tenant);
        self.add(
            MetricKind::BudgetCounter,
            ALL,
            tenant.labels(),
            tenant.refusals.iter().sum::<u64>() as f64,
        );
        // A series for each reason and each of thousands of tenants would be mostly zeros. So only
        // the root shows a reason that has no refusals.
        let counts = Reason::ALL.into_iter().zip(tenant.refusals);
        for (reason, count) in counts.filter(|&(_, count)| count > 0 || tenant.id == 0) {
            let labels = [tenant.labels(), vec![("reason", reason.label().into())]].concat();
            self.add(MetricKind::BudgetCounter, BY_REASON, labels, count as f64);
        }
    }

    pub(super) fn add_tenant_gauges(&mut self, tenant: &Tenant) {
        const HEAP: [&str; 2] =
            ["natptr_heap_bytes", "Used bytes that are in the Rust heap or in the C heap."];
        let (usage, labels) = (tenant.usage, tenant.labels());
        for (name, help, figure) in [
            (
                "natptr_used_bytes",
                "Bytes charged to the budget and below it.",
                Some(usage.used_bytes()),
            ),
            ("natptr_limit_bytes", "The budget's own limit.", usage.limit()),
            (
                "natptr_peak_bytes",
                "The most that the budget ever admitted.",
                Some(usage.peak_bytes()),
            ),
            (
                "natptr_pending_bytes",
                "Used bytes that are released but not freed.",
                Some(usage.pending_bytes()),
            ),
            (
                "natptr_cached_bytes",
                "Free device or pinned bytes kept for reuse.",
                Some(usage.cached_bytes()),
            ),
            ("natptr_allocations", "Live allocations and reservations.", Some(usage.count())),
            ("natptr_waiters", "Callers that wait for room in the budget.", Some(usage.waiters())),
        ] {
            self.add(MetricKind::Gauge, [name, help], labels.clone(), or_infinite(figure));
        }
        for heap in
            Heap::BOTH.into_iter().filter(|&it| tenant.kind == MemoryKind::Host && is_metered(it))
        {
            let labels = [&labels[..], &[("heap", heap.label().into())]].concat();
            self.add(MetricKind::Gauge, HEAP, labels, usage.heap_bytes(heap) as f64);
        }
    }

    pub(super) fn add_process(&mut self) {
        const FAULTS: [&str; 2] =
            ["natptr_faults_total", "Failures that had no caller to return to."];
        let root = Budget::root().usage(MemoryKind::Host);
        let measured = Measured::take(&root);
        let bytes = |figure: Option<u64>| figure.map(|bytes| bytes as f64);
        let signed = |figure: Option<i64>| figure.map(|bytes| bytes as f64);
        let cgroup_limit =
            measured.cgroup_used_bytes.map(|_| or_infinite(measured.cgroup_limit_bytes));
        for (name, help, figure) in [
            (
                "natptr_physical_bytes",
                "Resident less shared bytes.",
                bytes(measured.physical_bytes),
            ),
            (
                "natptr_physical_limit_bytes",
                "The limit on the physical bytes.",
                Some(or_infinite(measured.max_physical_bytes)),
            ),
            (
                "natptr_physical_counted_bytes",
                "What counts against the tightest limit.",
                bytes(measured.counted_bytes),
            ),
            (
                "natptr_physical_room_bytes",
                "What the tightest limit would still admit.",
                signed(measured.room_bytes),
            ),
            (
                "natptr_overflow_bytes",
                "Disk space that the heaps have overflowed to.",
                bytes(measured.overflow_bytes),
            ),
            (
                "natptr_unowned_bytes",
                "Charged host bytes that belong to no tenant.",
                bytes(measured.unowned_bytes),
            ),
            (
                "natptr_offenders",
                "Budgets that are blamed for a shortage of physical memory.",
                Some(blame::offenders().len() as f64),
            ),
            (
                "natptr_rust_heap_bytes",
                "Live bytes of the Rust heap.",
                bytes(measured.rust_heap_bytes),
            ),
            (
                "natptr_c_heap_bytes",
                "Live bytes of C and C++ libraries.",
                bytes(measured.c_heap_bytes(&root)),
            ),
            (
                "natptr_retained_bytes",
                "Free bytes that the allocators keep resident.",
                bytes(measured.allocator_retained_bytes),
            ),
            (
                "natptr_unexplained_bytes",
                "Physical bytes that no account explains.",
                signed(measured.unexplained_bytes(&root)),
            ),
            (
                "natptr_cgroup_used_bytes",
                "What the kernel charges to the cgroup.",
                bytes(measured.cgroup_used_bytes),
            ),
            (
                "natptr_cgroup_page_cache_bytes",
                "The cgroup's page cache.",
                bytes(measured.cgroup_page_cache_bytes),
            ),
            (
                "natptr_cgroup_limit_bytes",
                "The tightest limit of the cgroup and its ancestors.",
                cgroup_limit,
            ),
        ] {
            // What is unknown has no series.
            figure
                .into_iter()
                .for_each(|value| self.add(MetricKind::Gauge, [name, help], Vec::new(), value));
        }
        self.add(MetricKind::ProcessCounter, FAULTS, Vec::new(), fault_count() as f64);
    }
}

fn or_infinite(limit: Option<u64>) -> f64 {
    limit.map_or(f64::INFINITY, |bytes| bytes as f64)
}
