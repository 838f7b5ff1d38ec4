//! A budget as the allocator of one collection, which then has a hard limit.

#![allow(unsafe_code)]

use std::panic::Location;
use std::ptr::NonNull;

use allocator_api2::alloc::{AllocError, Allocator, Layout};

use crate::base::error::Result;
use crate::base::refusal::MemoryKind;
use crate::budget::admission::physical::{self, unwritten};
use crate::budget::admission::request::Request;
use crate::budget::{Budget, Reservation};
use crate::os::{heap, written};

/// The size of the reservation that pays for an allocation, which is stored as a trailer right
/// after its bytes. An empty allocation has no memory and no trailer, since collections make and
/// drop empty ones without asking their allocator.
const TRAILER: usize = size_of::<Reservation>();

/// Each allocation is charged exactly, as a reservation is, and is refused at the limit.
///
/// Use the collection's `try_` methods, since the others abort the process on a refusal.
///
/// ```
/// # use pointer_core::*;
/// let tenant = Budget::root().child("tenant");
/// tenant.set_limit(Some(1000));
/// let mut rows = allocator_api2::vec::Vec::<u8, _>::new_in(&tenant);
/// assert!(rows.try_reserve_exact(1000).is_ok());
/// assert!(rows.try_reserve_exact(1001).is_err());
/// ```
// SAFETY: the allocations come from the C allocator and carry their own charge, so each stays valid
// until it is given back, through whichever handle of the budget.
unsafe impl Allocator for Budget {
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        if layout.size() == 0 {
            let aligned = NonNull::new(std::ptr::without_provenance_mut(layout.align()));
            return Ok(NonNull::slice_from_raw_parts(aligned.ok_or(AllocError)?, 0));
        }
        let (memory, charge) = self.paid_allocation(layout).map_err(|_| AllocError)?;
        // SAFETY: the allocation is new, and has space for the trailer.
        Ok(unsafe { with_trailer(memory, layout, charge) })
    }

    unsafe fn deallocate(&self, memory: NonNull<u8>, layout: Layout) {
        if layout.size() == 0 {
            return;
        }
        // SAFETY: the caller gives up an allocation that was made here with this size.
        unsafe {
            let _refunded_after_the_free = read_trailer(memory, layout);
            unwritten::forget(memory, layout.size());
            heap::free_aligned(memory, layout.align());
        }
    }

    unsafe fn grow(
        &self,
        memory: NonNull<u8>,
        old: Layout,
        new: Layout,
    ) -> Result<NonNull<[u8]>, AllocError> {
        // SAFETY: the contract of `grow` is that of `resize`: `memory` was made here with `old`.
        unsafe { self.resize(memory, old, new) }
    }

    unsafe fn shrink(
        &self,
        memory: NonNull<u8>,
        old: Layout,
        new: Layout,
    ) -> Result<NonNull<[u8]>, AllocError> {
        // SAFETY: the contract of `shrink` is that of `resize`: `memory` was made here with `old`.
        unsafe { self.resize(memory, old, new) }
    }
}

impl Budget {
    fn cost_of(&self, layout: Layout) -> u64 {
        let with_overhead = || heap::footprint((layout.size() + TRAILER) as u64);
        if self.payer().counts_overhead() { with_overhead() } else { layout.size() as u64 }
    }

    fn paid_allocation(&self, layout: Layout) -> Result<(NonNull<u8>, Reservation)> {
        let bytes = self.cost_of(layout);
        let request = Request::new(self.payer(), MemoryKind::Host, bytes, Location::caller());
        physical::charge_admitted(request, bytes, |receipt| {
            let charge = Reservation::from_parts(receipt, bytes);
            let memory = heap::allocate(layout.size() + TRAILER, layout.align())?;
            // SAFETY: the allocation is new.
            unsafe { count_as_physical(memory, 0, layout.size()) };
            Ok((memory, charge))
        })
    }

    /// Charges only the difference, so a collection can grow to the whole limit.
    ///
    /// # Safety
    /// `memory` was made here with the size of `old`, and is not used again if this succeeds.
    unsafe fn resize(
        &self,
        memory: NonNull<u8>,
        old: Layout,
        new: Layout,
    ) -> Result<NonNull<[u8]>, AllocError> {
        if old.size() == 0 || new.size() == 0 {
            // SAFETY: the caller guarantees that `memory` was made here with the size of `old`, and
            // gives it up. One of the sizes is 0, so there are no bytes to copy.
            return self.allocate(new).inspect(|_| unsafe { self.deallocate(memory, old) });
        }
        // SAFETY: `memory` was made here with the size of `old`, so a trailer follows those bytes.
        // The charge is read out once and written back once, to the resized allocation or to the
        // old one. Nothing unwinds in between.
        unsafe {
            let mut charge = read_trailer(memory, old);
            let (old_cost, new_cost) = (charge.bytes(), self.cost_of(new));
            let mut pay_and_resize = || {
                charge.resize(new_cost.max(old_cost))?;
                let admit = || physical::admit(self.node(), MemoryKind::Host, new_cost - old_cost);
                let _admitted = (new_cost > old_cost).then(admit).transpose()?;
                unwritten::forget(memory, old.size());
                heap::resize(memory, old, new.size() + TRAILER, new.align())
                    .inspect(|&resized| count_as_physical(resized, old.size(), new.size()))
                    .inspect_err(|_| unwritten::add(memory, old.size()))
            };
            let resized = pay_and_resize();
            // This can only lower the charge, which never fails.
            _ = charge.resize(if resized.is_ok() { new_cost } else { old_cost });
            match resized {
                Ok(resized) => Ok(with_trailer(resized, new, charge)),
                Err(_) => {
                    with_trailer(memory, old, charge);
                    Err(AllocError)
                }
            }
        }
    }
}

/// Makes an allocation count against the physical limit before its collection writes it. A small
/// allocation has its new pages written now, and a large one is listed as unwritten.
///
/// # Safety
/// `memory` has `len` bytes, and those from `kept` on hold nothing yet.
unsafe fn count_as_physical(memory: NonNull<u8>, kept: usize, len: usize) {
    if (kept..unwritten::SMALLEST).contains(&len) {
        // SAFETY: the caller guarantees that the bytes from `kept` to `len` are in the allocation
        // and hold nothing yet.
        unsafe { written::touch_zeros(memory.add(kept), len - kept) };
    }
    // SAFETY: the caller guarantees the allocation, which only its collection uses.
    unsafe { unwritten::add(memory, len) };
}

/// # Safety
/// `memory` has space for `layout` and a trailer. Any earlier trailer there has been read out.
unsafe fn with_trailer(memory: NonNull<u8>, layout: Layout, charge: Reservation) -> NonNull<[u8]> {
    // SAFETY: the caller guarantees that the allocation has space for a trailer after `layout`.
    unsafe { memory.add(layout.size()).cast().write_unaligned(charge) };
    NonNull::slice_from_raw_parts(memory, layout.size())
}

/// # Safety
/// `memory` has a trailer after `layout`. This function moves the trailer out, so it must not be
/// read again unless it is written anew.
unsafe fn read_trailer(memory: NonNull<u8>, layout: Layout) -> Reservation {
    // SAFETY: the caller guarantees that a live trailer is there, and does not read it again.
    unsafe { memory.add(layout.size()).cast().read_unaligned() }
}
