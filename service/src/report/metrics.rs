//! Budgets as series of the `metrics` facade.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use metrics::{Label, counter, describe_counter, describe_gauge, gauge};
use pointer_core::{Budget, MemoryKind};

use super::series::{Families, Family, MetricKind, Row, Tenant};

/// Hands the series of [`prometheus_text`](super::prometheus_text) to the installed `metrics`
/// recorder.
///
/// The budgets that have series are the root, and those that are reached from the root by
/// [`get_or_create`](pointer_core::Budget::get_or_create) alone. All other budgets count in the series of
/// their ancestors.
///
/// When a budget with series is closed or disappears, its gauges are set one last time, to the
/// values of an empty budget without a limit. The `metrics` facade cannot delete a series; the
/// exporter's idle timeout does that. So that made-up names cannot fill the recorder, at most 20,000
/// budgets get series in a day. The last half of those places are for budgets that hold 1 MiB or more.
///
/// ```
/// # use pointer_service::report::*;
/// let mut publisher = MetricsPublisher::new();
/// publisher.publish(); // before each scrape, or on a timer
/// ```
#[derive(Debug, Default)]
pub struct MetricsPublisher {
    /// The figures that were last published for each path and kind of memory.
    published: BTreeMap<(String, MemoryKind), Tenant>,
    /// When each path was last published.
    places: HashMap<String, Instant>,
}

const MOST_PLACES: usize = 20_000;
const PLACE_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);
const LARGE_BYTES: u64 = 1 << 20;

impl MetricsPublisher {
    /// A publisher that has published nothing. Keep one for each recorder.
    pub fn new() -> Self {
        Self::default()
    }

    /// Publishes the figures of this instant. Allocations themselves never touch a metric.
    pub fn publish(&mut self) {
        let _entered = Budget::root().enter();
        let (mut ended, mut described) = (std::mem::take(&mut self.published), BTreeSet::new());
        // One budget at a time, so that thousands of them take little memory.
        let mut publish = |add: &dyn Fn(&mut Families)| {
            let mut families = Families::default();
            add(&mut families);
            families
                .iter()
                .for_each(|(family, rows)| record(family, rows, described.insert(family.name)));
        };
        let now = Instant::now();
        self.places.retain(|_, last| now - *last < PLACE_LIFETIME);
        for tenant in Tenant::all() {
            let most = if tenant.usage.used_bytes() >= LARGE_BYTES {
                MOST_PLACES
            } else {
                MOST_PLACES / 2 + 1
            };
            if self.places.len() >= most && !self.places.contains_key(&tenant.path) {
                continue;
            }
            self.places.insert(tenant.path.clone(), now);
            let key = (tenant.path.clone(), tenant.kind);
            // A new budget under an old name counts its refusals from 0, but a counter's series
            // must not fall. So publish only the refusals that this same budget has added since the
            // last time.
            let same_budget = ended.remove(&key).filter(|old| old.id == tenant.id);
            publish(&|families| {
                families.add_tenant(&tenant.with_refusals_since(same_budget.as_ref()))
            });
            self.published.insert(key, tenant);
        }
        ended
            .values()
            .for_each(|tenant| publish(&|families| families.add_tenant_gauges(&tenant.emptied())));
        publish(&Families::add_process);
    }
}

fn record(&Family { name, help, kind }: &Family, rows: &[Row], is_new: bool) {
    match kind {
        MetricKind::Gauge if is_new => describe_gauge!(name, help),
        _ if is_new => describe_counter!(name, help),
        _ => {}
    }
    for Row { labels, value } in rows {
        let labels: Vec<_> =
            labels.iter().map(|(key, text)| Label::new(*key, text.to_string())).collect();
        match kind {
            MetricKind::Gauge => gauge!(name, labels).set(*value),
            MetricKind::BudgetCounter => counter!(name, labels).increment(*value as u64),
            MetricKind::ProcessCounter => counter!(name, labels).absolute(*value as u64),
        }
    }
}
