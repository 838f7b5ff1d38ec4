//! The flame graph: from the top, the budgets, the call site, the function, and its callers.
//!
//! The function comes before its callers, because in a service nearly all stacks begin with the
//! same fifty frames of the runtime.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use maud::{Markup, html};
use pointer_core::heap::Heap;
use pointer_core::{Budget, MemoryKind};

use crate::report::call_sites::heap_at;
use crate::report::shares::Share;
use crate::report::text::{name, number, path, size, width};

const MOST_FRAMES: usize = 5;
/// Sibling boxes of at most a thousandth of the graph's width are merged into one box.
const LEAST_SHARE: u64 = 1000;

/// A box's class in the style sheet, and its text.
type Label<'a> = (&'static str, &'a str);

#[derive(Default)]
struct FlameBox<'a> {
    bytes: u64,
    children: BTreeMap<Label<'a>, FlameBox<'a>>,
}

/// One graph for each kind of memory. Shares that shrank are left out.
pub(super) fn graphs(shares: &[Share<'_>]) -> Markup {
    let mut roots = BTreeMap::<MemoryKind, FlameBox<'_>>::new();
    for share in shares.iter().filter(|share| share.bytes > 0) {
        let class = heap_at(share.location).map_or("pointers", Heap::label);
        let budgets =
            share.budget.splitn(Budget::MAX_DEPTH + 2, '/').map(|budget| ("budget", budget));
        let functions = share.frames.iter().take(MOST_FRAMES).map(|it| (class, it.function()));
        let mut node = roots.entry(share.kind).or_default();
        node.bytes = node.bytes.saturating_add(share.bytes as u64);
        for label in budgets.chain([(class, share.location)]).chain(functions) {
            node = node.children.entry(label).or_default();
            node.bytes = node.bytes.saturating_add(share.bytes as u64);
        }
    }
    let mut boxes = 0;
    html! {
        p.note {
            @if roots.is_empty() { "Nothing." } @else {
                "From the top: the budgets, the heap or source line, the function, its callers. "
                "Click a box to zoom in, and the top row to zoom out."
            }
        }
        @for (kind, root) in &roots {
            @if roots.len() > 1 || *kind != MemoryKind::Host { h3 { (kind) } }
            .flame { (row(root, root.bytes / LEAST_SHARE, &mut boxes)) }
        }
    }
}

/// The boxes below `parent`. `boxes` counts them, to give each a target for its link.
fn row(parent: &FlameBox<'_>, least: u64, boxes: &mut usize) -> Markup {
    let mut children: Vec<_> = parent.children.iter().collect();
    children.sort_by_key(|(_, child)| Reverse(child.bytes));
    let (shown, rest) = children.split_at(children.partition_point(|(_, it)| it.bytes > least));
    let rest_bytes = rest.iter().map(|(_, child)| child.bytes).fold(0, u64::saturating_add);
    html! {
        .row {
            @for &(&(class, text), child) in shown {
                @let id = { *boxes += 1; format!("box{boxes}") };
                @let (text, bytes) = (if class == "budget" { path(text) } else { name(text) }, size(child.bytes));
                .box id=(id) style=(width(child.bytes, parent.bytes)) {
                    a class=(class) href={ "#" (id) } title={ (text) ": " (bytes) } { span.name { (text) } " " b { (bytes) } }
                    @if !child.children.is_empty() { (row(child, least, boxes)) }
                }
            }
            @if !rest.is_empty() {
                @let text = format!("{} smaller, {}", number(rest.len() as u64), size(rest_bytes));
                .box style=(width(rest_bytes, parent.bytes)) { a.other title=(text) { (text) } }
            }
        }
    }
}
