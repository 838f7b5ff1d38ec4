//! One live block of device or pinned memory, and where it goes at its release.

#![allow(unsafe_code)]

use std::any::Any;
use std::ptr::NonNull;

use parking_lot::Mutex;
use pointer_core::extend::cache::{Served, force_cached, park, remove_cached};
use pointer_core::extend::{BlockBorrow, Disposer, Route, adopt_charged, report};
use pointer_core::{Error, ErrorKind, PointerType, Reservation, Result};

use super::arena::Part;
use super::driver::Piece;
use super::free_list::{Carving, Wanted};
use super::lane::{Contents, Home, Lane};
use super::span::Span;
use crate::cuda::context::captures::LONGEST_CAPTURE;
use crate::cuda::context::device::Device;
use crate::cuda::ordering::marker::poll_for;
use crate::cuda::ordering::users::{Users, hidden_by_capture};
use crate::cuda::sys::*;

/// How many records of freed blocks a stream keeps for its next blocks.
const MOST_RECORDS: usize = 4096;

/// Where a block's memory came from, which decides how it is freed.
pub(in crate::cuda) enum Source {
    /// Cut from a pool.
    Carved(Home, Carving),
    /// A segment of its own. The number is the bytes of rounding that its budget is not charged
    /// for, which count as cached.
    Plain(Piece, u64),
    /// Freed by dropping what keeps it alive.
    Foreign(#[allow(dead_code, reason = "held for its drop")] Box<dyn Any + Send + Sync>),
    /// Cut from a graph's memory.
    Part(Part),
}

/// The record of one live block. It is the pointer's disposer, so an operand can find it there.
pub(in crate::cuda) struct Allocation {
    pub(in crate::cuda) device: Device,
    source: Source,
    pub(in crate::cuda) users: Mutex<Users>,
}

impl Allocation {
    #[inline(always)]
    pub(in crate::cuda) fn new(device: Device, source: Source, users: Users) -> Box<Self> {
        Box::new(Self { device, source, users: Mutex::new(users) })
    }

    /// Allocates `len` elements, of `bytes` in all, that the lane's stream can use at once.
    ///
    /// `is_for_graph` marks the backing of a graph. Any budget may launch that graph and so write
    /// the block, which therefore counts as not clean when it returns to the pool.
    ///
    /// # Safety
    /// `P` is a device pointer.
    #[inline(always)]
    #[track_caller]
    pub(in crate::cuda) unsafe fn on_lane<P: PointerType>(
        lane: &Lane,
        (len, bytes): (usize, u64),
        contents: Contents,
        is_for_graph: bool,
    ) -> Result<P> {
        let wanted = lane.home.wanted(bytes);
        let (block, start, charge) = match Self::reused(&lane.home, &wanted, contents) {
            Some(reused) => reused,
            None => Self::cut(lane, wanted, contents, is_for_graph)?,
        };
        // SAFETY: the block is device memory with space for `len` elements, and the caller
        // guarantees that `P` is a device pointer.
        unsafe { block.into_pointer(start, len, charge) }
    }

    /// The fast path. It takes bytes that the same budget freed, which need no zeroing, and reuses
    /// the record of a freed block. Returns the record, the block's address and its charge.
    #[inline(always)]
    fn reused(
        home: &Home,
        wanted: &Wanted,
        contents: Contents,
    ) -> Option<(Box<Self>, usize, Reservation)> {
        if contents == Contents::Zeros {
            return None;
        }
        let mut woken_after_the_lock = Served::default();
        let mut stock = home.list.lock();
        let found = stock.clean_fit(wanted)?;
        let mut block = stock.records.pop()?.downcast::<Self>().ok()?;
        let Source::Carved(_, carving) = &mut block.source else { return None };
        let charge = wanted.pay(&mut woken_after_the_lock)?;
        let (span, ticket) = stock.free.carve(found, wanted.len);
        *carving = Carving { span, ticket, charged: wanted.charged };
        block.users.get_mut().restart(span.epoch);
        Some((block, span.start, charge))
    }

    /// The slow path, which may zero bytes, search the pool or grow it.
    #[inline(never)]
    fn cut(
        lane: &Lane,
        wanted: Wanted,
        contents: Contents,
        is_for_graph: bool,
    ) -> Result<(Box<Self>, usize, Reservation)> {
        let (mut carving, charge) = lane.take(wanted, contents)?;
        if is_for_graph {
            carving.span.clean = 0;
        }
        let users = Users::starting_with(&lane.queue, carving.span.epoch);
        Ok((
            Self::new(lane.queue.device, Source::Carved(lane.home, carving), users),
            carving.span.start,
            charge,
        ))
    }

