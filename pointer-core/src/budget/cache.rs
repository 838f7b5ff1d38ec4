//! Accounting for a cache of free spans, such as device memory that is kept for reuse.
//!
//! To *park* a span is to put it into the cache, and to *unpark* it is to take it out for a new
//! allocation. The bytes of a parked span are *cached* bytes, which count against the root's limit
//! and no other. Parking and unparking leave the root's total unchanged. So the root's limit stays
//! exact, and both steps can usually be done in the thread's own credit, without the ledger.

use std::panic::Location;

use super::admission::charge::charge_from_wallet;
use super::admission::current::{current_serial, with_current};
pub use super::admission::free_memory::{Drain, Patience, set_drain};
pub use super::admission::open_ledger::Served;
use super::admission::open_ledger::ledger;
pub use super::admission::physical::gauge::PinnedBytes;
use super::admission::refusal::refuse;
use super::admission::relief::with_relief;
use super::admission::request::{Payer, Request};
use super::admission::{bookings, physical, stacks};
use super::credit::wallets::{Fund, Lookup, give_back};
use super::handle::Budget;
use super::ledger::holders::HolderRef;
use super::ledger::receipt::Receipt;
use super::ledger::tree::Serial;
use super::reservation::Reservation;
use crate::base::error::Result;
use crate::base::refusal::MemoryKind;

/// Turns a charge into cached bytes. If the root needs the memory (see [`may_cache`]), the charge
/// is returned as the error, and the caller must free its span.
#[inline(always)]
pub fn park(charge: Reservation) -> Result<Served, Reservation> {
    let (receipt, bytes) = charge.into_parts();
    if give_back(Lookup::Holder(receipt.holder()), Fund::Parked, bytes, receipt.tally()).is_some() {
        return Ok(Served::default());
    }
    park_through_ledger(receipt, bytes).ok_or_else(|| Reservation::from_parts(receipt, bytes))
}

#[cold]
#[inline(never)]
fn park_through_ledger(receipt: Receipt, bytes: u64) -> Option<Served> {
    let mut ledger = ledger();
    let holder = Some(HolderRef::of(receipt)).filter(|holder| may_cache(holder.kind))?;
    bookings::park(&mut ledger, &holder, bytes, receipt.tally());
    Some(ledger.end())
}

/// Turns the cached bytes of a span into a charge of the current budget. Returns `None` if the
/// budget has no room without freeing something.
///
/// This function runs no user code, so the caller may keep the cache locked. Any waiters that it
/// serves are left in `served`. Drop `served` after unlocking, which wakes them.
#[inline(always)]
pub fn unpark(
    kind: MemoryKind,
    bytes: u64,
    caller: &'static Location<'static>,
    served: &mut Served,
) -> Option<Reservation> {
    #[cold]
    #[inline(never)]
    fn through_ledger(request: Request<'_>, served: &mut Served) -> Option<Receipt> {
        let (claim, mut ledger) = (request.into_claim(stacks::take_due(&request)), ledger());
        let charged =
            may_cache(claim.kind).then(|| bookings::charge(&mut ledger, &claim, Fund::Parked));
        *served = ledger.end();
        charged?.ok()
    }
    let request = Request::new(Payer::Current, kind, bytes, caller);
    let receipt =
        charge_from_wallet(Fund::Parked, &request).or_else(|| through_ledger(request, served))?;
    Some(Reservation::from_parts(receipt, bytes))
}

/// The result of [`charge_unless_cached`].
#[derive(Debug)]
pub enum Obtained<T> {
    /// A span of the cache.
    Cached(T),
    /// A charge for a span that has yet to be made.
    Charged(Reservation),
}

/// Charges the current budget, unless `from_cache` finds a span and [unparks](unpark) it.
///
/// `from_cache` is called again after each attempt to free memory, because the spans that a
/// reclaimer frees go into the cache.
pub fn charge_unless_cached<T>(
    kind: MemoryKind,
    bytes: u64,
    caller: &'static Location<'static>,
    mut from_cache: impl FnMut() -> Option<T>,
) -> Result<Obtained<T>> {
    let (request, mut claim) = (Request::new(Payer::Current, kind, bytes, caller), None);
    let outcome = with_relief(|| {
        if let Some(span) = from_cache() {
            return Ok(Obtained::Cached(span));
        }
        let claim = claim.get_or_insert_with(|| request.into_claim(stacks::take_due(&request)));
        let receipt = bookings::charge(&mut ledger(), claim, Fund::Credit)?;
        Ok(Obtained::Charged(Reservation::from_parts(receipt, bytes)))
    });
    outcome.map_err(|denial| refuse(&request.payer.node(), denial))
}

/// Whether the current budget pays for the rounding of its spans.
#[inline]
pub fn counts_overhead() -> bool {
    Payer::Current.counts_overhead()
}

/// Whether `budget` pays for the rounding of its spans.
pub fn counts_overhead_in(budget: &Budget) -> bool {
    budget.payer().counts_overhead()
}

/// Whether free spans may be cached. They must really be freed while the root is over its limit or
/// has waiters.
pub fn may_cache(kind: MemoryKind) -> bool {
    bookings::may_cache(kind)
}

/// Counts more bytes as cached if they fit without reclaiming, and says whether they did.
pub fn add_cached(kind: MemoryKind, bytes: u64) -> bool {
    bytes == 0 || bookings::add_cached(&mut ledger(), kind, bytes)
}

/// Counts bytes as cached even if they exceed the limit, because a driver has handed them out
/// already.
pub fn force_cached(kind: MemoryKind, bytes: u64) -> Served {
    if bytes == 0 {
        return Served::default();
    }
    let mut ledger = ledger();
    bookings::force_cached(&mut ledger, kind, bytes);
    ledger.end()
}

/// Counts cached bytes as freed.
pub fn remove_cached(kind: MemoryKind, bytes: u64) -> Served {
    if bytes == 0 {
        return Served::default();
    }
    let mut ledger = ledger();
    bookings::remove_cached(&mut ledger, kind, bytes);
    ledger.end()
}

/// Checks memory that a driver is about to pin against the physical limit. The bytes count there
/// until the result is dropped.
pub fn admit_pinned(bytes: u64) -> Result<PinnedBytes> {
    let budget = with_current(Clone::clone);
    let _admitted = physical::admit(budget.node(), MemoryKind::Pinned, bytes)?;
    Ok(PinnedBytes::new(bytes))
}

/// Remembers which budget last used a span, without keeping that budget alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LastUser(Serial);

impl LastUser {
    /// Equals no budget.
    pub const UNKNOWN: Self = Self(Serial::MAX);

    /// A number that differs among budgets that were made one after the other.
    #[inline]
    pub fn number(self) -> usize {
        self.0 as usize
    }

    /// The current budget.
    #[inline]
    pub fn current() -> Self {
        Self(current_serial())
    }
}
