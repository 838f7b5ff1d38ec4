//! Admitting an allocation under the physical limit.

use std::ptr::NonNull;
use std::sync::Arc;

use super::allowance;
use super::offenders::screen_pointer;
use super::quota::{self, Admitted};
use super::room::{Need, gauge_now};
use super::{blame, limit, unwritten};
use crate::base::error::Result;
use crate::base::refusal::MemoryKind;
use crate::budget::admission::charge::{charge, charge_claim};
use crate::budget::admission::open_ledger::ledger;
use crate::budget::admission::reclaimers::is_reclaiming;
use crate::budget::admission::refusal::refuse;
use crate::budget::admission::relief::with_relief;
use crate::budget::admission::request::Request;
use crate::budget::admission::shortage::{Denial, check_room};
use crate::budget::admission::stacks;
use crate::budget::ledger::receipt::Receipt;
use crate::budget::ledger::tree::Node;
use crate::os::written::{sees_unwritten_pages, unwritten_bytes};

/// The allowance of a bystander that was admitted past the limit.
const BYSTANDER_ALLOWANCE: u64 = 64 << 10;

/// Lets an allocation of `bytes` that is charged to `node` go ahead, or refuses it.
pub(crate) fn admit(node: &Arc<Node>, kind: MemoryKind, bytes: u64) -> Result<Admitted> {
    if allowance::spend(bytes) {
        return Ok(Admitted::NOTHING);
    }
    admit_as_things_are(kind, bytes).map_or_else(|| admit_with_relief(node, kind, bytes), Ok)
}

/// Like [`admit`], for host bytes that were reserved earlier. Inside a reclaimer, such bytes may go
/// past the limit, since a reclaimer can need a buffer in order to spill its data.
pub(crate) fn admit_reserved(node: &Arc<Node>, bytes: u64) -> Result<Admitted> {
    let past_limit = || {
        let need = Need::new(limit::current()?, MemoryKind::Host, bytes);
        need.measure().ok()?.admit_past_limit(bytes)
    };
    is_reclaiming()
        .then(past_limit)
        .flatten()
        .map_or_else(|| admit(node, MemoryKind::Host, bytes), Ok)
}

/// How many physical bytes an existing allocation may still add, as its unwritten pages are
/// written.
pub(crate) fn still_to_write(memory: NonNull<u8>, len: usize) -> u64 {
    if len < unwritten::SMALLEST {
        return 0;
    }
    // Asking the kernel takes time, so with plenty of room all pages are taken to be unwritten.
    let is_plenty = |room: u64| (len as u64) < room / 4 && room != u64::MAX;
    if is_plenty(quota::last_room()) || !sees_unwritten_pages() {
        return len as u64;
    }
    // The last reading may not include the pages that were written already, and the result leaves
    // them out too. Take a new reading, so that they count.
    gauge_now();
    unwritten_bytes(memory.addr().get(), len)
}

/// Charges a request that adds `resident` physical bytes, and calls `allocate` to make its memory.
/// The physical limit is tested first, so a request that it refuses never shows in a budget's
/// figures.
#[inline(always)]
pub(crate) fn charge_admitted<T>(
    request: Request<'_>,
    resident: u64,
    allocate: impl FnOnce(Receipt) -> Result<T>,
) -> Result<T> {
    #[cold]
    #[inline(never)]
    fn without_allowance<T>(
        request: Request<'_>,
        resident: u64,
        allocate: impl FnOnce(Receipt) -> Result<T>,
    ) -> Result<T> {
        let (receipt, _admitted) = admit_and_charge(request, resident)?;
        allocate(receipt)
    }
    match allowance::spend(resident) {
        true => allocate(charge(request, screen_pointer)?),
        false => without_allowance(request, resident, allocate),
    }
}

fn admit_and_charge(request: Request<'_>, resident: u64) -> Result<(Receipt, Admitted)> {
    if let Some(admitted) = admit_as_things_are(request.kind, resident) {
        return Ok((charge(request, screen_pointer)?, admitted));
    }
    let sample = stacks::count_and_take(&request);
    let claim = request.into_claim(sample);
    // Test the request's own budgets first. Relief for the physical limit runs every tenant's
    // reclaimers, which must not happen for a request that is refused anyway.
    with_relief(|| check_room(&mut ledger(), &claim.node, claim.kind, claim.bytes))
        .map_err(|denial| refuse(&claim.node, denial))?;
    let admitted = admit_with_relief(&claim.node, claim.kind, resident)?;
    Ok((charge_claim(&claim, screen_pointer)?, admitted))
}

/// Admits `bytes` if nothing has to be freed for them, and renews this thread's allowance.
fn admit_as_things_are(kind: MemoryKind, bytes: u64) -> Option<Admitted> {
    quota::admit_with_allowance(bytes).or_else(|| match limit::current().filter(|_| !cfg!(loom)) {
        Some(limit) => Need::new(limit, kind, bytes).measure().ok()?.admit(bytes),
        None => {
            allowance::grant(u64::MAX);
            Some(Admitted::unbounded(bytes))
        }
    })
}

fn admit_with_relief(node: &Arc<Node>, kind: MemoryKind, bytes: u64) -> Result<Admitted> {
    let Some(limit) = limit::current() else { return Ok(Admitted::NOTHING) };
    let need = Need::new(limit, kind, bytes);
    with_relief(|| need.attempt(|fresh| fresh.admit(bytes))).or_else(|denial| {
        let is_short = matches!(denial, Denial::Short(_));
        is_short.then(|| admit_bystander(node, need)).flatten().ok_or_else(|| refuse(node, denial))
    })
}

/// Admits a request past the limit if another tenant is to blame for the shortage.
fn admit_bystander(node: &Arc<Node>, need: Need) -> Option<Admitted> {
    let fresh = need.measure().ok()?;
    let gauge = fresh.gauge();
    // If the process is not nearly out of room, the request itself is too large, and no other
    // tenant is to blame.
    gauge.has_less_room_than_one_in(blame::CRITICAL_SHARE).then_some(())?;
    blame::survey(gauge);
    blame::excuses(node, need.bytes, gauge).then_some(())?;
    let admitted = fresh.admit_past_limit(need.bytes)?;
    allowance::grant(BYSTANDER_ALLOWANCE);
    Some(admitted)
}
