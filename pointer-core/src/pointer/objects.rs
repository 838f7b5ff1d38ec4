//! Objects of a library, whose size the pointer's element type does not give.

#![allow(unsafe_code)]

use std::panic::Location;
use std::ptr::NonNull;

use super::Pointer;
use super::handle::{Handle, Role};
use crate::base::error::Result;
use crate::base::faults::report;
use crate::base::refusal::MemoryKind;
use crate::block::Block;
use crate::block::deallocator::{Disposer, free_contained};
use crate::block::light_anchors::CallAnchor;
use crate::block::state::Access;
use crate::budget::Reservation;
use crate::budget::admission::physical;
use crate::budget::admission::request::{Payer, Request};
use crate::scope::{self, PointerClass};

/// An object can hold far more than its own size, as a `Mat` holds its pixels. Assuming this much
/// makes the physical limit take a reading after at most a few hundred objects.
const ASSUMED_GROWTH: u64 = 4 << 10;

/// Makes the owner of an object, and charges `charged` bytes. Without a `len` in bytes, the owner
/// is a trusted view. On failure `disposer` has run.
///
/// # Safety
/// As for [`Pointer::with_deallocator`] with a `len`, and for `PointerType::from_c` without one.
#[inline(always)]
#[track_caller]
pub unsafe fn adopt_object(
    base: NonNull<u8>,
    len: Option<usize>,
    charged: u64,
    disposer: Box<dyn Disposer>,
    class: fn() -> PointerClass,
) -> Result<Pointer> {
    // Only a word comes back from the call, so the caller builds the pointer in its place.
    // SAFETY: both functions require the same.
    let block = unsafe { block_of_object(base, len, charged, disposer, class) }?;
    let address = base.as_ptr().expose_provenance();
    Ok(Pointer::from_handle(Handle { role: Role::Owner, ..Handle::bare(Some(block), address) }))
}

#[track_caller]
unsafe fn block_of_object(
    base: NonNull<u8>,
    len: Option<usize>,
    charged: u64,
    disposer: Box<dyn Disposer>,
    class: fn() -> PointerClass,
) -> Result<Block> {
    let (paid, disposer) = pay_for(disposer, charged, ASSUMED_GROWTH, || ())?;
    let block = match len {
        // SAFETY: the caller promises that only the result uses these bytes.
        Some(len) => unsafe { Block::foreign(base, len, true, Some(paid), Some(disposer)) },
        None => Block::unbounded(Some(paid), Some(disposer)),
    };
    Ok(scope::join_at(block?, base.addr().get(), class)?)
}

/// Charges for memory that adds `resident` physical bytes, or else frees it with `disposer`.
#[inline(always)]
#[track_caller]
pub(super) fn pay_for(
    disposer: Box<dyn Disposer>,
    bytes: u64,
    resident: u64,
    admitted: impl FnOnce(),
) -> Result<(Reservation, Box<dyn Disposer>)> {
    let request = Request::new(Payer::Current, MemoryKind::Host, bytes, Location::caller());
    match physical::charge_admitted(request, resident, |receipt| Ok((receipt, admitted()))) {
        Ok((receipt, ())) => Ok((Reservation::from_parts(receipt, bytes), disposer)),
        Err(refused) => {
            report(free_contained(disposer));
            Err(refused)
        }
    }
}

/// The address of element 0, and what keeps the memory for the length of a call.
#[inline(always)]
pub fn anchor(pointer: &Pointer, needs: Access) -> Result<(usize, Option<CallAnchor<'_>>)> {
    let anchor = pointer.handle.block.as_ref().map(|block| block.anchor_for_call(needs));
    Ok((pointer.handle.address, anchor.transpose()?))
}

/// A non-owning pointer to `address`. It shares the block of `whole` if that reaches so far, and is
/// otherwise a trusted view of its own.
///
/// # Safety
/// As for `PointerType::from_c`.
#[inline(always)]
pub unsafe fn part_of(whole: Option<&Pointer>, address: usize) -> Result<Pointer> {
    #[inline(never)]
    fn own_block(address: usize) -> Result<Option<Block>> {
        Ok(Handle::trusted(address)?.block)
    }
    let shared = whole.and_then(|it| it.handle.block.as_ref()).filter(|it| it.reaches(address));
    let block = shared.map_or_else(|| own_block(address), |block| Ok(Some(block.clone())))?;
    Ok(Pointer::from_handle(Handle::bare(block, address)))
}

/// Whether both are in one block, or in none.
pub fn share_a_block(one: &Pointer, other: &Pointer) -> bool {
    one.handle.block == other.handle.block
}

/// Whether the bounds of `pointer` are checked.
pub fn is_bounded(pointer: &Pointer) -> bool {
    pointer.handle.block.as_ref().is_some_and(|block| !block.is_unbounded())
}