    /// `len` elements of pinned memory, of `bytes` in all.
    ///
    /// # Safety
    /// `P` is a host pointer.
    #[inline]
    #[track_caller]
    pub(in crate::cuda) unsafe fn pinned<P: PointerType>(
        device: Device,
        (len, bytes): (usize, u64),
        contents: Contents,
    ) -> Result<P> {
        let home = Home::pinned(device);
        let wanted = home.wanted(bytes);
        let (block, start, charge) = match Self::reused(&home, &wanted, contents) {
            Some(reused) => reused,
            None => {
                let (carving, charge) = home.take_pinned(wanted, contents)?;
                (
                    Self::new(device, Source::Carved(home, carving), Users::default()),
                    carving.span.start,
                    charge,
                )
            }
        };
        // SAFETY: the block is pinned memory with `len` initialised elements, and the caller
        // guarantees that `P` is a host pointer.
        unsafe { block.into_pointer(start, len, charge) }
    }

    /// Makes the owner of the block's first `len` elements, which `charge` pays for.
    ///
    /// # Safety
    /// The block has `len` elements at `address`. If the block is pinned, they are initialised and
    /// `P` is a host pointer. Otherwise `P` is a device pointer.
    #[inline(always)]
    pub(in crate::cuda) unsafe fn into_pointer<P: PointerType>(
        self: Box<Self>,
        address: usize,
        len: usize,
        charge: Reservation,
    ) -> Result<P> {
        let null = || Error::new(ErrorKind::NullPointer, "the address of the memory is null");
        let base = NonNull::new(std::ptr::with_exposed_provenance_mut(address)).ok_or_else(null)?;
        // SAFETY: the caller guarantees the elements and the kind of `P`. Only `self`, which
        // becomes the pointer's disposer, frees the block.
        unsafe { adopt_charged(base, len, charge, self) }
    }

    /// For a part of a graph's memory, the backing that it was cut from. Work on the part is
    /// recorded in the backing's users.
    #[inline]
    pub(super) fn backing(&self) -> Option<&BlockBorrow<'static>> {
        if let Source::Part(part) = &self.source { Some(&part.backing) } else { None }
    }

    /// Whether the kernels of another device can use the memory at `address`.
    pub(super) fn is_shared_with(&self, user: Device, address: usize) -> Result<bool> {
        if let Source::Carved(home, _) = &self.source {
            return Ok(home.is_shared_with(user));
        }
        let (_entered, mut seen_as) = (user.enter()?, 0u64);
        let question = CU_POINTER_ATTRIBUTE_DEVICE_POINTER;
        // SAFETY: the out-parameter has the size of this attribute.
        Ok(unsafe { cuPointerGetAttribute(&mut seen_as, question, address as u64) }.is_ok())
    }
}

/// Waits for the streams that used a block. Returns false if one of them stayed in a capture for
/// too long, so that its work may still be running.
fn wait_for(users: &Users) -> bool {
    let (_, work) = users.unfinished(None);
    work.iter().all(|work| poll_for(LONGEST_CAPTURE, || work.wait() || work.queue.device.is_gone()))
}

impl Disposer for Allocation {
    #[inline]
    fn route(&self) -> Route {
        match self.source {
            Source::Carved(..) | Source::Part(_) => Route::Recycle,
            Source::Plain(..) | Source::Foreign(_) => Route::FreeLater,
        }
    }

    fn free(self: Box<Self>) -> Result<()> {
        let Self { source, users, .. } = *self;
        let users = users.into_inner();
        match source {
            Source::Carved(home, carving) => {
                drop(force_cached(home.pool.kind, carving.charged));
                home.recycle(
                    Carving { span: Span { clean: 0, ..carving.span }, ..carving },
                    &users,
                    None,
                );
            }
            Source::Part(_) => {}
            // Leaking the memory is the only safe course while work may still use it.
            in_use if !wait_for(&users) => {
                std::mem::forget(in_use);
                return Err(hidden_by_capture());
            }
            Source::Foreign(_) => {}
            Source::Plain(piece, rounding) => {
                let kind = piece.device.memory_kind();
                // SAFETY: the block is released, and its work is over.
                let freed = unsafe { piece.free() };
                remove_cached(kind, rounding);
                return freed;
            }
        }
        Ok(())
    }

    fn recycle(mut self: Box<Self>, mut charge: Option<Reservation>, was_moved: bool) {
        let (home, carving @ Carving { span, .. }) = match self.source {
            // `untrack` has refunded the charge, but the memory still goes back to the pool.
            Source::Carved(..) if charge.is_none() => return report(self.free()),
            Source::Carved(home, carving) => (home, carving),
            Source::Part(ref part) if !was_moved => return part.recycle(),
            _ => return,
        };
        let span = Span { clean: if was_moved { 0 } else { span.clean }, warm: span.len, ..span };
        // The fast path: the allocating stream still has this list, and no other stream has used
        // the block.
        let mut stock = home.list.lock();
        if stock.lease == home.lease
            && let Some(epoch) = self.users.get_mut().only_on(stock.queue.as_deref())
            && let Some(paid) = charge.take()
        {
            match park(paid) {
                Ok(_woken_after_the_lock) => {
                    stock.take_back(Carving { span: Span { epoch, ..span }, ..carving });
                    if stock.records.len() < MOST_RECORDS {
                        stock.records.push(self);
                    }
                    return drop(stock);
                }
                Err(paid) => charge = Some(paid),
            }
        }
        drop(stock);
        home.recycle(Carving { span, ..carving }, self.users.get_mut(), charge);
    }
}
