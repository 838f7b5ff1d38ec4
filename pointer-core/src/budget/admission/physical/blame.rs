//! Who pays when the process is short of physical memory: the tenant that holds the most.
//!
//! A survey weighs all tenants to find that one, which is then *blamed* and is called an
//! *offender*. The physical limit normally refuses only allocations. While the shortage lasts, an
//! offender's checks and reservations fail too. The other tenants are *bystanders*. They share a
//! *grace*, a bounded number of bytes beyond the limit, so that their work goes on.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use super::gauge::Gauge;
use super::suspects::heaviest;
use crate::base::events;
use crate::base::fork::Global;
use crate::base::refusal::MemoryKind;
use crate::budget::admission::open_ledger::ledger;
use crate::budget::credit::loans::recall;
use crate::budget::ledger::tree::{Flag, Node};
use crate::budget::meter::uncharged;
use crate::budget::observed::Observed;

// These are shares of the limit: 8 means an eighth.
/// With this much room, nobody is blamed any more.
pub const CALM_SHARE: u64 = 8;
/// With less room than this, the process is about to run out.
pub const CRITICAL_SHARE: u64 = 16;
/// A tenant that holds less than this is not blamed, since stopping it would not help.
const LEAST_OFFENDER_SHARE: u64 = 32;
/// For the same reason, a tenant must hold more than this share of the memory that belongs to no
/// tenant. This is the one share that is not of the limit.
const LEAST_SHARE_OF_REST: u64 = 4;
/// The bystanders' grace, which is never less than `LEAST_GRACE` bytes.
const GRACE_SHARE: u64 = 8;
const LEAST_GRACE: u64 = 16 << 20;

struct Blame {
    /// The blamed budgets in the order of their blame, each with the bytes that it held when it was
    /// blamed.
    offenders: Vec<(Weak<Node>, u64)>,
    /// What all other budgets held when the first was blamed.
    others_at_first: u64,
    /// What all unblamed budgets held at the last survey of this shortage.
    others_at_survey: Option<u64>,
}

static BLAME: Global<Blame> = Global::new(
    Blame { offenders: Vec::new(), others_at_first: 0, others_at_survey: None },
    |_| {},
);
/// Whether a shortage has been surveyed, and has not ended since.
static IS_SHORT: AtomicBool = AtomicBool::new(false);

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
            self.living().filter(|offender| is_topmost(offender) && offender.is_at_or_below(node));
        blamed
            .map(|offender| offender.bytes_in_ram())
            .fold(node.bytes_in_ram(), u64::saturating_sub)
    }

    /// Looks for a tenant to blame.
    ///
    /// The first survey of a shortage looks for the largest tenant. Stopping that tenant does not
    /// help if it is idle and others are growing. So a further survey looks for the tenant that has
    /// grown the most. It runs once the room is gone and the unblamed budgets have grown by half of
    /// the margin, or by half of the grace where the limit has no margin.
    fn survey(&mut self, gauge: Gauge) -> Option<Arc<Node>> {
        let (root, size) = (Node::root(), |node: &Arc<Node>| self.unblamed_bytes(node));
        let left = if gauge.margin > 0 { gauge.margin } else { grace(gauge) };
        let suspect = match self.others_at_survey {
            None => {
                let in_tenants =
                    root.children.members().iter().map(size).fold(0, u64::saturating_add);
                let rest = gauge.used.saturating_sub(in_tenants);
                heaviest(
                    &size,
                    (gauge.limit.bytes / LEAST_OFFENDER_SHARE).max(rest / LEAST_SHARE_OF_REST),
                )
            }
            Some(then) if gauge.room() < 0 && size(root).saturating_sub(then) > left / 2 => {
                heaviest(&|node| size(node).saturating_sub(node.bytes_at_survey.get()), left / 8)
            }
            Some(_) => return None,
        };
        root.subtree(|_| true).iter().for_each(|node| node.bytes_at_survey.set(size(node)));
        self.others_at_survey = Some(root.bytes_at_survey.get());
        IS_SHORT.store(true, Relaxed);
        Some(suspect?.tenant)
    }
}

fn grace(gauge: Gauge) -> u64 {
    (gauge.limit.bytes / GRACE_SHARE).max(LEAST_GRACE)
}

/// The tenant that should be blamed now, if there is one. The caller goes on to [`assign`].
pub fn next_offender(gauge: Gauge) -> Option<Observed> {
    BLAME.lock().survey(gauge).map(Observed)
}

/// Blames a tenant.
pub fn assign(Observed(offender): &Observed) {
    let (mut blame, held) = (BLAME.lock(), offender.bytes_in_ram());
    if offender.has(Flag::Blamed) {
        return;
    }
    offender.set(Flag::Blamed, true);
    uncharged(|| blame.offenders.push((Arc::downgrade(offender), held)));
    offender.lineage().for_each(|node| node.bytes_at_survey.set(blame.unblamed_bytes(node)));
    let others = Node::root().bytes_at_survey.get();
    blame.others_at_survey = Some(others);
    if blame.offenders.len() == 1 {
        blame.others_at_first = others;
    }
    IS_SHORT.store(true, Relaxed);
    drop(blame);
    // Recalling the credit sends the offender's next charge through the ledger, and the alarm makes
    // its next check read the figures. Both then find the blame.
    recall(&mut ledger(), offender.level(MemoryKind::Host));
    Node::alarms().add(1);
    events::blamed(|| offender.path(), held);
}

/// Ends the blame of each offender that has freed half of its bytes, and of all offenders once the
/// process has room again.
pub(super) fn review(gauge: Gauge) {
    let Some(mut blame) = IS_SHORT.load(Relaxed).then(|| BLAME.try_lock()).flatten() else {
        return;
    };
    let (is_short, had_offenders) =
        (gauge.has_less_room_than_one_in(CALM_SHARE), !blame.offenders.is_empty());
    blame.offenders.retain(|(offender, held)| {
        let Some(offender) = offender.upgrade() else { return false };
        let stays = is_short && offender.bytes_in_ram() > held / 2;
        if !stays {
            offender.set(Flag::Blamed, false);
            offender.set(Flag::Stopped, false);
        }
        stays
    });
    if !is_short || (had_offenders && blame.offenders.is_empty()) {
        blame.others_at_survey = None;
        IS_SHORT.store(false, Relaxed);
    }
}

/// The paths of the blamed budgets.
pub fn offenders() -> Vec<String> {
    BLAME.lock().living().map(|offender| offender.path()).collect()
}

/// Stops all offenders, or lets them go on. A stopped offender is refused before the
/// limit is reached, which leaves the last of the room to the bystanders.
pub fn set_stopped(is_stopped: bool) {
    if IS_SHORT.load(Relaxed) {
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
    let own_tenant = requester.lineage().take_while(|it| !offender.is_at_or_below(it)).last();
    let own = blame.unblamed_bytes(own_tenant.unwrap_or(requester));
    let others = Node::root().bytes_in_ram().saturating_sub(held);

    let fits_without_the_offender = i128::from(bytes) <= gauge.room() + i128::from(held);
    fits_without_the_offender
        && own.saturating_add(bytes) < held
        && others.saturating_add(bytes) <= blame.others_at_first.saturating_add(grace(gauge))
}
