//! The metrics as text, with no recorder installed.

use std::time::Duration;

use natptr::MemoryKind::Host;
use natptr::prelude::*;
use natptr::report::prometheus_text;

use crate::support::*;

#[test]
fn refusals_are_counted_by_reason_beside_their_total() {
    alone(|| {
        let tenant = Budget::root().get_or_create("tenant");
        tenant.set_limit(Some(10));
        let _held = hold(&tenant, 5);
        assert!((0..3).all(|_| tenant.reserve(Host, 6).is_err()));
        assert!((0..2).all(|_| tenant.reserve_timeout(Host, 6, Duration::ZERO).is_err()));
        natptr::set_max_physical_bytes(Some(4096));
        assert!(BytePointer::new_in(1, &tenant).is_err());

        let text = prometheus_text();
        let of_tenant =
            |line: &&str| line.starts_with("natptr_refusals") && line.contains("/tenant");
        let lines = text
            .lines()
            .filter(of_tenant)
            .map(|it| it.replace("budget=\"process/tenant\",kind=\"host\"", ""));
        assert_eq!(
            lines.collect::<Vec<_>>(),
            [
                "natptr_refusals_by_reason_total{,reason=\"limit\"} 3",
                "natptr_refusals_by_reason_total{,reason=\"physical\"} 1",
                "natptr_refusals_by_reason_total{,reason=\"timeout\"} 2",
                "natptr_refusals_total{} 6",
            ]
        );
        assert!(
            text.contains("\nnatptr_physical_room_bytes -")
                && text.contains("\nnatptr_unexplained_bytes ")
        );
    });
}

#[test]
fn hostile_names_get_one_line_each() {
    alone(|| {
        let (tenants, text) = (hostile_tenants(&Budget::root()), prometheus_text());
        for (tenant, held) in &tenants {
            let path = tenant.path().replace('"', "\\\"");
            let labels = format!("{{budget=\"{path}\",kind=\"host\"}}");
            assert!(
                text.contains(&format!("\nnatptr_used_bytes{labels} {}\n", held.bytes())),
                "{path}"
            );
            assert!(text.contains(&format!("\nnatptr_limit_bytes{labels} +Inf\n")), "{path}");
        }
        assert!(text.lines().all(|line| line.starts_with("# ") || line.starts_with("natptr_")));
    });
}
