//! The page's plain tables.

use maud::{Markup, html};

use super::text::{name, size};
use crate::report::table::{UNTRACKED, number};
use crate::report::{Change, Report};

/// How many of the largest changes show at each end before a click.
const SHOWN: usize = 15;

pub(super) fn reconciliation(report: &Report) -> Markup {
    html! {
        table {
            tr { th { "memory" } th.figure { "bytes" } }
            @for [figure, label] in report.reconciliation() {
                tr { td.part[label.starts_with(' ')] { (label.trim_start()) } td.figure { (figure) } }
            }
        }
    }
}

pub(super) fn refusals(report: &Report) -> Markup {
    html! {
        @if report.refusals.is_empty() { p.note { "None." } } @else {
            table {
                tr { th { "requester, and the last message" } th { "reason" } th.figure { "count" } th.figure { "last" } }
                @for refusal in &report.refusals {
                    tr {
                        td.long { b.name { (name(&refusal.requester)) } br; small { (name(&refusal.last_message)) } }
                        td { (name(&refusal.reason)) }
                        td.figure { (number(refusal.count)) }
                        td.figure { (refusal.age_at(report.snapshot.taken_at)) }
                    }
                }
            }
        }
    }
}

/// `changes` are sorted from the largest growth to the largest fall. The table shows both ends, and
/// hides the middle behind a click.
pub(super) fn changes(changes: &[Change], with_locations: bool) -> Markup {
    let (grown, rest) = changes.split_at(SHOWN.min(changes.len()));
    let (middle, shrunk) = rest.split_at(rest.len().saturating_sub(SHOWN));
    let table = |changes: &mut dyn Iterator<Item = &Change>| {
        let sign = |figure: i64| if figure > 0 { "+" } else { "" };
        html! {
            table {
                tr { @if with_locations { th { "call site" } } th { "budget" } th { "kind" } th.figure { "bytes" } th.figure { "count" } }
                @for change in changes {
                    tr {
                        @if with_locations { td.long.name { (name(change.location().unwrap_or(UNTRACKED))) } }
                        td.long.name { (name(change.budget())) }
                        td { (change.kind()) }
                        td.figure { (sign(change.bytes())) (size(change.bytes())) }
                        td.figure { (sign(change.count())) (number(change.count())) }
                    }
                }
            }
        }
    };
    html! {
        @if changes.is_empty() { p.note { "No change." } } @else { (table(&mut grown.iter().chain(shrunk))) }
        @if !middle.is_empty() {
            details.more { summary { (number(middle.len() as u64)) " more" } (table(&mut middle.iter())) }
        }
    }
}
