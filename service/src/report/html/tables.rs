//! The page's plain tables.

use maud::{Markup, html};

use crate::report::incident::Listing;
use crate::report::table::UNTRACKED;
use crate::report::text::{name, number, path, size};
use crate::report::{Change, Report};

/// How many of the largest changes show at each end before a click.
const SHOWN: usize = 15;

pub(super) fn listing(Listing { columns, figures, rows, .. }: &Listing) -> Markup {
    const SHOWN: usize = 8;
    let table = |rows: &[Vec<String>]| {
        html! {
            table.listing {
                tr { @for (at, title) in columns.iter().enumerate() { th.figure[at < *figures] { (title) } } }
                @for row in rows {
                    tr { @for (at, cell) in row.iter().enumerate() { td class=(if at < *figures { "figure" } else { "long name" }) { (cell) } } }
                }
            }
        }
    };
    let (first, rest) = rows.split_at(SHOWN.min(rows.len()));
    html! {
        (table(first))
        @if !rest.is_empty() { details.more { summary { (number(rest.len() as u64)) " more" } (table(rest)) } }
    }
}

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
                        td.long { b.name { (path(&refusal.requester)) } br; small { (name(&refusal.last_message)) } }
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
                        td.long.name { (path(change.budget())) }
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
