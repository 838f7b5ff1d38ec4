//! Who pays when the process is short of physical memory.
//!
//! A *survey* weighs the tenants. One that it finds at fault is *blamed*, and is called an *offender*.
//! The physical limit normally refuses only allocations. While the shortage lasts, an offender's checks
//! and reservations fail too. The other tenants are *bystanders*.
//!
//! A tenant is at fault in one of two ways:
//!
//! - It holds the most that it is not entitled to. Its own limit is its entitlement. Without one it has
//!   none, but is not at fault while it holds less than the memory of no tenant.
//! - It goes on growing after the room is gone.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Instant;

use super::gauge::Gauge;
use crate::base::events;
use crate::base::fork::Global;
use crate::base::refusal::MemoryKind;
use crate::budget::admission::open_ledger::ledger;
use crate::budget::admission::running::running_below;
use crate::budget::credit::loans::recall;
use crate::budget::ledger::tree::{Flag, Node};
use crate::budget::meter::{batches, uncharged};
use crate::budget::observed::Observed;

// These are shares of the limit: 8 means an eighth.
/// With this much room, nobody is blamed any more.
pub const CALM_SHARE: u64 = 8;
/// With less room than this, the process is about to run out.
pub const CRITICAL_SHARE: u64 = 16;
/// To hold less than this is no fault, since stopping such a tenant would not help.
pub const MODEST_SHARE: u64 = 32;
/// The *grace* is how far the bystanders' pointers may pass the limit.
const GRACE_SHARE: u64 = 8;
const LEAST_GRACE: u64 = 16 << 20;

/// The pause after a survey of at least `MANY_TENANTS` is this many times as long as the survey.
const PAUSE_FACTOR: u32 = 10;
const MANY_TENANTS: usize = 100;

struct Blame {
    /// The blamed budgets in the order of their blame, each with the bytes that it held when it was
    /// blamed.
    offenders: Vec<(Weak<Node>, u64)>,
    paused_until: Option<Instant>,
}

static BLAME: Global<Blame> =
    Global::new(Blame { offenders: Vec::new(), paused_until: None }, |_| {});
/// Whether a shortage has been surveyed, and has not ended since.
static IS_SHORT: AtomicBool = AtomicBool::new(false);

impl Blame {
    fn living(&self) -> impl Iterator<Item = Arc<Node>> {
        self.offenders.iter().filter_map(|(offender, _)| offender.upgrade())
    }
}

/// Adds the tenants below `node` to `found`, each with its bytes less those of the tenants below it.
/// Returns the bytes of them all.
fn find_tenants(node: &Arc<Node>, large: u64, found: &mut Vec<(u64, Arc<Node>)>) -> u64 {
    let children = node.children.members();
    // A budget that is not from `get_or_create` and has several children may be a group of tenants, or
    // one tenant with its jobs. Only its `large` children are taken for tenants.
    let is_group = !node.has(Flag::Tenant) && children.len() > 1;
    let mut sum = 0_u64;
    for child in children {
        let whole = child.bytes_in_ram();
        let is_of_group = is_group && whole > large && !child.has(Flag::Request);
        if node.depth == 0 || child.has(Flag::Tenant) || is_of_group {
            let own = whole.saturating_sub(find_tenants(&child, large, found));
            found.push((own, child));
            sum = sum.saturating_add(whole);
        } else if !child.has(Flag::Request) {
            sum = sum.saturating_add(find_tenants(&child, large, found));
        }
    }
    sum
}

