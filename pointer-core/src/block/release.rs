//! The end of a block: JavaCPP's reference count, release, and the freeing of payload and header.

#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::deallocator::{DeallocatorKind, Disposer, NativeDeallocator, Route, free_contained};
use super::latch::Latched;
use super::state::State;
use super::{Block, Extra, Header, Links, Owned, cells, spare};
use crate::base::deferred::{can_defer, defer};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::faults::report;
use crate::budget::Reservation;
use crate::budget::admission::charge::{describe, refund, refund_pending, set_pending, transfer};
use crate::budget::admission::physical::unwritten;
use crate::budget::ledger::receipt::Receipt;
use crate::budget::ledger::tree::Node;
use crate::os::heap;

impl Block {
    #[inline]
    pub(crate) fn retain(&self) {
        self.latch().state.add_reference();
    }

    /// Drops one reference, and says whether that released the block.
    #[inline]
    pub(crate) fn release_reference(&self) -> bool {
        let mut latched = self.latch();
        let releases = !latched.state.is_released() && latched.state.remove_reference();
        if releases {
            report(latched.release());
        }
        releases
    }

    /// Releases the block, whatever its reference count. `None` if it was released already.
    #[inline]
    pub(crate) fn release(&self) -> Option<Result<()>> {
        let latched = self.latch();
        (!latched.state.is_released()).then(|| latched.release())
    }

    /// Releases a block whose payload the caller is about to free, unless natptr would free it.
    pub(crate) fn release_unowned(&self) -> Result<()> {
        let mut latched = self.latch();
        latched.cool_for_release();
        let has_deallocator = latched.with_owned(|owned| owned.deallocator().is_some());
        if has_deallocator || latched.state.has(State::HEAP) || latched.state.has(State::INLINE) {
            Err(Error::invalid("the memory has an owner, which frees it; use `close` or `free`"))
        } else if latched.state.is_released() {
            Err(Error::new(ErrorKind::Released, "the memory was freed"))
        } else if latched.state.is_borrowed() {
            Err(Error::new(ErrorKind::Borrowed, "the memory is in use"))
        } else {
            latched.release()
        }
    }

    /// Refunds the bytes, and leaves the freeing to an explicit release.
    pub(crate) fn untrack(&self) {
        let mut latched = self.latch();
        if !latched.state.is_released() {
            latched.state.0 |= State::KEPT;
            let (bytes, receipt) =
                latched.with_owned(|owned| (owned.charged(self.len()), owned.receipt.take()));
            drop(latched);
            // C may free the payload from now on, without telling natptr. So take the payload off
            // the list of unwritten pages now.
            if !self.is_unbounded() {
                unwritten::forget(self.header().base, self.len());
            }
            receipt.into_iter().for_each(|receipt| refund(receipt, bytes));
        }
    }

    pub(crate) fn move_to(&self, budget: &Arc<Node>) -> Result<()> {
        transfer(budget, |moved| {
            let mut latched = self.latch();
            if latched.state.is_released() {
                return Err(Error::new(ErrorKind::Released, "the memory was released"));
            }
            latched.with_owned(|owned| {
                let receipt =
                    owned.receipt.ok_or_else(|| Error::invalid("the memory is not accounted"))?;
                owned.receipt = Some(moved(receipt, owned.charged(self.len())));
                owned.extra.iter_mut().for_each(|extra| extra.was_moved = true);
                Ok(())
            })
        })
    }

    pub(crate) fn deallocator_kind(&self) -> DeallocatorKind {
        self.latch().with_owned(|owned| match owned.deallocator() {
            Some(other) if !other.is::<NativeDeallocator>() => DeallocatorKind::Custom,
            _ => DeallocatorKind::Native,
        })
    }
}

impl Drop for Block {
    #[inline]
    fn drop(&mut self) {
        if self.remove_handle() {
            // SAFETY: this was the last handle, and it is not used again.
            unsafe { destroy(self.0) };
        }
    }
}

