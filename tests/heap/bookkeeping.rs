//! What the ledger and its snapshots take from the Rust heap.

use natptr::prelude::*;
use natptr::report::{Report, Snapshot};

use crate::support::*;

fn heap_bytes() -> u64 {
    Report::take().rust_heap_bytes().unwrap()
}

#[test]
fn a_long_name_is_not_repeated_for_each_budget_below_it() {
    alone(|| {
        let name = "n".repeat(100_000);
        let tenant = Budget::root().child(&name);
        assert_ne!(tenant.path(), Budget::root().child(name.clone() + "!").path());
        let empty = Snapshot::of(&tenant);
        let _held: Vec<_> = (0..10_000)
            .map(|at| tenant.child(at.to_string()).reserve(MemoryKind::Host, 1).unwrap())
            .collect();

        let before = heap_bytes();
        let snapshot = Snapshot::of(&tenant);
        let (difference, table) = (snapshot.since(&empty), snapshot.to_string());
        assert!(heap_bytes() - before < 30 * MIB);
        assert_eq!((snapshot.budgets()[0].name(), difference.budgets().len()), (&*name, 10_001));
        assert_eq!(table.lines().count(), 10_002);
    });
}

#[cfg(feature = "json")]
#[test]
fn a_long_path_in_a_saved_snapshot_is_kept_once() {
    alone(|| {
        let usage = (0..10_000).map(|ordinal| {
            format!(
                r#"{{"kind":"device{ordinal}","used_bytes":1,"pending_bytes":0,"cached_bytes":0,
                "peak_bytes":1,"count":1,"refusals":0,"waiters":0}}"#
            )
        });
        let (path, usage) = ("p".repeat(100_000), usage.collect::<Vec<_>>().join(","));
        let saved = format!(
            r#"{{"format":"natptr","version":1,"taken_at_unix_ms":0,"call_sites":[],
            "budgets":[{{"id":0,"name":"n","path":"{path}","usage":[{usage}]}}]}}"#
        );
        let (empty, before) = (Snapshot::of(&Budget::root().child("empty")), heap_bytes());
        let snapshot = Snapshot::from_json(&saved).unwrap();
        let difference = snapshot.since(&empty);
        assert!(heap_bytes() - before < 10 * MIB);
        assert_eq!(
            (difference.budgets().len(), difference.budgets()[0].budget()),
            (10_000, &*path)
        );
        assert!((difference.to_string().len() as u64) < 50 * MIB);
    });
}

#[test]
fn request_budgets_leave_nothing_on_the_heap() {
    alone(|| {
        let heap_after = |requests| {
            for number in 0..requests {
                let request = Budget::root().child(format!("request-{number}"));
                request.set_limit(Some(4096));
                drop(BytePointer::new_in(1000, &request).unwrap());
            }
            heap_bytes()
        };
        let before = heap_after(10);
        assert!(heap_after(20_000) < before + 4096);
    });
}

#[test]
fn the_rust_heap_is_exact_across_threads() {
    alone(|| {
        let before = heap_bytes();
        let grow = || {
            let mut bytes = vec![0_u8; 1000];
            bytes.reserve_exact(99_000);
            bytes
        };
        let threads: Vec<_> = (0..100).map(|_| std::thread::spawn(grow)).collect();
        let vectors: Vec<_> = threads.into_iter().map(|thread| thread.join().unwrap()).collect();
        assert!(heap_bytes().abs_diff(before + 100 * 100_000) < 10_000);
        drop(vectors);
        assert!(Vec::<u8>::new().try_reserve(1 << 60).is_err());
        assert!(heap_bytes().abs_diff(before) < 10_000);
    });
}
