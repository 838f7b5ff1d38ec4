//! Who pays when the process is short of physical memory: the tenant that holds the most.
//!
//! That tenant is *blamed*. While the shortage lasts, its checks and reservations fail too, which
//! the physical limit otherwise lets pass. The other tenants are *bystanders*, and share a bounded
//! grace beyond the limit, so that their work goes on.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use super::gauge::Gauge;
use super::pacing::Pacing;
use crate::base::events;
use crate::base::fork::Global;
use crate::base::refusal::MemoryKind;
use crate::budget::admission::guard::ledger;
use crate::budget::credit::loans::recall;
use crate::budget::ledger::tree::{Flag, Node};
use crate::budget::meter::uncharged;

// These are shares of the limit: 8 means an eighth.
/// With this much room, nobody is blamed any more.
pub(crate) const CALM_SHARE: u64 = 8;
/// With less room than this, the process is about to run out.
pub(crate) const CRITICAL_SHARE: u64 = 16;
/// Stopping a tenant that holds less would not help.
const LEAST_OFFENDER_SHARE: u64 = 32;
const GRACE_SHARE: u64 = 8;
const LEAST_GRACE: u64 = 16 << 20;

struct Blame {
    /// The blamed budgets, first one first, each with what it held at that moment.
    offenders: Vec<(Weak<Node>, u64)>,
    /// What all other budgets held when the first was blamed, and when the last was.
    others_at_first: u64,
    others_at_last: u64,
}

static BLAME: Global<Blame> =
    Global::new(Blame { offenders: Vec::new(), others_at_first: 0, others_at_last: 0 }, |_| {});
static ANYBODY_IS_BLAMED: AtomicBool = AtomicBool::new(false);

impl Blame {
    fn living(&self) -> impl Iterator<Item = Arc<Node>> {
        self.offenders.iter().filter_map(|(offender, _)| offender.upgrade())
    }

    /// What `node` holds, without the blamed budgets at or below it.
    fn unblamed_bytes(&self, node: &Arc<Node>) -> u64 {
        let is_topmost = |offender: &Arc<Node>| {
            !offender.parent.as_ref().is_some_and(|parent| parent.is_under(Flag::Blamed))
        };
        let blamed =
            self.living().filter(|offender| is_topmost(offender) && is_at_or_below(offender, node));
        blamed
            .map(|offender| offender.bytes_in_ram())
            .fold(node.bytes_in_ram(), u64::saturating_sub)
    }

    /// Whether somebody should be blamed who is not yet. That takes another tenant only if the
    /// bystanders have gone on to use up half of what they were left.
    fn wants_an_offender(&self, gauge: Gauge) -> bool {
        let left = if gauge.margin > 0 { gauge.margin } else { grace(gauge) };
        let growth = || self.unblamed_bytes(Node::root()).saturating_sub(self.others_at_last);
        self.offenders.is_empty() || (gauge.room() < 0 && growth() > left / 2)
    }

    /// The largest tenant. A budget that only groups tenants is passed through.
    fn largest_tenant(&self) -> Option<(Arc<Node>, u64)> {
        let (mut node, mut found) = (Arc::clone(Node::root()), None);
        loop {
            let children = node.children.members().into_iter();
            let weighed: Vec<_> =
                children.map(|child| (self.unblamed_bytes(&child), child)).collect();
            let in_children = weighed.iter().map(|(bytes, _)| *bytes).fold(0, u64::saturating_add);
            let own = self.unblamed_bytes(&node).saturating_sub(in_children);
            let is_group = weighed.len() > 1 && !node.has(Flag::Tenant);
            match weighed.into_iter().max_by_key(|(bytes, _)| *bytes) {
                Some((bytes, child))
                    if node.depth == 0
                        || (bytes > own && (is_group || child.has(Flag::Tenant))) =>
                {
                    found = Some((Arc::clone(&child), bytes));
                    node = child;
                }
                _ => return found,
            }
        }
    }
}