impl Latched<'_> {
    #[inline]
    fn release(mut self) -> Result<()> {
        self.cool_for_release();
        self.state.0 |= State::RELEASED;
        if self.state.is_finished() {
            return self.finish(false);
        }
        // A borrow is still open, so mark the bytes as pending. Do so under the latch: otherwise
        // the last borrow could end first, and refund bytes as pending that are not marked yet.
        let len = self.block().len();
        if let (Some(receipt), bytes) = self.with_owned(|owned| (owned.receipt, owned.charged(len)))
        {
            set_pending(receipt, bytes, true);
        }
        Ok(())
    }

    /// Unlocks the latch and frees the payload. The caller has just made the block finished.
    /// `is_pending` says whether the budget shows the bytes as pending.
    #[inline]
    pub(super) fn finish(mut self, is_pending: bool) -> Result<()> {
        let (header, state) = (self.block().header(), self.state);
        let remains = Remains::new(header, state, self.with_owned(std::mem::take), is_pending);
        drop(self);
        remains.dispose(drop_links)
    }
}

/// The parts of a finished block that remain to be freed or refunded, apart from its header. At
/// most one `Remains` is made for each block.
struct Remains {
    heap_payload: Option<(NonNull<u8>, usize)>,
    is_manual: bool,
    charge: Option<(Receipt, u64)>,
    is_pending: bool,
    extra: Option<Box<Extra>>,
}

// SAFETY: nothing else refers to the payload, and `free` may be called on any thread.
unsafe impl Send for Remains {}

impl Remains {
    #[inline]
    fn new(header: &Header, state: State, owned: Owned, is_pending: bool) -> Self {
        Self {
            heap_payload: state.has(State::HEAP).then_some((header.base, header.len)),
            is_manual: state.is_manual(),
            charge: owned.receipt.map(|receipt| (receipt, owned.charged(header.len))),
            is_pending,
            extra: owned.extra,
        }
    }

    /// Frees the payload, and only then refunds it. Passes the block's links to `drop_targets`
    /// last, unless the freeing is left to the deallocator thread, which then drops the links
    /// itself.
    #[inline(always)]
    fn dispose(mut self, drop_targets: impl FnOnce(Links)) -> Result<()> {
        if let Some((payload, len)) = self.heap_payload {
            // SAFETY: the block is finished, so nothing uses the payload, and this runs once.
            unsafe {
                if self.is_manual {
                    heap::free_for_c(payload)
                } else {
                    spare::put_payload(payload, len)
                }
            };
        }
        let Some(mut extra) = self.extra.take() else {
            self.refund();
            return Ok(());
        };
        let (disposer, was_moved) = (extra.disposer.take(), extra.was_moved);
        let (linked, mut freed) = (extra.spare_unless_linked(), Ok(()));
        match disposer.map(|disposer| (disposer.route(), disposer)) {
            None => self.refund(),
            Some((Route::Recycle, cache)) => cache.recycle(self.into_charge(), was_moved),
            Some((Route::FreeLater, disposer)) if can_defer() => {
                self.free_later(disposer, linked);
                return Ok(());
            }
            Some((_, disposer)) => freed = self.free(disposer),
        }
        if let Some(extra) = linked {
            drop_targets(extra.links);
        }
        freed
    }

    #[inline(always)]
    fn refund(self) {
        match self.charge {
            Some((receipt, bytes)) if self.is_pending => refund_pending(receipt, bytes),
            Some((receipt, bytes)) => refund(receipt, bytes),
            None => {}
        }
    }

    #[inline]
    fn into_charge(self) -> Option<Reservation> {
        let (receipt, bytes) = self.charge?;
        if self.is_pending {
            set_pending(receipt, bytes, false);
        }
        Some(Reservation::from_parts(receipt, bytes))
    }

    #[inline]
    fn free(self, disposer: Box<dyn Disposer>) -> Result<()> {
        let freed = free_contained(disposer).map_err(|error| match self.charge {
            Some((receipt, bytes)) => {
                error.context(format!("freeing {}", describe(receipt, bytes)))
            }
            None => error.context("freeing unaccounted memory"),
        });
        self.refund();
        freed
    }

    #[inline(never)]
    fn free_later(mut self, disposer: Box<dyn Disposer>, linked: Option<Box<Extra>>) {
        if let (false, Some((receipt, bytes))) =
            (std::mem::replace(&mut self.is_pending, true), self.charge)
        {
            set_pending(receipt, bytes, true);
        }
        // Drop the links after the deallocator, which may be a C destructor that reads their
        // targets.
        defer(move || {
            report(self.free(disposer));
            linked.into_iter().for_each(|extra| drop_links(extra.links));
        });
    }
}

