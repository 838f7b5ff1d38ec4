//! Memory over time.

use std::time::SystemTime;

use maud::{Markup, html};

use crate::report::history::{Moment, TenantHistory, unix_millis};
use crate::report::text::{ago, path, size};

/// The span that the history has in steps of a second.
const RECENT_MILLIS: u64 = 600_000;
/// The chart is drawn in a square of this size, which the page stretches.
const SIDE: f64 = 1000.0;

pub(super) fn over_time(history: &[Moment], now: SystemTime) -> Markup {
    let now = unix_millis(now);
    let recent = history.partition_point(|it| now.saturating_sub(it.at_unix_ms) > RECENT_MILLIS);
    let spans_much_more =
        history.first().is_some_and(|it| now.saturating_sub(it.at_unix_ms) > 2 * RECENT_MILLIS);
    html! {
        @if history.len() < 2 {
            p.note { "No history. A running governor records one." }
        } @else {
            .pair { (chart(history, now)) @if spans_much_more { (chart(&history[recent..], now)) } }
            p.legend {
                span { i.counted {} "in use" } span { i.limit {} "limit" }
                span { i.pointers {} "pointers" } span { i.rust {} "Rust heap" } span { i.c {} "C heap" }
            }
        }
    }
}

fn chart(moments: &[Moment], now: u64) -> Markup {
    let [first, .., last] = moments else { return html! {} };
    let stacked = |moment: &Moment, layers: usize| {
        let figures = [moment.pointer_bytes, moment.rust_heap_bytes, moment.c_heap_bytes];
        figures.into_iter().take(layers).fold(0, u64::saturating_add)
    };
    // A limit far above the use would flatten the curve, so the scale includes a limit only up to
    // four times the peak.
    let peak = moments.iter().map(|it| it.counted_bytes.max(stacked(it, 3))).max().unwrap_or(0);
    let limits = moments.iter().map(|it| it.limit_bytes).filter(|limit| limit / 4 <= peak);
    let top = limits.fold(peak, u64::max).max(1);

    let span = last.at_unix_ms.saturating_sub(first.at_unix_ms).max(1) as f64;
    let points = |figure: &dyn Fn(&Moment) -> u64| -> String {
        let point = |moment: &Moment| {
            let x = moment.at_unix_ms.saturating_sub(first.at_unix_ms) as f64 / span;
            format!(
                "{:.1},{:.1} ",
                SIDE * x,
                SIDE * (1.0 - figure(moment) as f64 / top as f64).max(-1.0)
            )
        };
        moments.iter().map(point).collect()
    };
    html! {
        figure.chart {
            .scale { span { (size(top)) } span { (size(top / 2)) } span { "0" } }
            svg viewBox="0 -15 1000 1015" preserveAspectRatio="none" role="img" aria-label="Memory over time" {
                @for (layers, class) in [(3, "c"), (2, "rust"), (1, "pointers")] {
                    polygon class=(class) points={ (points(&|it| stacked(it, layers))) "1000,1000 0,1000" } {}
                }
                polyline.limit points=(points(&|it| it.limit_bytes)) {}
                polyline.counted points=(points(&|it| it.counted_bytes)) {}
            }
            figcaption { @for moment in [first, last] { span { (ago(now.saturating_sub(moment.at_unix_ms))) } } }
        }
    }
}

/// A small chart for each tenant. All have the same scales.
pub(super) fn of_tenants(histories: &[TenantHistory], now: SystemTime) -> Markup {
    let (now, all) = (unix_millis(now), histories.iter().flat_map(|it| &it.points));
    let first = all.clone().map(|&[at, _]| at).min().unwrap_or(now);
    let (span, top) =
        (now.saturating_sub(first).max(1), all.map(|&[_, bytes]| bytes).max().unwrap_or(0).max(1));
    let x = |at: u64| SIDE * at.saturating_sub(first) as f64 / span as f64;
    html! {
        .tenants {
            @for TenantHistory { budget, points } in histories {
                @let [[start, _], [end, bytes]] = [points.first(), points.last()].map(|it| it.copied().unwrap_or([first, 0]));
                @let line: String = points.iter().map(|&[at, bytes]| format!("{:.1},{:.1} ", x(at), SIDE * (1.0 - bytes as f64 / top as f64))).collect();
                figure {
                    figcaption { span.name { (path(budget.strip_prefix("process/").unwrap_or(budget))) } b { (size(bytes)) } }
                    svg viewBox="0 0 1000 1000" preserveAspectRatio="none" role="img" aria-label="A tenant's memory over time" {
                        polygon.rust points=(format!("{line}{:.1},1000 {:.1},1000", x(end), x(start))) {}
                    }
                }
            }
        }
        p.note { "From " (ago(span)) " until now. The top of each chart is " (size(top)) "." }
    }
}
