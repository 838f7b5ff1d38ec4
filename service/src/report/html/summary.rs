//! The top of the page, which shows whether memory is short and who holds the most.

use std::collections::HashMap;

use maud::{Markup, html};
use pointer_core::MemoryKind;
use pointer_core::extend::service::blame::CALM_SHARE;
use pointer_core::heap::Heap;

use crate::report::text::{name, number, percent, size, width};
use crate::report::{Report, Snapshot};

pub(super) fn of_report(report: &Report) -> Markup {
    let (measured, host) = (&report.measured, report.snapshot.usage(MemoryKind::Host));
    let used = measured.counted_bytes.or(measured.physical_bytes);
    let limit =
        [measured.max_physical_bytes, measured.cgroup_limit_bytes].into_iter().flatten().min();
    let is_short = measured
        .room_bytes
        .zip(limit)
        .is_some_and(|(room, limit)| i128::from(room) < i128::from(limit / CALM_SHARE));
    let parts = [
        ("pointers", "pointers", Some(host.pointer_bytes())),
        ("rust", "Rust heap", report.rust_heap_bytes()),
        ("c", "C heap", report.c_heap_bytes()),
        ("retained", "retained by the allocator", report.allocator_retained_bytes()),
        ("other", "unexplained", report.unexplained_bytes().and_then(|it| it.try_into().ok())),
    ];
    let parts = parts.map(|(class, label, bytes)| (class, label, bytes.unwrap_or(0)));
    let whole =
        parts.iter().map(|part| part.2).fold(0, u64::saturating_add).max(limit.unwrap_or(0));
    html! {
        @for headline in report.headlines() { p.danger { (headline) } }
        .tiles {
            .tile.short[is_short] {
                span { "Memory in use" }
                b { (used.map_or_else(|| "unknown".into(), size)) }
                span {
                    @if let Some((used, limit)) = used.zip(limit) { (format!("{:.0}% of {}", percent(used, limit), size(limit))) }
                    @if let Some(room) = measured.room_bytes { ", " (size(room.max(0))) " of room" }
                }
            }
            (holder_tiles(&report.snapshot))
        }
        .bar.whole { @for (class, _, bytes) in parts { i class=(class) style=(width(bytes, whole)) {} } }
        p.legend {
            @for (class, label, bytes) in parts.into_iter().filter(|part| part.2 > 0) {
                span { i class=(class) {} (label) " " b { (size(bytes)) } }
            }
        }
    }
}

pub(super) fn of_snapshot(snapshot: &Snapshot) -> Markup {
    let host = snapshot.usage(MemoryKind::Host);
    let in_heaps =
        Heap::BOTH.map(|heap| host.heap_bytes(heap)).into_iter().fold(0, u64::saturating_add);
    html! { .tiles { (tile("Host memory", host.used_bytes(), &format!("{} in the heaps", size(in_heaps)))) (holder_tiles(snapshot)) } }
}

fn holder_tiles(snapshot: &Snapshot) -> Markup {
    let top = snapshot.budgets.first();
    let children =
        snapshot.budgets.iter().skip(1).filter(|it| it.parent_id == top.map(|top| top.id));
    let tenant = children.map(|it| (it.usage(MemoryKind::Host).used_bytes(), it.name())).max();

    let mut by_place = HashMap::<_, u64>::new();
    for holder in snapshot.holders() {
        if let Some(place) = holder.place {
            let sum = by_place.entry(place).or_default();
            *sum = sum.saturating_add(holder.bytes);
        }
    }
    let place = by_place.into_iter().map(|(place, bytes)| (bytes, place)).max();
    let refusals: i128 =
        top.iter().flat_map(|it| &it.accounts).map(|it| i128::from(it.usage.refusals())).sum();
    html! {
        @if let Some((bytes, tenant)) = tenant { (tile("Largest budget", bytes, tenant)) }
        @if let Some((bytes, place)) = place { (tile("Largest place in the code", bytes, &place)) }
        .tile { span { "Refusals" } b { (number(refusals)) } span { "since the start" } }
    }
}

fn tile(title: &str, bytes: u64, detail: &str) -> Markup {
    html! { .tile { span { (title) } b { (size(bytes)) } span.name title=(name(detail)) { (name(detail)) } } }
}
