//! Saving snapshots and reports, and reading them back.

use std::time::{Duration, UNIX_EPOCH};

use natptr::ErrorKind;
use natptr::MemoryKind::{Device, Host};
use natptr::prelude::*;
use natptr::report::{Report, Snapshot};

use crate::support::*;

/// Files like this are on operators' disks. It never changes.
const VERSION_1: &str = include_str!("fixtures/report-v1.json");

#[test]
fn version_1_is_read() {
    let report = Report::from_json(VERSION_1).unwrap();
    assert_eq!((report.rust_heap_bytes(), report.unexplained_bytes()), (None, Some(3_805_696)));
    assert_eq!(report.unexplained_device_bytes(0), Some(4952));

    let snapshot = Snapshot::from_json(VERSION_1).unwrap();
    assert_eq!(snapshot.taken_at(), UNIX_EPOCH + Duration::from_millis(1_700_000_000_123));
    let host = snapshot.usage(Host);
    let bytes = [host.used_bytes(), host.pending_bytes(), host.peak_bytes(), host.limit().unwrap()];
    assert_eq!(bytes, [4 * MIB, 64, 4_259_840, 256 * MIB]);
    assert_eq!([host.count(), host.refusals(), host.waiters()], [4, 2, 1]);
    assert_eq!(snapshot.usage(Device(0)).cached_bytes(), 2048);
    let site = &snapshot.call_sites()[0];
    assert_eq!(site.mean_age(), Some(Duration::from_millis(61_500)));
    assert_eq!(site.stacks()[0].frames()[0].to_string(), "app::cache::insert at src/cache.rs:41");
}

#[test]
fn version_1_is_written() {
    let compact: String = VERSION_1.split_whitespace().collect();
    assert_eq!(Report::from_json(VERSION_1).unwrap().to_json(), compact);
}

/// The example service of commit 60ad5fb saved this one, with heaps, stacks and a history.
#[test]
fn a_report_of_a_released_service_opens_whole() {
    let saved = include_str!("fixtures/report-v1-service.json");
    let report = Report::from_json(saved).unwrap();
    assert_eq!(report.to_json(), saved);
    assert!(report.to_string().contains("service::leaks::leak_in_a_collection"));
}

#[test]
fn the_table_shows_unknown_figures_as_unknown() {
    let table = Report::from_json(VERSION_1).unwrap().to_string();
    assert_eq!(table, include_str!("fixtures/report-v1.txt"));
}

#[test]
fn a_live_report_survives_the_round_trip() {
    let report = Report::take().with_device_bytes(1, None);
    let read = Report::from_json(&report.to_json()).unwrap();
    assert_eq!((read.to_json(), read.to_string()), (report.to_json(), report.to_string()));
    assert!(read.snapshot().since(report.snapshot()).is_empty());
}

#[test]
fn hostile_names_come_back_as_they_were() {
    let top = Budget::root().child("json");
    let tenants = hostile_tenants(&top);
    let read = Snapshot::from_json(&Snapshot::of(&top).to_json()).unwrap();
    for (tenant, held) in tenants {
        let budget = read.budgets().iter().find(|budget| budget.path() == tenant.path()).unwrap();
        assert_eq!((budget.name(), budget.usage(Host).used_bytes()), (tenant.name(), held.bytes()));
    }
}

#[test]
fn new_fields_and_a_windows_editor_do_no_harm() {
    let edited = VERSION_1.replace("\"count\"", "\"later\": [1], \"count\"").replace('\n', "\r\n");
    let read = Report::from_json(&format!("\u{feff}{edited}")).unwrap();
    assert_eq!(read.to_json(), Report::from_json(VERSION_1).unwrap().to_json());
}

#[test]
fn other_versions_and_damaged_files_are_named() {
    let error =
        Snapshot::from_json(r#"{"format": "natptr", "version": 2, "budgets": 0}"#).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.to_string().contains("version 2"));
    for (text, cause) in [
        ("", "EOF"),
        (&VERSION_1[..900], "EOF"),
        (&VERSION_1.replace("\"version\": 1,", ""), "missing field `version`"),
        (&VERSION_1.replace("natptr", "other"), "\"other\""),
        (&VERSION_1.replace("device0", "disk"), "\"disk\" is not a kind of memory at line 21"),
        (&VERSION_1.replace("4259840", "-1"), "line 19"),
        (&Snapshot::take().to_json(), "not a report"),
    ] {
        let error = Report::from_json(text).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn extreme_figures_do_not_overflow() {
    let largest = u64::MAX.to_string();
    let text = ["4194304", "1000000", "61500", "1700000000123"]
        .iter()
        .fold(VERSION_1.to_owned(), |text, figure| text.replace(figure, &largest));
    let report = Report::from_json(&text).unwrap();
    assert_eq!(report.unexplained_bytes(), Some(i64::MIN));
    assert!(report.to_string().contains("-9,223,372,036,854,775,808"));
    let difference = report.snapshot().since(&Snapshot::from_json(VERSION_1).unwrap());
    assert_eq!(difference.budgets()[0].bytes(), i64::MAX);
}
