//! The heaps in snapshots, reports, metrics and profiles.

use natptr::heap::Heap;
use natptr::prelude::*;
use natptr::report::{Report, Snapshot};

use crate::support::*;

#[test]
fn a_snapshot_shows_the_heap_apart_and_its_rows_add_up() {
    let tenant = tenant();
    let request = tenant.child("request");
    let before = Snapshot::of(&tenant);
    let _held = (
        inside(&tenant, || bytes(1000)),
        inside(&request, || bytes(200)),
        inside(&tenant.child("ended"), || bytes(30)),
        request.reserve(MemoryKind::Host, 4).unwrap(),
    );
    let snapshot = inside(&tenant, || Snapshot::of(&tenant));
    let usage = snapshot.usage(MemoryKind::Host);
    assert_eq!((usage.heap_bytes(Heap::Rust), usage.pointer_bytes()), (1280, 4));
    assert_eq!(usage, tenant.usage(MemoryKind::Host));

    let rows = snapshot.call_sites().iter().map(|row| (row.budget(), row.heap(), row.bytes()));
    let (above, below) = ("process/tenant", "process/tenant/request");
    let rust = Some(Heap::Rust);
    assert!(
        rows.eq([(above, rust, cost(1000) + cost(30)), (below, rust, cost(200)), (below, None, 4)]),
        "{snapshot}"
    );
    assert_eq!(snapshot.since(&before).call_sites()[0].location(), Some("(Rust heap)"));
    assert!(snapshot.to_string().contains("used  Rust heap  limit"), "{snapshot}");

    #[cfg(feature = "json")]
    {
        let saved = Snapshot::from_json(&snapshot.to_json()).unwrap();
        assert_eq!(saved.to_string(), snapshot.to_string());
        assert_eq!(saved.call_sites()[0].heap(), rust);
    }
}

#[test]
fn the_report_counts_each_byte_once() {
    alone(|| {
        let before = Report::take();
        let pointer = BytePointer::new(32 << 20).unwrap();
        pointer.write().unwrap().fill(1);
        let _rust = std::hint::black_box(vec![1_u8; 16 << 20]);
        let after = Report::take();
        assert_eq!(
            (after.rust_heap_bytes().unwrap() - before.rust_heap_bytes().unwrap()) / MIB,
            16
        );
        assert_eq!(
            after.c_heap_bytes().is_some(),
            cfg!(all(target_os = "linux", target_env = "gnu"))
        );
        assert!(after.c_heap_bytes() < Some(MIB));
        let unexplained = after.unexplained_bytes().unwrap() - before.unexplained_bytes().unwrap();
        assert!(unexplained.unsigned_abs() < 4 * MIB, "{after}");
    });
}

#[cfg(feature = "metrics")]
#[test]
fn metrics_have_a_series_for_each_heap() {
    let tenant = Budget::root().get_or_create("metered");
    let _allocation = inside(&tenant.child("request"), || bytes(1234));
    let recorder = metrics_exporter_prometheus::PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&recorder, || natptr::report::MetricsPublisher::new().publish());
    let text = recorder.handle().render();
    let series = r#"natptr_heap_bytes{budget="process/metered",kind="host",heap="rust"} 1248"#;
    assert!(text.lines().any(|line| line == series), "{text}");
}

#[cfg(feature = "stacks")]
mod stacks {
    use super::*;

    #[inline(never)]
    fn leak_in_rust(into: &mut Vec<Vec<u8>>) {
        into.extend(std::iter::repeat_n(vec![0; 1000], 20_000));
    }

    /// The innermost function and the bytes of each stack of `budget`'s largest row.
    fn stacks_of(budget: &Budget) -> Vec<(String, u64)> {
        let snapshot = Snapshot::of(budget);
        let row = &snapshot.call_sites()[0];
        assert_eq!(row.stacks().iter().map(|stack| stack.bytes()).sum::<u64>(), row.bytes());
        row.stacks().iter().map(|it| (it.frames()[0].function().to_owned(), it.bytes())).collect()
    }

    #[test]
    fn a_leak_in_a_collection_is_put_on_its_function_and_tenant() {
        alone(|| {
            let (tenant, mut leaked) = (tenant(), Vec::new());
            let _before_sampling = inside(&tenant, || bytes(8 * MIB));
            natptr::set_stack_sampling(Some(32 << 10));
            inside(&tenant.child("request"), || leak_in_rust(&mut leaked));
            let stacks = stacks_of(&tenant);
            assert!(stacks[0].0.contains("leak_in_rust"), "{stacks:?}");
            assert!((15 * MIB..24 * MIB).contains(&stacks[0].1), "{stacks:?}");
            assert_eq!(stacks[1].0, "(not sampled)");

            drop(leaked);
            assert!(Snapshot::of(&tenant).call_sites()[0].stacks().is_empty());
        });
    }

    #[cfg(all(target_os = "linux", target_env = "gnu", not(target_feature = "crt-static")))]
    #[test]
    fn a_leak_in_a_c_library_is_put_on_its_function_and_tenant() {
        alone(|| {
            let (tenant, leak) = (tenant(), crate::c_heap::LIBRARY.leak_in_c);
            natptr::set_stack_sampling(Some(32 << 10));
            // SAFETY: the function accepts any sizes.
            inside(&tenant, || unsafe { leak(20_000, 1000) });
            let stacks = stacks_of(&tenant);
            assert!(stacks[0].0 == "leak_in_c" && stacks[0].1 > 15 * MIB, "{stacks:?}");
        });
    }
}
