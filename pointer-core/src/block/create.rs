//! Making blocks.

#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::deallocator::{Disposer, NativeDeallocator, Route, free_contained};
use super::state::State;
use super::{Block, Extra, Header, Owned, cells, spare};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::faults::report;
use crate::base::sync::{AtomicU64, UnsafeCell};
use crate::budget::Reservation;
use crate::budget::ledger::receipt::Receipt;
use crate::os::heap;

/// The flags of a block from `malloc`, `calloc` or `realloc`.
const MANUAL_FLAGS: u64 = State::HEAP | State::MANUAL | State::KEPT;

impl Block {
    /// # Safety
    /// `place` is unused memory that fits a header. `flags` says correctly where `place` and the
    /// payload came from, since that decides how they are freed.
    #[inline]
    unsafe fn init(
        place: NonNull<u8>,
        flags: u64,
        base: NonNull<u8>,
        len: usize,
        owned: Owned,
    ) -> Self {
        let (state, marks) = (AtomicU64::new(flags), AtomicU64::new(1));
        // SAFETY: the caller promises that `place` is unused and fits a header.
        unsafe {
            place.cast().write(Header { state, marks, base, len, owned: UnsafeCell::new(owned) })
        };
        Self(place.cast())
    }

    /// A block of `len` zeroed bytes, which are charged already under `receipt`. On failure the
    /// charge is refunded.
    #[inline(always)]
    pub(crate) fn zeroed(receipt: Receipt, len: usize, align: usize) -> Result<Self> {
        let charge =
            Reservation::from_parts(receipt, Self::cost(len as u64, receipt.has_overhead()));
        if let Some(free) = heap::special_free(align) {
            let base = heap::allocate_zeroed(len, align)?;
            // SAFETY: the payload is new and zeroed, and `free` is the function that frees it.
            return unsafe {
                let disposer = NativeDeallocator::new(free, base.as_ptr().cast());
                Self::foreign(base, len, true, Some(charge), Some(Box::new(disposer)))
            };
        }
        if len > spare::MAX_INLINE_BYTES || align > heap::ALIGN {
            return Self::on_heap(len, align, State::HEAP, Some(charge));
        }
        let place = spare::take_inline(len)?;
        let owned = Owned { receipt: Some(charge.into_parts().0), extra: None };
        // SAFETY: the inline block holds a header and then `len` zeros.
        Ok(unsafe { Self::init(place, State::INLINE, place.add(size_of::<Header>()), len, owned) })
    }

    /// A block of zeroed bytes that are not charged, and that only an explicit release frees.
    pub(crate) fn manual(len: usize) -> Result<Self> {
        Self::on_heap(len, heap::ALIGN, MANUAL_FLAGS, None)
    }

    #[inline(never)]
    fn on_heap(len: usize, align: usize, flags: u64, charge: Option<Reservation>) -> Result<Self> {
        let place = cells::take()?;
        let payload = match flags & State::MANUAL {
            0 => spare::take_payload(len, align),
            _ => heap::allocate_for_c(len),
        };
        let Ok(base) = payload else {
            // SAFETY: the cell was just taken and is still unused.
            unsafe { cells::put(place) };
            return Err(Error::allocator(len));
        };
        let owned = Owned { receipt: charge.map(|charge| charge.into_parts().0), extra: None };
        // SAFETY: `place` is a cell and `base` is from the heap, as the flags say.
        Ok(unsafe { Self::init(place, flags, base, len, owned) })
    }

    /// Wraps memory that someone else allocated. On failure `disposer` has run.
    ///
    /// # Safety
    /// If `on_host`, the `len` bytes at `base` are initialised and valid for reads and writes until
    /// the block is finished. Until then, they are used only through the block.
    #[inline(always)]
    pub(crate) unsafe fn foreign(
        base: NonNull<u8>,
        len: usize,
        on_host: bool,
        charge: Option<Reservation>,
        disposer: Option<Box<dyn Disposer>>,
    ) -> Result<Self> {
        let place = match cells::take() {
            Ok(place) => place,
            Err(error) => {
                match disposer.map(|disposer| (disposer.route(), disposer)) {
                    Some((Route::Recycle, cache)) => cache.recycle(charge, false),
                    Some((_, disposer)) => report(free_contained(disposer)),
                    None => {}
                }
                return Err(error);
            }
        };
        let (receipt, charged) = charge.map(Reservation::into_parts).unzip();
        let is_plain = disposer.is_none() && charged.is_none();
        let extra = (!is_plain).then(|| Extra::new(disposer, charged));
        let flags = if on_host { 0 } else { State::OFF_HOST };
        // SAFETY: `place` is a cell. Without `INLINE` or `HEAP`, only the disposer frees the
        // payload.
        Ok(unsafe { Self::init(place, flags, base, len, Owned { receipt, extra }) })
    }

    /// Releases this manual block, and returns a new one of `len` bytes with the same contents. On
    /// failure, this block stays as it was.
    pub(crate) fn reallocate(&self, len: usize) -> Result<Self> {
        let place = cells::take()?;
        let mut latched = self.latch();
        latched.cool_for_release();
        let resized = match latched.state {
            state if !state.is_manual() => {
                Err(Error::invalid("the memory did not come from malloc"))
            }
            state if state.is_released() => {
                Err(Error::new(ErrorKind::Released, "the memory was freed"))
            }
            state if state.is_borrowed() => {
                Err(Error::new(ErrorKind::Borrowed, "the memory is in use"))
            }
            // SAFETY: a live manual payload is from the heap. Nothing borrows it, and the latch
            // keeps everything else away until the block is marked released below.
            _ => unsafe { heap::resize_for_c(self.header().base, self.len(), len) },
        };
        // SAFETY: the cell is still unused.
        let base = resized.inspect_err(|_| unsafe { cells::put(place) })?;
        latched.state.0 |= State::RELEASED;
        let mut owned = latched.with_owned(std::mem::take);
        drop(latched);
        if let Some(extra) = &mut owned.extra {
            drop(extra.links.remove(len..usize::MAX));
        }
        // SAFETY: `place` is a cell and `base` is from the heap, as the flags say.
        Ok(unsafe { Self::init(place, MANUAL_FLAGS, base, len, owned) })
    }

    /// Adds a reference and returns a second handle, both for the scope that a new block joins. The
    /// result equals that of `retain` and `clone`, but usually costs no atomic exchange.
    #[inline]
    pub(crate) fn first_reference(&mut self) -> Self {
        let header = self.header();
        if header.marks.load(Acquire) != 1 {
            self.retain();
            return self.clone();
        }
        // This is the only handle, and the call has `&mut` access to it. So no thread races with
        // these stores.
        let mut state = self.state();
        state.add_reference();
        header.state.store(state.0, Relaxed);
        header.marks.store(2, Relaxed);
        Self(self.0)
    }
}
