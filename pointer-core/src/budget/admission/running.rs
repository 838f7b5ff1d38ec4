//! Which of a service's requests give way when a budget above them is overdrawn.
//!
//! The largest go first, until the rest fit. The others are *spared*: their checks pass, so that they
//! finish and free what they hold. A request is *running* while a handle to its budget exists. What it
//! leaves behind is *kept* by its tenant, and stopping other requests would not free that. So the running
//! requests may always hold a share of the limit together, however much is kept.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use crate::base::faults::{contain, report};
use crate::base::sync::unpoisoned;
use crate::budget::ledger::tree::{Flag, Node};
use crate::budget::meter::Bookkeeping;
use crate::os::clock::coarse_millis;

/// A request with less than this part of the spared bytes trusts a recent weighing.
const SLIGHT_SHARE: u64 = 8;
const WEIGHING_LIFETIME_MILLIS: u64 = 10;
/// A request that was chosen to give way weighs more by this share. It may have failed already, so a
/// slight change in the figures must not choose another in its place.
const CHOSEN_LEAD_SHARE: u64 = 4;
/// The most budgets that are woken for one overdraft. Their checks wake the rest.
const WOKEN_AT_ONCE: usize = 8;

/// The requests that are running below `top`, with their bytes.
pub(crate) fn running_below(top: &Arc<Node>) -> Vec<(u64, Arc<Node>)> {
    let nodes = top.subtree(|_| true).into_iter();
    let running = nodes.filter(|node| node.has(Flag::Request) && node.handles.get() > 0);
    running.map(|request| (request.bytes_in_ram(), request)).collect()
}

/// Whether the checks in `node` pass, although `full` has too many bytes. The requests below
/// `full` may hold `always_spared` bytes together. Those that have to give way are woken.
///
/// `excess` is asked after the weighing. A request that has ended meanwhile must not cost another its place.
pub(crate) fn spares(
    node: &Arc<Node>,
    full: &Arc<Node>,
    excess: impl FnOnce() -> u64,
    always_spared: u64,
) -> bool {
    let Some(own) = node.request().filter(|request| request.depth > full.depth) else {
        return false;
    };
    let (now, is_slight) = (coarse_millis(), own.bytes_in_ram() < always_spared / SLIGHT_SHARE);
    if is_slight && !own.has(Flag::Chosen) && now < full.weighed_at.get() + WEIGHING_LIFETIME_MILLIS
    {
        return true;
    }
    full.weighed_at.set(now);
    let bookkeeping = Bookkeeping::begin();
    let requests = in_turn(running_below(full));
    let running: u64 = requests.iter().map(|(bytes, _)| bytes).sum();
    let (mut to_free, mut is_spared) = (excess().min(running.saturating_sub(always_spared)), true);
    let (mut to_wake, mut has_chosen) = (Vec::new(), false);
    for (bytes, request) in requests {
        let (is_chosen, is_own) = (to_free > 0, Arc::ptr_eq(&request, own));
        is_spared &= !(is_chosen && is_own);
        if is_chosen && !is_own {
            to_wake.extend(request.subtree(|_| true).into_iter().filter(has_sleepers));
        }
        has_chosen |= is_chosen && !request.has(Flag::Chosen);
        request.set(Flag::Chosen, is_chosen);
        to_free = to_free.saturating_sub(bytes);
    }
    drop(bookkeeping);
    if has_chosen || !to_wake.is_empty() {
        Node::alarms().add(1);
    }
    to_wake.iter().for_each(wake);
    is_spared
}

/// Sorts requests into the order in which they give way: always the largest one of the tenant whose
/// remaining requests hold the most.
fn in_turn(requests: Vec<(u64, Arc<Node>)>) -> Vec<(u64, Arc<Node>)> {
    let weight = |(bytes, request): &(u64, Arc<Node>)| {
        bytes + if request.has(Flag::Chosen) { bytes / CHOSEN_LEAD_SHARE } else { 0 }
    };
    let mut requests: Vec<_> = requests.into_iter().map(|it| (weight(&it), it)).collect();
    requests.sort_unstable_by_key(|(weight, (_, request))| (*weight, request.serial));
    let mut tenants = HashMap::<_, u64>::new();
    let mut turns: Vec<_> = (requests.into_iter().enumerate())
        .map(|(place, (weight, (bytes, request)))| {
            let tenant = request.lineage().find(|node| node.has(Flag::Tenant));
            let remaining = tenants.entry(tenant.map(|tenant| tenant.serial)).or_default();
            *remaining += weight;
            (Reverse((*remaining, place)), (bytes, request))
        })
        .collect();
    turns.sort_unstable_by_key(|(turn, _)| *turn);
    turns.into_iter().map(|(_, request)| request).collect()
}

fn has_sleepers(node: &Arc<Node>) -> bool {
    !unpoisoned(node.sleepers.lock()).is_empty()
}

fn wake(node: &Arc<Node>) {
    let sleepers = std::mem::take(&mut *unpoisoned(node.sleepers.lock()));
    sleepers.into_values().for_each(|waker| report(contain("a waker", || waker.wake())));
}

pub(crate) fn wake_all_below(top: &Arc<Node>) {
    top.subtree(|_| true).iter().for_each(wake);
}

/// Wakes the largest tasks in each budget that is overdrawn or stopped, so that they make a check. A
/// task that waits makes none by itself, and its memory can still grow, as on another thread.
pub fn wake_overdrawn() {
    let all = Node::root().subtree(|_| true);
    for full in all.iter().filter(|node| node.has(Flag::Stopped) || node.is_overdrawn()) {
        let mut asleep = full.subtree(|_| true);
        asleep.retain(has_sleepers);
        asleep.sort_by_cached_key(|node| Reverse(node.request().unwrap_or(node).bytes_in_ram()));
        asleep.iter().take(WOKEN_AT_ONCE).for_each(wake);
    }
}
