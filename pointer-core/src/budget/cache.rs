//! Accounting for a cache of free blocks.
//!
//! Cached bytes count against the root's limit and no other. Passing a block into the cache and
//! out of it never changes the root's total, so the limit stays exact and both take the fast path.

use std::panic::Location;
use std::sync::Arc;

use super::charge::{charge_from_slot, describe, refund_pending, set_pending};
use super::credit::{self, Pool};
pub use super::ledger::Served;
use super::ledger::ledger;
use super::request::{Receipt, Request};
use super::{Budget, Reservation, physical, stacks};
use crate::base::error::{Error, Result};
use crate::base::refusal::MemoryKind;

/// Turns a charge into cached bytes. Under pressure it comes back, and its block must be freed.
#[inline(always)]
pub fn park(charge: Reservation) -> Result<Served, Reservation> {
    let (receipt, bytes) = charge.into_parts();
    if credit::give_back(receipt.holder(), Pool::Parked, bytes, receipt.tally()).is_some() {
        return Ok(Served::default());
    }
    let mut ledger = ledger();
    match ledger.park(receipt, bytes) {
        true => Ok(ledger.unlock()),
        false => Err(Reservation::from_parts(receipt, bytes)),
    }
}

/// The charge of a block that waits for the deallocator thread. Dropping it refunds the bytes.
#[derive(Debug)]
pub struct Pending(Receipt, u64);

impl Pending {
    /// Makes a charge show as pending.
    pub fn new(charge: Reservation) -> Self {
        let (receipt, bytes) = charge.into_parts();
        set_pending(receipt, bytes, true);
        Self(receipt, bytes)
    }

    /// Like [`park`].
    pub fn park(self) -> Result<Served, Self> {
        let (Self(receipt, bytes), mut ledger) = (&self, ledger());
        if !ledger.may_cache(ledger.extension(*receipt, 0).kind) {
            return Err(self);
        }
        ledger.set_pending(*receipt, *bytes, false);
        ledger.park(*receipt, *bytes);
        std::mem::forget(self);
        Ok(ledger.unlock())
    }

    /// Puts the allocation's name in front of the failure of its free.
    pub fn blame(&self, error: Error) -> Error {
        error.context(format!("freeing {}", describe(self.0, self.1)))
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        refund_pending(self.0, self.1);
    }
}

/// Turns the cached bytes of a block into a charge, if that needs nothing freed. It runs no user
/// code, so the cache can stay locked; waiters that it served are left in `served`.
#[inline(always)]
pub fn unpark(
    budget: &Budget,
    kind: MemoryKind,
    bytes: u64,
    caller: &'static Location<'static>,
    served: &mut Served,
) -> Option<Reservation> {
    #[cold]
    #[inline(never)]
    fn through_ledger(request: Request, served: &mut Served) -> Option<Receipt> {
        let (sample, mut ledger) = (stacks::take_due(&request), ledger());
        let may_cache = ledger.may_cache(request.kind);
        let charged = may_cache.then(|| ledger.charge(&request, Pool::Parked, sample.as_ref()));
        *served = ledger.unlock();
        charged?.ok()
    }
    let request = Request::new(budget.id(), kind, bytes, caller);
    let receipt =
        charge_from_slot(Pool::Parked, &request).or_else(|| through_ledger(request, served))?;
    Some(Reservation::from_parts(receipt, bytes))
}

/// False while the root is over its limit or has waiters, and so needs blocks really freed.
pub fn may_cache(kind: MemoryKind) -> bool {
    ledger().may_cache(kind)
}

/// Counts more bytes as cached, if they fit without reclaiming.
pub fn add_cached(kind: MemoryKind, bytes: u64) -> bool {
    bytes == 0 || ledger().add_cached(kind, bytes)
}

/// Counts cached bytes as freed.
pub fn remove_cached(kind: MemoryKind, bytes: u64) {
    ledger().remove_cached(kind, bytes);
}

/// Checks host memory that a driver is about to allocate against the physical limit.
pub fn admit_physical(budget: &Budget, kind: MemoryKind, bytes: u64) -> Result<()> {
    physical::admit(budget.id(), kind, bytes)
}

/// Remembers which budget last used a block, without keeping that budget alive.
#[derive(Debug)]
pub struct LastUser(
    /// A budget's id is reused after it, but the allocation of its name is not while this has it.
    Option<Arc<str>>,
);

impl LastUser {
    /// Remembers `budget`.
    pub fn new(budget: &Budget) -> Self {
        Self(budget.0.as_ref().map(|handle| Arc::clone(&handle.name)))
    }

    /// Whether it was `budget`.
    #[inline]
    pub fn is(&self, budget: &Budget) -> bool {
        self.0.as_ref().map(Arc::as_ptr)
            == budget.0.as_ref().map(|handle| Arc::as_ptr(&handle.name))
    }
}