/// Drops the targets of pointer fields, and the targets of those in turn. This is a loop and not a
/// recursion, so that a long linked list cannot overflow the stack.
fn drop_links(links: Links) {
    let mut unlinked: Vec<Block> = links.into_blocks().collect();
    while let Some(block) = unlinked.pop().map(ManuallyDrop::new) {
        if block.remove_handle() {
            // SAFETY: this was the last handle, and `ManuallyDrop` keeps it from being used again.
            unsafe { destroy_with(block.0, |links| unlinked.extend(links.into_blocks())) };
        }
    }
}

/// Frees a header. Also frees the payload, unless it was freed before or is [kept](State::KEPT).
///
/// The common states are handled here, and all others by [`destroy_with`].
///
/// # Safety
/// No handle or weak reference to the header at `place` is left, and the header is not used again.
#[inline(never)]
pub(super) unsafe fn destroy(place: NonNull<Header>) {
    #[inline(never)]
    unsafe fn in_any_state(place: NonNull<Header>) {
        // SAFETY: the caller of `destroy` promises that nothing refers to the header any more.
        unsafe { destroy_with(place, drop_links) }
    }
    // SAFETY: no handle is left, so nothing else can reach the header. The flags say where header
    // and payload came from, and each is freed once.
    unsafe {
        let Header { base, len, ref state, ref owned, .. } = *place.as_ptr();
        let flags = State(state.load(Relaxed)).without_references();
        // A release that frees the payload also takes the receipt. So a block that still has its
        // receipt still has its payload.
        let is_plain =
            |owned: &Owned, receipt: &Receipt| owned.extra.is_none() && !receipt.has_overhead();
        let receipt = owned.with_mut(|owned| (*owned).receipt.filter(|it| is_plain(&*owned, it)));
        match receipt {
            Some(receipt) if flags == State::INLINE => {
                spare::put_inline(place.cast(), len);
                refund(receipt, len as u64);
            }
            Some(receipt) if flags == State::HEAP => destroy_on_heap(place, base, len, receipt),
            _ if flags == State::INLINE | State::RELEASED => spare::put_inline(place.cast(), len),
            _ => in_any_state(place),
        }
    }
}

/// # Safety
/// As for [`destroy`], for a block whose payload is these `len` bytes of the heap.
#[inline(never)]
unsafe fn destroy_on_heap(place: NonNull<Header>, base: NonNull<u8>, len: usize, receipt: Receipt) {
    // SAFETY: the caller promises that nothing uses the payload or the header any more. A header
    // whose payload is on the heap lies in a cell.
    unsafe {
        spare::put_payload(base, len);
        cells::put(place.cast());
    }
    refund(receipt, len as u64);
}

/// [`destroy`] for a block in any state. The block's links go to `drop_targets`.
///
/// # Safety
/// As for [`destroy`].
#[inline]
unsafe fn destroy_with(place: NonNull<Header>, drop_targets: impl FnOnce(Links)) {
    // SAFETY: no handle is left, so nothing else can reach the header.
    let header = unsafe { place.read() };
    let state = State(header.state.load(Relaxed));
    // SAFETY: `header` is a local value, so nothing else can reach its fields.
    let owned = header.owned.with_mut(|owned| std::mem::take(unsafe { &mut *owned }));
    // Any borrow that is still counted was leaked with `mem::forget`, and can be ignored: a live
    // borrow would own or borrow a handle.
    let keeps_payload = state.keeps_payload();
    if !state.has(State::INLINE) {
        // SAFETY: a header without an inline payload lies in a cell.
        unsafe { cells::put(place.cast()) };
    } else if !keeps_payload {
        // SAFETY: a header with an inline payload starts an inline block, and the payload is not to
        // be kept.
        unsafe { spare::put_inline(place.cast(), header.len) };
    }
    if keeps_payload {
        // The payload's new owner may still follow its pointer fields, so leak their targets too.
        std::mem::forget(owned);
    } else if !state.is_finished() {
        report(Remains::new(&header, state, owned, state.is_released()).dispose(drop_targets));
    }
}
