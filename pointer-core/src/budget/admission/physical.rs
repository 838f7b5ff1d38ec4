//! The limit on the process's physical bytes, as admission control.
//!
//! A reading costs a system call, so it is renewed only after enough bytes or enough time. A thread
//! that allocates quickly gets an allowance and does not even look at the clock until that is
//! spent; one that allocates rarely looks each time.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, MutexGuard};

use super::charge::{charge, charge_claim};
use super::guard::ledger;
use super::pressure::{refuse, with_relief};
use super::request::Request;
use super::shortage::{Denial, Shortage, check_room};
use super::stacks;
use crate::base::error::Result;
use crate::base::fork::Global;
use crate::base::refusal::{Limit, LimitSource, MemoryKind, Refusal};
use crate::budget::ledger::receipt::Receipt;
use crate::budget::ledger::settings::settings;
use crate::budget::ledger::tree::Node;
use crate::os::clock::coarse_millis;
use crate::os::process::physical_bytes;
use crate::os::trim::trim_memory;

const READING_LIFETIME_MILLIS: u64 = 50;
const MAX_BYTES_PER_READING: u64 = 64 << 20;
const MAX_ALLOWANCE: u64 = 1 << 20;
/// What an allocation takes beyond its payload.
const OVERHEAD: u64 = 64;

struct Gate {
    /// `None` until the settings are read.
    limit: Option<Option<Limit>>,
    reading: Option<Reading>,
}

#[derive(Clone, Copy)]
struct Reading {
    bytes: u64,
    /// False for the 0 that stands in where `/proc` cannot be read.
    is_real: bool,
    taken_at: u64,
    admitted_since: u64,
}

static GATE: Global<Gate> =
    Global::new(Gate { limit: None, reading: None }, |gate| gate.reading = None);
/// Counts changes of the limit, which void all allowances.
static EPOCH: AtomicU64 = AtomicU64::new(0);

struct Allowance {
    left: Cell<u64>,
    epoch: Cell<u64>,
    granted: Cell<u64>,
    granted_at: Cell<u64>,
}

thread_local! {
    static ALLOWANCE: Allowance = const {
        Allowance { left: Cell::new(0), epoch: Cell::new(0), granted: Cell::new(0), granted_at: Cell::new(0) }
    };
}

fn gate() -> (MutexGuard<'static, Gate>, Option<Limit>) {
    let mut gate = GATE.lock();
    let limit = *gate.limit.get_or_insert_with(|| settings().max_physical_bytes);
    (gate, limit)
}

/// The limit on [`physical_bytes`]. It starts as `NATPTR_MAX_PHYSICAL_BYTES`, else as the memory
/// that the cgroup or the machine allows.
#[doc(alias = "maxPhysicalBytes")]
pub fn max_physical_bytes() -> Option<u64> {
    gate().1.map(|limit| limit.bytes)
}

/// Changes [`max_physical_bytes`], from the next allocation on.
///
/// An allocation is refused if the physical bytes plus its size would pass this limit. Unlike a
/// budget, it also sees memory that natptr did not allocate, but only pages that were touched, and
/// only as of the last reading.
#[track_caller]
pub fn set_max_physical_bytes(limit: Option<u64>) {
    *GATE.lock() = Gate { limit: Some(Limit::set_by_caller(limit)), reading: None };
    EPOCH.fetch_add(1, Relaxed);
    crate::base::events::physical_limit_changed(limit, std::panic::Location::caller());
}

/// A cheap estimate of [`physical_bytes`]: a reading at most 50 ms old, plus what was admitted
/// since. If that exceeds `max_size`, the true figure is read.
#[doc(alias = "physicalBytesInaccurate")]
pub fn physical_bytes_inaccurate(max_size: u64) -> Result<u64> {
    let recent = GATE.lock().reading.filter(|last| last.is_real && last.is_recent(coarse_millis()));
    match recent.map(|reading| reading.bytes.saturating_add(reading.admitted_since)) {
        Some(estimate) if estimate <= max_size => Ok(estimate),
        _ => read(),
    }
}

/// Takes `bytes` off this thread's allowance, if that covers them.
#[inline(always)]
pub(crate) fn spend_allowance(bytes: u64) -> bool {
    ALLOWANCE.with(|allowance| {
        // No allocation's size comes near `u64::MAX`.
        let (cost, left) = (bytes + OVERHEAD, allowance.left.get());
        let is_covered = cost <= left && allowance.epoch.get() == EPOCH.load(Relaxed);
        if is_covered {
            allowance.left.set(left - cost);
        }
        is_covered
    })
}

/// Lets an allocation of `bytes` that is charged to `node` go ahead, or refuses it.
pub(crate) fn admit(node: &Arc<Node>, kind: MemoryKind, bytes: u64) -> Result<()> {
    if spend_allowance(bytes) || fits_as_things_are(kind, bytes) {
        return Ok(());
    }
    admit_with_relief(node, kind, bytes)
}

