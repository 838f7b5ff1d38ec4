//! The end of a block: JavaCPP's reference count, release, and the freeing of payload and header.

#![allow(unsafe_code)]

use std::any::Any;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

use super::deallocator::{Deallocator, DeallocatorKind, NativeDeallocator};
use super::latch::Latched;
use super::links::Links;
use super::state::State;
use super::{Block, Extra, Header, Owned, cells, small};
use crate::budget::Reservation;
use crate::budget::charge::{describe, refund, refund_last, refund_pending, set_pending, transfer};
use crate::budget::request::{NodeId, Receipt};
use crate::deferred::{can_defer, defer};
use crate::error::{Error, ErrorKind, Result};
use crate::faults::{contain, report};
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

    /// Releases whatever the count is. `None` if that had happened already.
    #[inline]
    pub(crate) fn release(&self) -> Option<Result<()>> {
        let latched = self.latch();
        (!latched.state.is_released()).then(|| latched.release())
    }

    /// Refunds the bytes, and leaves the freeing to an explicit release.
    pub(crate) fn untrack(&self) {
        let mut latched = self.latch();
        if !latched.state.is_released() {
            latched.state.0 |= State::KEPT;
            let (receipt, bytes) =
                latched.with_owned(|owned| (owned.receipt.take(), owned.charged(self.len())));
            drop(latched);
            receipt.into_iter().for_each(|receipt| refund(receipt, bytes));
        }
    }

    pub(crate) fn move_to(&self, budget: NodeId) -> Result<()> {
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
        self.latch().with_owned(|owned| {
            match owned.extra.as_ref().and_then(|extra| extra.deallocator.as_deref()) {
                Some(other) if !(other as &dyn Any).is::<NativeDeallocator>() => {
                    DeallocatorKind::Custom
                }
                _ => DeallocatorKind::Native,
            }
        })
    }
}

impl Latched<'_> {
    #[inline]
    fn release(mut self) -> Result<()> {
        self.state.0 |= State::RELEASED;
        if self.state.is_finished() {
            return self.finish(false);
        }
        // Under the latch, so that the last borrow cannot end, and unmark, before this.
        let len = self.block().len();
        if let (Some(receipt), bytes) = self.with_owned(|owned| (owned.receipt, owned.charged(len)))
        {
            set_pending(receipt, bytes, true);
        }
        Ok(())
    }

    /// Frees the payload of a block that this latch has just made finished.
    #[inline]
    pub(super) fn finish(mut self, is_pending: bool) -> Result<()> {
        let (header, state) = (self.block().header(), self.state);
        let remains = Remains::new(header, state, self.with_owned(std::mem::take), is_pending);
        drop(self);
        remains.dispose(drop_links)
    }
}

/// All that is left of a finished block but its header. Made once for each block.
struct Remains {
    heap_payload: Option<NonNull<u8>>,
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
            heap_payload: state.has(State::HEAP).then_some(header.base),
            charge: owned.receipt.map(|receipt| (receipt, owned.charged(header.len))),
            is_pending,
            extra: owned.extra,
        }
    }

    /// Frees, and only then refunds. The targets of the pointer fields go to `let_go`.
    #[inline]
    fn dispose(self, let_go: impl FnOnce(Links)) -> Result<()> {
        if let Some(payload) = self.heap_payload {
            // SAFETY: the block is finished, so nothing uses the payload, and this runs once.
            unsafe { heap::free(payload) };
        }
        match self {
            Self { extra: None, is_pending: false, charge, .. } => {
                charge.into_iter().for_each(|(receipt, bytes)| refund(receipt, bytes));
                Ok(())
            }
            this => {
                let (links, freed) = this.dispose_extra();
                let_go(links);
                freed
            }
        }
    }

    #[inline(never)]
    fn dispose_extra(mut self) -> (Links, Result<()>) {
        let Extra { deallocator, links, was_moved, .. } =
            self.extra.take().map_or_else(Extra::default, |extra| *extra);
        let may_block = |deallocator: &dyn Deallocator| {
            contain("a deallocator", || deallocator.may_block()).unwrap_or(false)
        };
        if !(deallocator.as_deref().is_some_and(may_block) && can_defer()) {
            return (links, self.run(deallocator, was_moved));
        }
        if let (false, Some((receipt, bytes))) =
            (std::mem::replace(&mut self.is_pending, true), self.charge)
        {
            set_pending(receipt, bytes, true);
        }
        // The targets outlive the deallocator, which may be a C destructor that reads them.
        defer(move || {
            report(self.run(deallocator, was_moved));
            drop_links(links);
        });
        (Links::default(), Ok(()))
    }

    fn run(self, deallocator: Option<Box<dyn Deallocator>>, was_moved: bool) -> Result<()> {
        let into_charge = || {
            let (receipt, bytes) = self.charge?;
            if self.is_pending {
                set_pending(receipt, bytes, false);
            }
            Some(Reservation::from_parts(receipt, bytes))
        };
        let freed = match deallocator {
            Some(cache) if contain("a deallocator", || cache.recycles()).unwrap_or(false) => {
                return contain("a deallocator", || cache.recycle(into_charge(), was_moved))?;
            }
            Some(deallocator) => {
                contain("a deallocator", || deallocator.deallocate()).and_then(|freed| freed)
            }
            None => Ok(()),
        };
        let Some((receipt, bytes)) = self.charge else {
            return freed.map_err(|error| error.context("freeing unaccounted memory"));
        };
        let freed =
            freed.map_err(|error| error.context(format!("freeing {}", describe(receipt, bytes))));
        if self.is_pending {
            refund_pending(receipt, bytes)
        } else {
            refund(receipt, bytes)
        }
        freed
    }
}

