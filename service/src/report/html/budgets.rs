//! The tree of budgets against their limits.

use std::cmp::Reverse;
use std::collections::HashMap;

use maud::{Markup, html};
use pointer_core::{Budget, MemoryKind, Usage};

use crate::report::text::{name, number, percent, size, width};
use crate::report::{BudgetSnapshot, Snapshot};

/// How many siblings show before a click. The browser lays out only what is open.
const SHOWN: usize = 10;
/// From this percentage of its limit, a budget is marked, and shows however small it is.
const NEARLY_FULL: f64 = 80.0;

struct Tree<'a> {
    snapshot: &'a Snapshot,
    /// The indexes of each budget's children.
    children: Vec<Vec<usize>>,
}

pub(super) fn tree(snapshot: &Snapshot) -> Markup {
    let (mut children, mut tops) = (vec![Vec::new(); snapshot.budgets.len()], Vec::new());
    let mut earlier = HashMap::<u64, (usize, usize)>::new();
    for (index, budget) in snapshot.budgets.iter().enumerate() {
        // A snapshot that was read from JSON can have any parent ids, even circular ones. So accept
        // as a parent only a budget that came earlier and is not too deep.
        let parent = budget.parent_id.and_then(|id| earlier.get(&id).copied());
        let parent = parent.filter(|&(_, depth)| depth <= Budget::MAX_DEPTH);
        parent.map_or(&mut tops, |(parent, _)| &mut children[parent]).push(index);
        earlier.insert(budget.id, (index, parent.map_or(0, |(_, depth)| depth + 1)));
    }
    html! {
        .budgets {
            .line.titles { span { "budget" } span {} span { "used" } span { "limit" } span { "peak" } span { "refused" } }
            (Tree { snapshot, children }.siblings(&tops, 0))
        }
        @if snapshot.omitted_budgets > 0 { p.note { (number(snapshot.omitted_budgets)) " smaller budgets are left out." } }
    }
}

impl Tree<'_> {
    fn siblings(&self, indexes: &[usize], depth: usize) -> Markup {
        let usages = |index: usize| self.snapshot.budgets[index].accounts.iter().map(|it| it.usage);
        let bytes =
            |index: usize| usages(index).map(|it| i128::from(it.used_bytes())).sum::<i128>();
        let mut indexes = indexes.to_vec();
        indexes.sort_by_cached_key(|&index| Reverse(bytes(index)));
        let mut rest = indexes.split_off(SHOWN.min(indexes.len()));
        indexes.extend(
            rest.extract_if(.., |&mut index| usages(index).any(is_nearly_full)).take(SHOWN),
        );
        html! {
            @for &index in &indexes { (self.budget(index, depth, indexes.len() == 1)) }
            @if !rest.is_empty() {
                details.more {
                    summary style=(indent(depth)) {
                        (number(rest.len() as u64)) " more, " (size(rest.iter().map(|&it| bytes(it)).sum::<i128>()))
                    }
                    @for &index in &rest { (self.budget(index, depth, false)) }
                }
            }
        }
    }

    fn budget(&self, index: usize, depth: usize, is_open: bool) -> Markup {
        let lines = self.lines(&self.snapshot.budgets[index], depth);
        match &self.children[index][..] {
            [] => lines,
            children => {
                html! { details open[is_open] { summary { (lines) } (self.siblings(children, depth + 1)) } }
            }
        }
    }

    /// One line for each kind of memory.
    fn lines(&self, budget: &BudgetSnapshot, depth: usize) -> Markup {
        html! {
            @for (kind, usage) in budget.rows() {
                @let class = match usage.limit() {
                    None => "other",
                    Some(limit) if usage.used_bytes() > limit => "over",
                    Some(_) if is_nearly_full(usage) => "full",
                    Some(_) => "fine",
                };
                .line {
                    span.name style=(indent(depth)) { (name(budget.name())) @if kind != MemoryKind::Host { " " small { (kind) } } }
                    span.bar { @if let Some(limit) = usage.limit() { i class=(class) style=(width(usage.used_bytes(), limit)) {} } }
                    b { (size(usage.used_bytes())) }
                    span { (usage.limit().map_or_else(|| "none".into(), size)) }
                    span { (size(usage.peak_bytes())) }
                    span.refused[usage.refusals() > 0] { (number(usage.refusals())) }
                }
            }
        }
    }
}

fn is_nearly_full(usage: Usage) -> bool {
    usage.limit().is_some_and(|limit| percent(usage.used_bytes(), limit) >= NEARLY_FULL)
}

fn indent(depth: usize) -> String {
    format!("margin-left:{depth}em")
}
