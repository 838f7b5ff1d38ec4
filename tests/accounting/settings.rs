//! The `NATPTR_*` variables, each case in a process of its own.

use natptr::prelude::*;
use natptr::{ErrorKind, LimitSource, max_bytes, max_physical_bytes, parse_bytes, parse_size};

use crate::support::*;

const GIB: u64 = 1 << 30;
const SIZES: [&str; 2] = ["NATPTR_MAX_BYTES", "NATPTR_MAX_PHYSICAL_BYTES"];

fn usable_memory() -> u64 {
    let ram = natptr::total_physical_bytes().unwrap();
    natptr::report::Report::take().cgroup_limit().map_or(ram, |limit| limit.min(ram))
}

#[test]
fn both_limits_default_to_the_usable_memory() {
    for settings in [&[][..], &SIZES.map(|name| (name, "")), &SIZES.map(|name| (name, "\"\""))] {
        alone_with(settings, || {
            natptr::check_settings().unwrap();
            assert_eq!([max_bytes(), max_physical_bytes()], [Some(usable_memory()); 2]);
            let source = Budget::root().usage(MemoryKind::Host).limit_source();
            assert!(matches!(source, Some(LimitSource::Cgroup | LimitSource::Ram)));
        });
    }
}

#[test]
fn sizes_are_understood_as_people_type_them() {
    for (text, bytes) in [
        ("512Mi", 512 * MIB),
        ("1.5G", 1536 * MIB),
        ("1GiB", GIB),
        ("2 gb", 2 * GIB),
        (" 1G", GIB),
        ("\"1G\"", GIB),
        ("'1G'\r", GIB),
        ("\u{feff}1\u{a0}GB", GIB),
        ("100b", 100),
        ("1_000_000", 1_000_000),
        (".5k", 512),
        ("129e6", 129_000_000),
        ("1.5E+9", 1_500_000_000),
        ("75%", usable_memory() * 3 / 4),
    ] {
        alone_with(&SIZES.map(|name| (name, text)), || {
            natptr::check_settings().unwrap();
            assert_eq!([max_bytes(), max_physical_bytes()], [Some(bytes); 2]);
        });
    }
}

#[test]
fn each_variable_sets_its_own_limit_and_is_named_in_a_refusal() {
    alone_with(&[(SIZES[0], "1G"), (SIZES[1], "512M"), ("NATPTR_MAX_RETRIES", " 3")], || {
        assert_eq!(natptr::max_retries(), 3);
        for (name, bytes) in [(SIZES[0], GIB + 1), (SIZES[1], GIB)] {
            let refusal = refusal(BytePointer::new(bytes as usize));
            assert_eq!(refusal.limit_source(), LimitSource::Environment(name));
            assert!(refusal.to_string().contains(name));
        }
        assert_eq!(natptr::total_bytes(), 0);
    });
}

#[test]
fn only_an_explicit_value_lifts_a_limit() {
    for text in ["0", "none", "Unlimited", "max", "infinity"] {
        alone_with(&SIZES.map(|name| (name, text)), || {
            assert_eq!([max_bytes(), max_physical_bytes()], [None; 2]);
            assert!(BytePointer::new(1).is_ok());
        });
    }
}

#[test]
fn a_bad_setting_is_named_at_start_up_and_by_every_allocation() {
    let sizes = [
        "1,5G",
        "-1G",
        "16777216T",
        "0.0001k",
        "0%",
        "1.5",
        "1.000",
        "1.25e1",
        "1e99",
        "200P",
        "1G # cap",
        "${CAP}",
    ];
    let sizes = SIZES.into_iter().flat_map(|name| sizes.map(|text| (name, text)));
    for (name, text) in sizes.chain(["-1", "ten", "1.5"].map(|text| ("NATPTR_MAX_RETRIES", text))) {
        alone_with(&[(name, text)], || {
            let budget = Budget::root().child("request");
            for outcome in [
                BytePointer::new(0).map(drop),
                BytePointer::new_in(1, &budget).map(drop),
                budget.reserve(MemoryKind::Device(0), 1).map(drop),
                budget.reserve_timeout(MemoryKind::Host, 1, LONG).map(drop),
                natptr::check_settings(),
            ] {
                let error = outcome.unwrap_err();
                assert_eq!(error.kind(), ErrorKind::InvalidSetting);
                assert!(error.to_string().starts_with(&format!("{name}: {text:?}")), "{error}");
            }
            assert!(max_bytes().is_some() && max_physical_bytes().is_some());
        });
    }
}

#[test]
fn parse_bytes_stays_strict() {
    for (text, bytes) in [("7", 7), ("2k", 2048), ("2 GB", 2 * GIB), ("1t", 1 << 40), ("10%", 50)] {
        assert_eq!(parse_bytes(text, 500).unwrap(), bytes);
    }
    for text in ["512Mi", "1.5G", "1GiB", " 1G", "\"1G\"", "100b"] {
        assert_eq!(parse_bytes(text, 0).unwrap_err().kind(), ErrorKind::NumberFormat);
        assert!(parse_size(text, 0).is_ok());
    }
    for text in ["", "G", "-1", "16777216T", "8388608T", "1kk", "1é"] {
        assert!(parse_bytes(text, 0).is_err() && parse_size(text, 0).is_err(), "{text}");
    }
}

#[test]
fn a_misspelt_variable_is_an_error_at_the_start_and_an_unrelated_one_is_not() {
    for (name, meant) in [
        ("NATPTR_MAX_PHYSICAL_BYTE", "NATPTR_MAX_PHYSICAL_BYTES"),
        ("NATPR_MAX_BYTES", "NATPTR_MAX_BYTES"),
        ("NATPTR_MAX_OVERFLOW", "NATPTR_MAX_OVERFLOW_BYTES"),
    ] {
        alone_with(&[(name, "1G")], || {
            let message = natptr::check_settings().unwrap_err().to_string();
            assert!(
                message.contains(name) && message.ends_with(&format!("mean {meant}?")),
                "{message}"
            );
        });
    }
    alone_with(&[("NATPTR_SERVICE_HOST", "10.0.0.1")], || natptr::check_settings().unwrap());
}

#[test]
#[cfg(all(feature = "governor", feature = "tower"))]
fn a_service_without_the_allocator_is_told_what_to_add() {
    alone(|| {
        let (layer, folder) =
            (natptr::tower::BudgetLayer::new(|_| None), env!("CARGO_TARGET_TMPDIR"));
        for error in
            [natptr::Governor::start(folder).unwrap_err(), layer.start(folder).unwrap_err()]
        {
            assert!(error.to_string().contains("#[global_allocator]"), "{error}");
        }
    });
}
