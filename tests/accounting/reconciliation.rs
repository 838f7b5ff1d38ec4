//! The report beside what the system measures.

use std::hint::black_box;

use natptr::MemoryKind::{Device, Pinned};
use natptr::prelude::*;
use natptr::report::Report;

use crate::support::*;

/// How many MiB the physical, free and unexplained bytes have grown.
fn growth(before: &Report) -> [i64; 3] {
    let figures = |report: &Report| {
        let known = [report.physical_bytes(), report.allocator_free_bytes()];
        let [physical, free] = known.map(|bytes| bytes.unwrap() as i64);
        [physical, free, report.unexplained_bytes().unwrap()]
    };
    let (before, after) = (figures(before), figures(&Report::take()));
    // In steps of 8, because headers and huge pages add a little.
    std::array::from_fn(|at| {
        8 * ((after[at] - before[at]) as f64 / (8 * MIB) as f64).round() as i64
    })
}

#[test]
#[cfg_attr(
    not(all(target_os = "linux", target_env = "gnu")),
    ignore = "needs the figures of glibc's allocator"
)]
fn each_kind_of_memory_shows_in_its_own_row() {
    alone(|| {
        let before = Report::take();
        let accounted = touched(64 * MIB);
        assert_eq!(growth(&before), [64, 0, 0]);
        let rust = black_box(vec![1_u8; 48 << 20]);
        assert_eq!(growth(&before), [112, 0, 48]);
        let from_c = natptr::malloc(40 << 20).unwrap();
        natptr::memset(&from_c, 1, 40 << 20).unwrap();
        assert_eq!(growth(&before), [152, 0, 88]);

        drop((accounted, rust));
        natptr::free(&from_c).unwrap();
        let mut blocks: Vec<_> = (0..2048).map(|_| touched(16 << 10)).collect();
        // The newest block keeps the allocator from giving the others back.
        blocks.drain(..2047);
        assert_eq!(growth(&before), [32, 32, 0]);
    });
}

#[test]
fn a_device_without_a_measurement_is_unknown_and_not_zero() {
    alone(|| {
        let root = Budget::root();
        let _held =
            [(Device(0), 1000), (Device(1), 7), (Pinned, 9)].map(|(kind, n)| root.reserve(kind, n));
        assert!(natptr::extend::cache::add_cached(Device(0), 200));
        let report = Report::take().with_device_bytes(0, Some(5000)).with_device_bytes(2, None);

        let figures = |at| (at, report.device_bytes(at), report.unexplained_device_bytes(at));
        let expected = [(0, Some(5000), Some(3800)), (1, None, None), (2, None, None)];
        assert_eq!(report.devices().map(figures).collect::<Vec<_>>(), expected);
        let text = report.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
        for rows in [
            "9 pinned, accounted 0 pinned, cached",
            "5,000 device0, measured for this process 1,000 accounted 200 cached 3,800 unexplained",
            "unknown device1, measured for this process 7 accounted 0 cached unknown unexplained",
        ] {
            assert!(text.contains(rows), "{report}");
        }
    });
}

#[test]
#[cfg_attr(
    not(all(target_os = "linux", target_env = "gnu")),
    ignore = "needs the figures of glibc's allocator"
)]
fn neither_a_trim_nor_an_unwritten_pointer_is_unexplained() {
    alone(|| {
        let in_mib = |bytes: u64| (bytes + MIB / 2) / MIB;
        let mut blocks: Vec<_> = (0..3200).map(|_| touched(64 << 10)).collect();
        let _survivors: Vec<_> = blocks.iter().skip(99).step_by(100).cloned().collect();
        blocks.clear();
        let _unwritten = BytePointer::new(300 << 20).unwrap();
        for retained in [190..=200, 0..=2] {
            let report = Report::take();
            assert!(
                retained.contains(&in_mib(report.allocator_retained_bytes().unwrap())),
                "{report}"
            );
            assert_eq!(in_mib(report.unwritten_bytes().unwrap()), 300);
            assert!(report.unexplained_bytes().unwrap().unsigned_abs() < 8 * MIB, "{report}");
            natptr::trim_memory();
        }
    });
}

#[test]
fn recent_refusals_are_bounded_and_repeats_share_a_row() {
    alone(|| {
        let refuse = |name: &str| limited(name, 1).reserve(MemoryKind::Host, 2).unwrap_err();
        (0..100).for_each(|number| _ = refuse(&format!("once-{number}")));
        (0..1000).for_each(|_| _ = refuse("again"));
        let text = Report::take().to_string();
        let rows: Vec<_> =
            text.lines().skip_while(|line| !line.ends_with("requester")).skip(1).collect();
        assert!(rows[0].contains("1,000") && rows[0].ends_with("process/again"), "{text}");
        assert!(rows.len() == 32 && rows[1].ends_with("process/once-99"), "{text}");
    });
}
