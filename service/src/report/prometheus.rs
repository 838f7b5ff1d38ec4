//! The metrics in Prometheus's text format.

use std::fmt::{self, Display, Formatter};

use pointer_core::Budget;

use super::series::{Families, MetricKind, Row, Tenant};

/// The figures of this instant, in the text format that Prometheus scrapes. It needs no recorder
/// or exporter, and costs about as much as a [`Report`](super::Report) without call sites.
///
/// The budgets that have series are the root, and those that are reached from the root by
/// [`get_or_create`](pointer_core::Budget::get_or_create) alone. All other budgets count in the series of
/// their ancestors. So do the smallest tenants, if there are thousands and the container has no
/// room for all their text.
///
/// ```
/// # use {pointer_core::*, pointer_service::report::*};
/// let page = BytePointer::new(4096)?;
/// let text = prometheus_text();
/// assert!(text.contains("natptr_used_bytes{budget=\"process\",kind=\"host\"} 4096\n"));
/// # Result::<()>::Ok(())
/// ```
pub fn prometheus_text() -> String {
    let (_entered, mut families) = (Budget::root().enter(), Families::default());
    families.add_process();
    Tenant::affordable().iter().for_each(|tenant| families.add_tenant(tenant));
    Text(families).to_string()
}

struct Text(Families);

impl Display for Text {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (family, rows) in self.0.iter() {
            let (name, kind) =
                (family.name, if family.kind == MetricKind::Gauge { "gauge" } else { "counter" });
            writeln!(f, "# HELP {name} {}\n# TYPE {name} {kind}", family.help)?;
            for Row { labels, value } in rows {
                f.write_str(name)?;
                for (at, (key, text)) in labels.iter().enumerate() {
                    // A path has no backslash and no line break, so only quotes need an escape.
                    write!(
                        f,
                        "{}{key}=\"{}\"",
                        if at == 0 { '{' } else { ',' },
                        text.replace('"', "\\\"")
                    )?;
                }
                f.write_str(if labels.is_empty() { " " } else { "} " })?;
                if value.is_finite() { writeln!(f, "{value}")? } else { writeln!(f, "+Inf")? }
            }
        }
        Ok(())
    }
}
