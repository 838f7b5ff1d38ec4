//! Accounted host allocation.

use std::panic::Location;
use std::time::Duration;

use super::handle::Handle;
use super::{Pointer, PointerType};
use crate::base::element::Element;
use crate::base::error::{Error, Result};
use crate::base::refusal::MemoryKind;
use crate::block::Block;
use crate::budget::admission::physical;
use crate::budget::admission::request::{Payer, Request};
use crate::budget::{Budget, Reservation};
use crate::scope;

impl<T: Element> Pointer<T> {
    /// Allocates `len` zeroed elements, aligned to 16 bytes or to `T` if that is more. They are
    /// charged to the current [`Budget`] and join the innermost [scope](crate::PointerScope).
    ///
    /// # Errors
    /// If the size overflows, a limit refuses it, or the allocator fails. Nothing stays charged.
    #[doc(alias = "allocateArray")]
    #[inline]
    #[track_caller]
    pub fn new(len: usize) -> Result<Self> {
        Self::allocate(len, align_of::<T>(), Payer::Current)
    }

    /// Like [`new`](Self::new), charged to `budget`.
    #[inline]
    #[track_caller]
    pub fn new_in(len: usize, budget: &Budget) -> Result<Self> {
        Self::allocate(len, align_of::<T>(), budget.payer())
    }

    /// Like [`new`](Self::new), aligned to `align` bytes, which must be a power of two.
    #[track_caller]
    pub fn new_aligned(len: usize, align: usize) -> Result<Self> {
        if !align.is_power_of_two() {
            return Err(Error::invalid(format!("the alignment, {align}, is not a power of two")));
        }
        Self::allocate(len, align.max(align_of::<T>()), Payer::Current)
    }

    /// Like [`new`](Self::new), paid for by a host reservation, which is first resized to fit.
    pub fn new_reserved(len: usize, mut reservation: Reservation) -> Result<Self> {
        let holder = reservation.holder();
        let (node, kind) = (&holder.node, holder.kind);
        if kind != MemoryKind::Host {
            return Err(Error::invalid(format!(
                "a reservation of {kind} memory cannot pay for host memory"
            )));
        }
        let (bytes, counts_overhead) = (bytes_of::<T>(len)?, node.counts_overhead());
        reservation.resize(Block::cost(bytes, counts_overhead))?;
        let _admitted = physical::admit_reserved(node, bytes)?;
        let receipt = reservation.into_parts().0.with_overhead(counts_overhead);
        Self::from_new_block(Block::zeroed(receipt, bytes as usize, align_of::<T>())?, len)
    }

    /// Like [`new_in`](Self::new_in), but waits for room as [`Budget::reserve_timeout`] does.
    #[track_caller]
    pub fn new_in_timeout(len: usize, budget: &Budget, timeout: Duration) -> Result<Self> {
        Self::new_reserved(
            len,
            budget.reserve_timeout(MemoryKind::Host, bytes_of::<T>(len)?, timeout)?,
        )
    }

    /// Like [`new_in`](Self::new_in), but waits for room as [`Budget::reserve_async`] does.
    #[track_caller]
    pub fn new_in_async(
        len: usize,
        budget: &Budget,
        timeout: Duration,
    ) -> impl Future<Output = Result<Self>> + Send + use<T> {
        let bytes = bytes_of::<T>(len);
        let reserve =
            budget.reserve_async(MemoryKind::Host, *bytes.as_ref().unwrap_or(&0), timeout);
        async move {
            bytes?;
            Self::new_reserved(len, reserve.await?)
        }
    }

    /// Allocates a copy of `values`.
    #[track_caller]
    pub fn from_slice(values: &[T]) -> Result<Self> {
        let pointer = Self::new(values.len())?;
        pointer.put_slice(values)?;
        Ok(pointer)
    }

    #[inline(always)]
    #[track_caller]
    fn allocate(len: usize, align: usize, payer: Payer<'_>) -> Result<Self> {
        let block = charged_block(bytes_of::<T>(len)?, align, payer, Location::caller())?;
        Self::from_new_block(block, len)
    }

    #[inline(always)]
    pub(crate) fn from_new_block(block: Block, len: usize) -> Result<Self> {
        Ok(Self::from_handle(Handle::owner(scope::join(block, Self::class)?, len)))
    }
}

/// The size in bytes of `len` elements. A size above `isize::MAX` is an error.
#[inline]
pub fn bytes_of<T: Element>(len: usize) -> Result<u64> {
    #[cold]
    fn overflow(len: usize, size: usize) -> Error {
        Error::invalid(format!("the size of {len} elements of {size} bytes overflows"))
    }
    let size = Pointer::<T>::SIZE;
    let bytes = len.checked_mul(size).filter(|&bytes| isize::try_from(bytes).is_ok());
    bytes.map(|bytes| bytes as u64).ok_or_else(|| overflow(len, size))
}

/// Charges `payer` for a zeroed block, and allocates it.
#[inline(never)]
fn charged_block(
    bytes: u64,
    align: usize,
    payer: Payer<'_>,
    caller: &'static Location<'static>,
) -> Result<Block> {
    let counts_overhead = payer.counts_overhead();
    let request =
        Request::new(payer, MemoryKind::Host, Block::cost(bytes, counts_overhead), caller);
    physical::charge_admitted(
        request,
        bytes,
        #[inline(always)]
        move |receipt| Block::zeroed(receipt.with_overhead(counts_overhead), bytes as usize, align),
    )
}