/// Lets go of the targets of pointer fields in a loop, so that a long chain needs no deep stack.
fn drop_links(links: Links) {
    if links.is_empty() {
        return;
    }
    let mut unlinked: Vec<Block> = links.into_blocks().collect();
    while let Some(block) = unlinked.pop().map(ManuallyDrop::new) {
        if block.let_go() {
            // SAFETY: this was the last handle, and it is never dropped.
            unsafe { destroy_with(block.0, |links| unlinked.extend(links.into_blocks())) };
        }
    }
}

/// Frees a header, and the payload too unless it is gone or to be kept.
///
/// # Safety
/// The last handle to the header in `room` was just let go.
#[inline(never)]
pub(super) unsafe fn destroy(room: NonNull<Header>) {
    // This function calls others only as its last step, which keeps it free of spills.
    // SAFETY: the caller's promise. `keep` takes the room only if it was a small one.
    unsafe {
        match plain_charge(room) {
            Some((State::INLINE, receipt, len)) if small::keep(room.cast(), len) => {
                refund_last(receipt, len as u64)
            }
            _ => destroy_in_full(room),
        }
    }
}

/// The flags, receipt and length of a block that is charged and has nothing extra. Such a block's
/// payload has not been freed.
///
/// # Safety
/// As for [`destroy`].
#[inline(always)]
unsafe fn plain_charge(room: NonNull<Header>) -> Option<(u64, Receipt, usize)> {
    // SAFETY: no handle is left, so nothing else can reach the header.
    let header = unsafe { room.as_ref() };
    // SAFETY: as above.
    let receipt = header
        .owned
        .with_mut(|owned| unsafe { (*owned).receipt.filter(|_| (*owned).extra.is_none()) })?;
    Some((State(header.state.load(Relaxed)).without_references(), receipt, header.len))
}

/// # Safety
/// As for [`destroy`].
#[inline(never)]
unsafe fn destroy_in_full(room: NonNull<Header>) {
    #[inline(never)]
    unsafe fn in_any_state(room: NonNull<Header>) {
        // SAFETY: the promise made to `destroy`.
        unsafe { destroy_with(room, drop_links) }
    }
    // SAFETY: no handle is left. The flags say where header and payload came from, and each is
    // freed once.
    unsafe {
        let Header { base, len, ref state, .. } = *room.as_ptr();
        let flags = State(state.load(Relaxed)).without_references();
        let receipt = match plain_charge(room) {
            Some((State::INLINE, receipt, _)) => {
                small::put(room.cast(), len);
                receipt
            }
            Some((State::HEAP, receipt, _)) => {
                heap::free(base);
                cells::put(room.cast());
                receipt
            }
            _ if flags == State::INLINE | State::RELEASED => return small::put(room.cast(), len),
            _ => return in_any_state(room),
        };
        refund_last(receipt, len as u64);
    }
}

/// # Safety
/// As for [`destroy`].
#[inline]
unsafe fn destroy_with(room: NonNull<Header>, let_go: impl FnOnce(Links)) {
    // SAFETY: no handle is left, so nothing else can reach the header.
    let header = unsafe { room.read() };
    let state = State(header.state.load(Relaxed));
    // SAFETY: as above.
    let owned = header.owned.with_mut(|owned| std::mem::take(unsafe { &mut *owned }));
    // Borrows that are still counted were forgotten: a live one would hold or borrow a handle.
    let keeps_payload = state.has(State::KEPT) && !state.is_released();
    if !state.has(State::INLINE) {
        // SAFETY: such a header lies in a cell.
        unsafe { cells::put(room.cast()) };
    } else if !keeps_payload {
        // SAFETY: such a header starts a small room, and its payload goes with it.
        unsafe { small::put(room.cast(), header.len) };
    }
    if keeps_payload {
        // Whoever took the memory over may still follow its pointer fields.
        std::mem::forget(owned);
    } else if !state.is_finished() {
        report(Remains::new(&header, state, owned, state.is_released()).dispose(let_go));
    }
}