/// The tenant that should be blamed now, if there is one. The caller goes on to [`assign`].
pub fn next_offender(gauge: Gauge) -> Option<Observed> {
    let (mut blame, start, mut tenants) = (BLAME.lock(), Instant::now(), Vec::new());
    let is_first = !IS_SHORT.swap(true, Relaxed);
    if !is_first && blame.paused_until.is_some_and(|end| start < end) {
        return None;
    }
    batches::recall();
    let unowned = gauge.without_overflow().used.saturating_sub(find_tenants(
        Node::root(),
        gauge.limit.bytes / MODEST_SHARE / 2,
        &mut tenants,
    ));
    blame.paused_until =
        (tenants.len() >= MANY_TENANTS).then(|| start + start.elapsed() * PAUSE_FACTOR);
    for (bytes, tenant) in &tenants {
        let before = &tenant.bytes_before_shortage;
        before.set(if is_first || gauge.room() >= 0 { *bytes } else { before.get().min(*bytes) });
    }

    let limit = gauge.limit.bytes;
    let unentitled = |bytes: u64, tenant: &Arc<Node>| match tenant
        .level(MemoryKind::Host)
        .account
        .limit
        .get()
        .filter(|own| own.bytes < limit)
    {
        _ if bytes < limit / MODEST_SHARE => 0,
        Some(own) => bytes.saturating_sub(own.bytes),
        None if bytes > unowned => bytes,
        None => 0,
    };
    let largest = tenants.iter().map(|(bytes, tenant)| (unentitled(*bytes, tenant), tenant));
    let largest = largest.filter(|&(bytes, _)| bytes > 0).max_by_key(|&(bytes, _)| bytes);

    let tolerated = if gauge.margin > 0 { gauge.margin } else { grace(gauge) } / 2;
    let unblamed = tenants.iter().filter(|(_, tenant)| !tenant.is_under(Flag::Blamed));
    let growing =
        unblamed.map(|(bytes, tenant)| (bytes - tenant.bytes_before_shortage.get(), tenant));
    let growing =
        growing.filter(|&(growth, _)| growth > tolerated).max_by_key(|&(growth, _)| growth);

    let (_, tenant) = largest.filter(|(_, tenant)| !tenant.is_under(Flag::Blamed)).or(growing)?;
    Some(Observed(Arc::clone(tenant)))
}

fn grace(gauge: Gauge) -> u64 {
    (gauge.limit.bytes / GRACE_SHARE).max(LEAST_GRACE)
}

/// Blames a tenant. The result emits the event, which runs user code.
pub fn assign(Observed(offender): &Observed) -> impl FnOnce() + Send + use<> {
    let (mut blame, held) = (BLAME.lock(), offender.bytes_in_ram());
    let path = (!offender.has(Flag::Blamed)).then(|| offender.path());
    if path.is_some() {
        offender.set(Flag::Blamed, true);
        uncharged(|| blame.offenders.push((Arc::downgrade(offender), held)));
        IS_SHORT.store(true, Relaxed);
        drop(blame);
        // Recalling the credit sends the offender's next charge through the ledger, and the alarm
        // makes its next check read the figures. Both then find the blame.
        recall(&mut ledger(), offender.level(MemoryKind::Host));
        Node::alarms().add(1);
    }
    move || path.into_iter().for_each(|path| events::blamed(&path, held))
}

/// Blames the tenant that is at fault, if there is one.
pub(super) fn survey(gauge: Gauge) {
    next_offender(gauge).iter().for_each(|offender| assign(offender)());
}

/// Ends the blame of each offender that has freed half of its bytes, and of all offenders once the
/// process has room again.
pub(super) fn review(gauge: Gauge) {
    let Some(mut blame) = IS_SHORT.load(Relaxed).then(|| BLAME.try_lock()).flatten() else {
        return;
    };
    let is_short = gauge.without_overflow().has_less_room_than_one_in(CALM_SHARE);
    blame.offenders.retain(|(offender, held)| {
        let Some(offender) = offender.upgrade() else { return false };
        let stays = is_short && offender.bytes_in_ram() > held / 2;
        if !stays {
            offender.set(Flag::Blamed, false);
            offender.set(Flag::Stopped, false);
        }
        stays
    });
    IS_SHORT.store(is_short, Relaxed);
}

/// The paths of the blamed budgets.
pub fn offenders() -> Vec<String> {
    BLAME.lock().living().map(|offender| offender.path()).collect()
}

/// What the running requests of the offenders hold. Those are being stopped, so it will be free.
pub fn recoverable_bytes() -> u64 {
    let offenders: Vec<_> = BLAME.lock().living().collect();
    offenders.iter().flat_map(running_below).map(|(bytes, _)| bytes).sum()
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
    let of_offenders: u64 = BLAME.lock().living().map(|offender| offender.bytes_in_ram()).sum();
    !requester.is_under(Flag::Blamed)
        && i128::from(bytes) <= gauge.room() + i128::from(of_offenders.min(grace(gauge)))
}
