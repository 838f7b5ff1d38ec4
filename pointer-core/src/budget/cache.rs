//! Accounting for a cache of free blocks.
//!
//! Cached bytes count against the root's limit and no other. Passing a block into the cache and
//! out of it never changes the root's total, so the limit stays exact and both take the fast path.

use std::panic::Location;
use std::sync::Arc;

use super::charge::{
    charge_from_slot, charge_through_ledger, describe, refund_pending, set_pending,
};
use super::credit::{self, Pool};
pub use super::ledger::Served;
use super::ledger::ledger;
use super::request::{Receipt, Request};
use super::{Budget, Reservation, physical};
use crate::error::{Error, Result};
use crate::refusal::MemoryKind;

/// Turns a charge into cached bytes. Under pressure it comes back, and its block must be freed.
#[inline(always)]
pub fn park(charge: Reservation) -> Result<Option<Served>, Reservation> {
    let (receipt, bytes) = charge.into_parts();
    if credit::give_back(receipt.holder(), Pool::Parked, bytes, receipt.tally()).is_some() {
        return Ok(None);
    }
    let mut ledger = ledger();
    match ledger.park(receipt, bytes) {
        true => Ok(Some(ledger.unlock())),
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
    pub fn park(self) -> Result<Option<Served>, Self> {
        let (Self(receipt, bytes), mut ledger) = (&self, ledger());
        if !ledger.may_cache(ledger.extension(*receipt, 0).kind) {
            return Err(self);
        }
        ledger.set_pending(*receipt, *bytes, false);
        ledger.park(*receipt, *bytes);
        std::mem::forget(self);
        Ok(Some(ledger.unlock()))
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

/// Turns cached bytes, of a block that the caller took from its cache, into a charge.
/// `None` means that the root is under pressure, and that the block must be freed.
#[inline(always)]
#[track_caller]
pub fn unpark(budget: &Budget, kind: MemoryKind, bytes: u64) -> Result<Option<Reservation>> {
    let request = Request::new(budget.id(), kind, bytes, Location::caller());
    let receipt = match charge_from_slot(Pool::Parked, &request) {
        Some(receipt) => receipt,
        None if ledger().may_cache(kind) => charge_through_ledger(Pool::Parked, request)?,
        None => return Ok(None),
    };
    Ok(Some(Reservation::from_parts(receipt, bytes)))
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
