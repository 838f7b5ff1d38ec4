//! The largest holders below a budget, for the messages of refusals and leaks.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use crate::base::refusal::{MemoryKind, TopHolder};
use crate::budget::ledger::holders::any_has_a_site;
use crate::budget::ledger::path::{LONGEST_LABEL, beginning};
use crate::budget::ledger::tree::{Level, Node, Ranking};
use crate::os::clock::coarse_millis;

/// How many holders a message names.
const TOP_HOLDERS: usize = 5;
/// A ranking that had to look at more budgets than this is saved, and used again for
/// `RANKING_LIFETIME_MILLIS`. The cost of a refusal then does not grow with the number of tenants.
const FEW_BUDGETS: usize = 256;
const RANKING_LIFETIME_MILLIS: u64 = 100;

/// The largest children of a full budget, and the largest call sites in it and below it.
pub(super) fn largest_users(node: &Arc<Node>, kind: MemoryKind) -> [Vec<TopHolder>; 2] {
    let used = |level: Level<'_>| level.held();
    let now = coarse_millis();
    if let Ok(last) = node.last_ranking.try_lock()
        && let Some(last) = last.as_deref()
        && last.kind == kind
        && now < last.made_at_millis + RANKING_LIFETIME_MILLIS
    {
        let children = last.children.iter().filter_map(Weak::upgrade).collect();
        return [named(&largest_children(children, kind, used)), last.sites.clone()];
    }
    let (children, with_sites) = (node.children.members(), subtree_with_sites(node));
    let is_costly = children.len().max(with_sites.len()) > FEW_BUDGETS;
    let (children, sites) =
        (largest_children(children, kind, used), largest_sites(&with_sites, kind));
    if is_costly && let Ok(mut last) = node.last_ranking.try_lock() {
        let children = children.iter().map(|(child, _)| Arc::downgrade(child)).collect();
        *last =
            Some(Box::new(Ranking { kind, made_at_millis: now, children, sites: sites.clone() }));
    }
    [named(&children), sites]
}

/// The children and then the call sites that hold the most in allocations and reservations.
pub(crate) fn largest_charges(node: &Arc<Node>, kind: MemoryKind) -> Vec<TopHolder> {
    let charged = |level: Level<'_>| level.account.totals().admitted;
    let children = named(&largest_children(node.children.members(), kind, charged));
    [children, largest_sites(&subtree_with_sites(node), kind)].concat()
}

fn subtree_with_sites(node: &Arc<Node>) -> Vec<Arc<Node>> {
    if any_has_a_site() { node.subtree(|_| true) } else { Vec::new() }
}

fn largest_children(
    children: Vec<Arc<Node>>,
    kind: MemoryKind,
    bytes_of: impl Fn(Level<'_>) -> u64,
) -> Vec<(Arc<Node>, u64)> {
    let weighed = children.into_iter().filter_map(|child| {
        let bytes = bytes_of(child.find_level(kind)?);
        Some((child, bytes))
    });
    largest(weighed, |child| child.serial)
}

fn largest_sites(nodes: &[Arc<Node>], kind: MemoryKind) -> Vec<TopHolder> {
    let mut bytes_by_site = BTreeMap::new();
    for holder in nodes.iter().flat_map(|node| node.holders.members()) {
        if let Some(site) = holder.origin.site.filter(|_| holder.kind == kind) {
            *bytes_by_site.entry(site).or_insert(0) += holder.booked().0;
        }
    }
    let sites = largest(bytes_by_site, |&site| site).into_iter();
    sites.map(|(site, bytes)| TopHolder { name: site.to_string(), bytes }).collect()
}

/// `order` decides among holders with equal bytes.
fn largest<H, K: Ord>(
    holders: impl IntoIterator<Item = (H, u64)>,
    order: impl Fn(&H) -> K,
) -> Vec<(H, u64)> {
    let rank = |(holder, bytes): &(H, u64)| (Reverse(*bytes), order(holder));
    let mut top: Vec<(H, u64)> = Vec::new();
    for holder in holders.into_iter().filter(|(_, bytes)| *bytes > 0) {
        top.insert(top.partition_point(|other| rank(other) < rank(&holder)), holder);
        top.truncate(TOP_HOLDERS);
    }
    top
}

fn named(children: &[(Arc<Node>, u64)]) -> Vec<TopHolder> {
    let named = |(child, bytes): &(Arc<Node>, u64)| TopHolder {
        name: beginning(&child.name, LONGEST_LABEL).to_owned(),
        bytes: *bytes,
    };
    children.iter().map(named).collect()
}