fn grace(gauge: Gauge) -> u64 {
    (gauge.limit.bytes / GRACE_SHARE).max(LEAST_GRACE)
}

fn is_at_or_below(node: &Arc<Node>, ancestor: &Arc<Node>) -> bool {
    node.lineage().any(|it| Arc::ptr_eq(it, ancestor))
}

/// The tenant that should be blamed now, if there is one that is not blamed yet.
pub(crate) fn next_offender(gauge: Gauge) -> Option<Arc<Node>> {
    static SEARCHES: Pacing = Pacing::new();
    let blame = BLAME.lock();
    let matters = |(_, bytes): &(_, u64)| *bytes > gauge.limit.bytes / LEAST_OFFENDER_SHARE;
    let search =
        || SEARCHES.run(gauge.used, || blame.largest_tenant().filter(matters).ok_or(gauge.used));
    Some(blame.wants_an_offender(gauge).then(search)??.0)
}

pub(crate) fn assign(offender: &Arc<Node>) {
    let (mut blame, held) = (BLAME.lock(), offender.bytes_in_ram());
    if offender.has(Flag::Blamed) {
        return;
    }
    offender.set(Flag::Blamed, true);
    uncharged(|| blame.offenders.push((Arc::downgrade(offender), held)));
    blame.others_at_last = blame.unblamed_bytes(Node::root());
    if !ANYBODY_IS_BLAMED.swap(true, Relaxed) {
        blame.others_at_first = blame.others_at_last;
    }
    drop(blame);
    // Without credit and with a new alarm, the offender's next charge or check asks again.
    recall(&mut ledger(), offender.level(MemoryKind::Host));
    Node::alarms().add(1);
    events::blamed(|| offender.path(), held);
}

/// Ends the blame of a budget that has halved, and all blame once the process has room again.
pub(super) fn review(gauge: Gauge) {
    let Some(mut blame) = ANYBODY_IS_BLAMED.load(Relaxed).then(|| BLAME.try_lock()).flatten()
    else {
        return;
    };
    let is_short = gauge.has_less_room_than_one_in(CALM_SHARE);
    blame.offenders.retain(|(offender, held)| {
        let Some(offender) = offender.upgrade() else { return false };
        let stays = is_short && offender.bytes_in_ram() > held / 2;
        if !stays {
            offender.set(Flag::Blamed, false);
            offender.set(Flag::Stopped, false);
        }
        stays
    });
    ANYBODY_IS_BLAMED.store(!blame.offenders.is_empty(), Relaxed);
}

/// The paths of the blamed budgets.
pub(crate) fn offenders() -> Vec<String> {
    BLAME.lock().living().map(|offender| offender.path()).collect()
}

/// Stops the blamed budgets while there is still room for the others, or lets them go on.
#[cfg(feature = "governor")]
pub(crate) fn set_stopped(is_stopped: bool) {
    if ANYBODY_IS_BLAMED.load(Relaxed) {
        BLAME.lock().living().for_each(|offender| offender.set(Flag::Stopped, is_stopped));
    }
}

/// Whether `requester` is a bystander, and the grace covers `bytes` more.
pub(super) fn excuses(requester: &Arc<Node>, bytes: u64, gauge: Gauge) -> bool {
    if requester.is_under(Flag::Blamed) {
        return false;
    }
    let blame = BLAME.lock();
    let Some(offender) = blame.living().next() else { return false };
    let held = offender.bytes_in_ram();
    let own_tenant = requester.lineage().take_while(|it| !is_at_or_below(&offender, it)).last();
    let own = blame.unblamed_bytes(own_tenant.unwrap_or(requester));
    let others = Node::root().bytes_in_ram().saturating_sub(held);

    let fits_without_the_offender = i128::from(bytes) <= gauge.room() + i128::from(held);
    fits_without_the_offender
        && own.saturating_add(bytes) < held
        && others.saturating_add(bytes) <= blame.others_at_first.saturating_add(grace(gauge))
}
