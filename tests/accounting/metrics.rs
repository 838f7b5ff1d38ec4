//! The series that a Prometheus exporter shows.

use std::time::Duration;

use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};
use natptr::MemoryKind::{Device, Host};
use natptr::prelude::*;
use natptr::report::MetricsPublisher;

use crate::support::*;

struct Scraper(PrometheusRecorder, MetricsPublisher);

impl Scraper {
    fn new() -> Self {
        Self(PrometheusBuilder::new().build_recorder(), MetricsPublisher::new())
    }

    fn scrape(&mut self) -> String {
        metrics::with_local_recorder(&self.0, || self.1.publish());
        self.0.handle().render()
    }
}

#[track_caller]
fn value(page: &str, name: &str, path: &str, kind: MemoryKind) -> f64 {
    let series =
        format!("natptr_{name}{{budget=\"{}\",kind=\"{kind}\"}} ", path.replace('"', "\\\""));
    let values: Vec<_> = page.lines().filter_map(|line| line.strip_prefix(&series)).collect();
    assert_eq!(values.len(), 1, "{series} in\n{page}");
    values[0].parse().unwrap()
}

fn series_count(page: &str) -> usize {
    page.lines().filter(|line| line.starts_with("natptr_used_bytes{")).count()
}

#[test]
fn requests_count_in_their_tenant_and_add_no_series() {
    alone(|| {
        let tenant = Budget::root().get_or_create("tenant");
        tenant.set_limit(Some(5000));
        let request =
            |number| hold(&tenant.child(format!("request-{number}")).get_or_create("part"), 3);
        let _requests: Vec<_> = (0..1000).map(request).collect();
        let _on_device = tenant.reserve(Device(1), 77).unwrap();
        assert!(tenant.reserve(Host, 2001).is_err());

        let page = Scraper::new().scrape();
        assert_eq!(series_count(&page), 4);
        let names = ["used_bytes", "limit_bytes", "allocations", "refusals_total"];
        let figures = |kind| names.map(|name| value(&page, name, "process/tenant", kind));
        assert_eq!(figures(Host), [3000.0, 5000.0, 1000.0, 1.0]);
        assert_eq!(figures(Device(1)), [77.0, f64::INFINITY, 1.0, 0.0]);
        assert!(
            page.contains("\nnatptr_physical_bytes ") && page.contains("\nnatptr_faults_total 0")
        );
    });
}

#[test]
fn hostile_names_get_one_series_each() {
    alone(|| {
        let tenants = hostile_tenants(&Budget::root());
        let page = Scraper::new().scrape();
        for (tenant, held) in &tenants {
            assert_eq!(value(&page, "used_bytes", &tenant.path(), Host), held.bytes() as f64);
        }
        let is_sound =
            |line: &str| line.is_empty() || line.starts_with("# ") || line.starts_with("natptr_");
        assert!(page.lines().all(is_sound), "{page}");
    });
}

#[test]
fn a_closed_tenant_reads_as_empty_and_its_counter_never_falls() {
    alone(|| {
        let mut scraper = Scraper::new();
        let mut figures = || {
            let page = scraper.scrape();
            ["used_bytes", "refusals_total"].map(|name| value(&page, name, "process/tenant", Host))
        };
        for (refusals, total) in [(3, 3.0), (1, 4.0)] {
            let tenant = Budget::root().get_or_create("tenant");
            tenant.set_limit(Some(10));
            let held = hold(&tenant, 10);
            assert!((0..refusals).all(|_| tenant.reserve(Host, 1).is_err()));
            assert_eq!([figures(), figures()], [[10.0, total]; 2]);
            drop(held);
            tenant.close().unwrap();
            assert_eq!(figures(), [0.0, total]);
        }
    });
}

#[test]
fn an_idle_timeout_ends_the_series_of_a_closed_tenant_only() {
    const TIMEOUT: Duration = Duration::from_millis(20);
    alone(|| {
        let exporter =
            PrometheusBuilder::new().idle_timeout(metrics_util::MetricKindMask::ALL, Some(TIMEOUT));
        let mut scraper = Scraper(exporter.build_recorder(), MetricsPublisher::new());
        for name in ["gone", "idle"] {
            Budget::root().get_or_create(name).set_limit(Some(10));
        }
        assert_eq!(series_count(&scraper.scrape()), 3);
        Budget::root().get_or_create("gone").close().unwrap();
        scraper.scrape();
        std::thread::sleep(5 * TIMEOUT);
        let page = scraper.scrape();
        assert!(!page.contains("gone"), "{page}");
        assert_eq!(value(&page, "refusals_total", "process/idle", Host), 0.0);
    });
}

#[test]
fn tenants_that_come_and_go_cannot_fill_the_recorder() {
    crate::process::alone(|| {
        let recorder = metrics_exporter_prometheus::PrometheusBuilder::new().build_recorder();
        let mut publisher = natptr::report::MetricsPublisher::new();
        for round in 0..12 {
            let tenant = |number| Budget::root().get_or_create(format!("{round}-{number}"));
            let _held: Vec<_> =
                (0..1000).map(|it| hold(&tenant(it), if it == 0 { 1 << 20 } else { 1 })).collect();
            metrics::with_local_recorder(&recorder, || publisher.publish());
        }
        let text = recorder.handle().render();
        let series = text.lines().filter(|line| line.starts_with("natptr_used_bytes"));
        assert!(series.count() == 10_003 && text.contains("process/11-0"));
    });
}