/// Charges a request that adds `resident` physical bytes. The physical limit is asked first, so
/// that what it refuses never shows in a budget.
#[inline(always)]
pub(crate) fn charge_admitted(request: Request<'_>, resident: u64) -> Result<Receipt> {
    #[cold]
    #[inline(never)]
    fn under_pressure(request: Request<'_>, resident: u64) -> Result<Receipt> {
        let sample = stacks::is_due(&request).then(|| stacks::take_due(&request)).flatten();
        let claim = request.into_claim(sample);
        // A request that its own budget refuses must not cost others their caches.
        with_relief(|| check_room(&mut ledger(), &claim.node, claim.kind, claim.bytes))
            .map_err(|denial| refuse(&claim.node, denial))?;
        admit_with_relief(&claim.node, claim.kind, resident)?;
        charge_claim(&claim)
    }
    if spend_allowance(resident) || fits_as_things_are(request.kind, resident) {
        return charge(request);
    }
    under_pressure(request, resident)
}

fn admit_with_relief(node: &Arc<Node>, kind: MemoryKind, bytes: u64) -> Result<()> {
    with_relief(|| admit_by_new_reading(kind, bytes, trim_memory))
        .map_err(|denial| refuse(node, denial))
}

/// Admits `bytes` if nothing has to be freed for them, and renews this thread's allowance.
#[cold]
#[inline(never)]
fn fits_as_things_are(kind: MemoryKind, bytes: u64) -> bool {
    let (now, epoch) = (coarse_millis(), EPOCH.load(Relaxed));
    let wanted = ALLOWANCE.with(|last| match now - last.granted_at.get() {
        0 => (2 * last.granted.get()).clamp(OVERHEAD, MAX_ALLOWANCE),
        // It halves for every 4 ms that the thread took to come back.
        millis => last.granted.get() >> (millis / 4).min(63),
    });
    let by_new_reading = || admit_by_new_reading(kind, bytes, || false).ok().map(|()| 0);
    let granted = admit_by_last_reading(bytes, wanted, now).or_else(by_new_reading);
    ALLOWANCE.with(|allowance| {
        allowance.left.set(granted.unwrap_or(0));
        allowance.epoch.set(epoch);
        allowance.granted.set(wanted);
        allowance.granted_at.set(now);
    });
    granted.is_some()
}

/// Returns the allowance that comes with the admission.
fn admit_by_last_reading(bytes: u64, wanted: u64, now: u64) -> Option<u64> {
    let (mut gate, Some(limit)) = gate() else { return Some(wanted) };
    let reading = gate.reading.as_mut().filter(|reading| reading.is_recent(now))?;
    // Half the headroom, so that readings come closer together as it shrinks.
    let quota = (limit.bytes.checked_sub(reading.bytes)? / 2).min(MAX_BYTES_PER_READING);
    let granted = wanted.min(quota / 16);
    let admitted = reading.admitted_since.saturating_add(bytes).saturating_add(OVERHEAD + granted);
    (admitted <= quota).then(|| reading.admitted_since = admitted)?;
    Some(granted)
}

fn admit_by_new_reading(
    kind: MemoryKind,
    requested: u64,
    trim: fn() -> bool,
) -> Result<(), Denial> {
    let Some(limit) = gate().1 else { return Ok(()) };
    let mut used = match (read(), limit.source) {
        (Ok(used), _) => used,
        // Nobody asked for the default limit, so a process without `/proc` runs without it.
        (Err(_), LimitSource::Cgroup | LimitSource::Ram) => record(0, false),
        (Err(error), _) => {
            return Err(error.context("the physical limit cannot be checked").into());
        }
    };
    let fits = |used: u64| used.saturating_add(requested) <= limit.bytes;
    if !fits(used) && requested <= limit.bytes && trim() {
        used = read()?;
    }
    if fits(used) {
        if let Some(reading) = &mut GATE.lock().reading {
            reading.admitted_since = reading.admitted_since.saturating_add(requested);
        }
        return Ok(());
    }
    let figures = Box::new(Refusal {
        budget: String::new(),
        kind,
        physical: true,
        requested,
        used,
        heaps: [0; 2],
        cached: 0,
        set_aside: 0,
        limit,
        top_budgets: Vec::new(),
        top_sites: Vec::new(),
    });
    Err(Denial::Short(Shortage { node: Arc::clone(Node::root()), has_pending: true, figures }))
}

fn read() -> Result<u64> {
    physical_bytes().map(|bytes| record(bytes, true))
}

fn record(bytes: u64, is_real: bool) -> u64 {
    GATE.lock().reading =
        Some(Reading { bytes, is_real, taken_at: coarse_millis(), admitted_since: 0 });
    bytes
}

impl Reading {
    fn is_recent(&self, now: u64) -> bool {
        now < self.taken_at + READING_LIFETIME_MILLIS
    }
}
