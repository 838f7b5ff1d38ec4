//! Charges for memory that natptr did not allocate.

use std::fmt;
use std::panic::Location;

use super::admission::charge::{charge, describe, extend, refund, refund_part, transfer};
use super::admission::physical::screen_reservation;
use super::admission::request::Request;
use super::handle::Budget;
use super::ledger::holders::HolderRef;
use super::ledger::receipt::{Receipt, Tally};
use crate::base::error::{Error, Result};
use crate::base::refusal::MemoryKind;

/// Bytes charged to a budget until this is dropped, for memory that something else allocates.
///
/// A reservation counts as one allocation. [`Pointer::new_reserved`](crate::Pointer::new_reserved)
/// turns it into a real allocation.
///
/// ```
/// # use pointer_core::*;
/// let budget = Budget::root().child("query");
/// let mut hash_table = budget.reserve(MemoryKind::Host, 4096)?;
/// hash_table.grow(4096)?;
/// assert_eq!(budget.used_bytes(), 8192);
/// drop(hash_table);
/// assert_eq!(budget.used_bytes(), 0);
/// # Result::<()>::Ok(())
/// ```
#[must_use = "dropping this refunds the bytes"]
pub struct Reservation {
    receipt: Receipt,
    bytes: u64,
}

impl Budget {
    /// Charges `bytes` to this budget, or refuses at once.
    #[inline]
    #[track_caller]
    pub fn reserve(&self, kind: MemoryKind, bytes: u64) -> Result<Reservation> {
        let receipt = charge(
            Request::new(self.payer(), kind, bytes, Location::caller()),
            screen_reservation,
        )?;
        Ok(Reservation::from_parts(receipt, bytes))
    }
}

impl Reservation {
    #[inline]
    pub(crate) fn from_parts(receipt: Receipt, bytes: u64) -> Self {
        Self { receipt, bytes }
    }

    #[inline]
    pub(crate) fn into_parts(self) -> (Receipt, u64) {
        let this = std::mem::ManuallyDrop::new(self);
        (this.receipt, this.bytes)
    }

    /// The holder under which the ledger records the bytes.
    pub(crate) fn holder(&self) -> HolderRef {
        HolderRef::of(self.receipt)
    }

    /// The bytes charged.
    #[inline]
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The kind of memory charged.
    pub fn kind(&self) -> MemoryKind {
        self.holder().kind
    }

    /// Charges `bytes` more. On a refusal the reservation stays as it was.
    pub fn grow(&mut self, bytes: u64) -> Result<()> {
        extend(self.receipt, bytes, screen_reservation)?;
        self.bytes += bytes;
        Ok(())
    }

    /// Refunds `bytes`. Asking for more than is reserved is an error, and refunds nothing.
    pub fn shrink(&mut self, bytes: u64) -> Result<()> {
        let reserved = self.bytes;
        self.bytes = reserved.checked_sub(bytes).ok_or_else(|| {
            Error::invalid(format!("a reservation of {reserved} bytes cannot shrink by {bytes}"))
        })?;
        refund_part(self.receipt, bytes, Tally::NONE);
        Ok(())
    }

    /// Grows or shrinks to `bytes`.
    pub fn resize(&mut self, bytes: u64) -> Result<()> {
        match bytes.checked_sub(self.bytes) {
            Some(0) => Ok(()),
            Some(more) => self.grow(more),
            None => self.shrink(self.bytes - bytes),
        }
    }

    /// Moves the charge to `budget` in one step. On a refusal it stays where it was.
    pub fn move_to(&mut self, budget: &Budget) -> Result<()> {
        transfer(budget.node(), |moved| {
            self.receipt = moved(self.receipt, self.bytes);
            Ok(())
        })
    }
}

impl Drop for Reservation {
    #[inline]
    fn drop(&mut self) {
        refund(self.receipt, self.bytes);
    }
}

impl fmt::Debug for Reservation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Reservation({})", describe(self.receipt, self.bytes))
    }
}
