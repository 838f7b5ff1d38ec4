//! Stops the checks and reservations of the tenant that takes the process past its physical limit.

use std::sync::Arc;

use super::blame::{self, CRITICAL_SHARE, MODEST_SHARE};
use super::gauge::Gauge;
use super::quota::{Admitted, FreshReading};
use super::room::Need;
use super::{limit, unwritten};
use crate::base::refusal::MemoryKind;
use crate::budget::admission::bookings::Claim;
use crate::budget::admission::reclaimers::is_reclaiming;
use crate::budget::admission::relief::with_relief;
use crate::budget::admission::running;
use crate::budget::admission::shortage::Denial;
use crate::budget::ledger::tree::{Flag, Node};

/// A reservation may soon be backed by memory, or may never be. So a large one does not need room
/// for all its bytes, only for this share of the limit: 8 means an eighth.
const LARGEST_EXPECTED_SHARE: u64 = 8;

pub(crate) fn screen_reservation(claim: &Claim) -> Result<(), Denial> {
    stop_offender(&claim.node, claim.kind, claim.bytes)
}

/// The screen for a pointer. The physical limit has admitted the pointer's bytes already, so only a
/// budget that the governor has stopped can fail here.
pub(super) fn screen_pointer(claim: &Claim) -> Result<(), Denial> {
    if claim.node.is_under(Flag::Stopped) {
        stop_offender(&claim.node, claim.kind, 0)
    } else {
        Ok(())
    }
}

/// The part of a check that concerns the physical limit. An offender's small requests pass it, and they
/// run no reclaimer, which could keep them waiting.
pub(crate) fn check_offender(node: &Arc<Node>) -> Result<(), Denial> {
    screen(node, MemoryKind::Host, 0, |offender, need, gauge| {
        let (needed, held) =
            (need.shortage(gauge).figures.pressure().needed_bytes(), offender.bytes_in_ram());
        let excess = || needed.saturating_sub(held.saturating_sub(offender.bytes_in_ram()));
        running::spares(node, offender, excess, gauge.limit.bytes / MODEST_SHARE)
    })
}

/// Fails if the process has no room for `bytes` more, and `node` or an ancestor is blamed for that.
/// When the process is about to be killed, this fails for a bystander too.
pub(crate) fn stop_offender(node: &Arc<Node>, kind: MemoryKind, bytes: u64) -> Result<(), Denial> {
    screen(node, kind, bytes, |_, _, _| false)
}

fn screen(
    node: &Arc<Node>,
    kind: MemoryKind,
    bytes: u64,
    is_spared: impl Fn(&Arc<Node>, Need, Gauge) -> bool,
) -> Result<(), Denial> {
    if cfg!(loom) || kind != MemoryKind::Host {
        return Ok(());
    }
    let Some(limit) = limit::current().filter(|_| node.depth > 0 && !is_reclaiming()) else {
        return Ok(());
    };
    let bytes = bytes.min(limit.bytes / LARGEST_EXPECTED_SHARE);
    let need = Need { counts_overflow: true, ..Need::new(limit, kind, bytes) };
    if !node.is_under(Flag::Blamed) {
        let heaps_are_calm = Node::heap_threshold().get() != u64::MAX;
        if heaps_are_calm && Admitted::by_last_reading(need.bytes.max(1)).is_some() {
            return Ok(());
        }
        // Without a reading there is nobody to blame. The next allocation reports the failure.
        let Some(fresh) = need.measure().ok().filter(|fresh| !need.is_met_by(fresh)) else {
            return Ok(());
        };
        blame::survey(fresh.gauge());
        if !node.is_under(Flag::Blamed) {
            // A bystander goes on, unless the container's margin is nearly used up and relief does
            // not help. Memory that may never be written does not count for that.
            let is_safe = |fresh: &FreshReading| {
                (fresh.room_past_limit() + i128::from(unwritten::at_most()) >= 0).then_some(())
            };
            return is_safe(&fresh).map_or_else(|| with_relief(|| need.attempt(is_safe)), Ok);
        }
    }
    let offender = || node.lineage().find(|it| it.has(Flag::Blamed));
    let need =
        Need { leaving_one_in: node.is_under(Flag::Stopped).then_some(CRITICAL_SHARE), ..need };
    // Taking a reading reviews the blame, so `node` may have stopped being an offender.
    let accept = |fresh: &FreshReading| {
        let is_spared = |offender| is_spared(offender, need, fresh.gauge().without_overflow());
        (need.is_met_by(fresh) || offender().is_none_or(is_spared)).then_some(())
    };
    with_relief(|| need.attempt(accept)).map_err(|mut denial| {
        if let Denial::Short(shortage) = &mut denial {
            shortage.figures.offender = offender().map(Node::path);
        }
        denial
    })
}
