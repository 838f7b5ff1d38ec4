//! Borrows: long accesses, counted in the state word.

#![allow(unsafe_code)]

use std::any::Any;
use std::borrow::Borrow;
use std::marker::PhantomData;
use std::ops::Range;
use std::ptr::NonNull;

use bytemuck::Pod;

use super::Block;
use super::deallocator::{CustomDeallocator, Disposer};
use super::latch::Latched;
use super::state::{Access, Denied};
use crate::base::error::{Error, Result};
use crate::base::faults::report;

/// One counted borrow of the block `B`, which is a `Block` or a reference to one.
pub(crate) struct Borrowed<B: Borrow<Block>> {
    block: B,
    access: Access,
}

impl<B: Borrow<Block>> Borrowed<B> {
    /// Borrows with `access`, provided that `needs` is allowed at this moment.
    #[inline]
    pub(crate) fn new(block: B, access: Access, needs: Access) -> Result<Self, Denied> {
        block.borrow().latch().add_borrow(access, needs)?;
        Ok(Self { block, access })
    }

    #[inline]
    pub(crate) fn block(&self) -> &Block {
        self.block.borrow()
    }

    pub(crate) fn access(&self) -> Access {
        self.access
    }

    /// Turns a read borrow into a write borrow, if no other reader is left.
    fn upgrade(&mut self) -> Result<(), Denied> {
        let mut latched = self.block.borrow().latch();
        let mut upgraded = latched.state;
        upgraded.remove_borrow(self.access);
        upgraded.add_further_borrow(Access::Write)?;
        latched.cool_for(Access::Write);
        (latched.state, self.access) = (upgraded, Access::Write);
        Ok(())
    }
}

impl Latched<'_> {
    #[inline(always)]
    fn add_borrow(&mut self, access: Access, needs: Access) -> Result<(), Denied> {
        self.state.add_borrow(access, needs).map(|()| self.cool_for(access))
    }

    /// Ends one borrow. If it was the last borrow of a released block, frees the payload.
    #[inline(always)]
    pub(super) fn end_borrow(mut self, access: Access) {
        self.state.remove_borrow(access);
        if self.state.is_finished() {
            report(self.finish(true));
        }
    }
}

impl Borrowed<Block> {
    /// Makes a new block over the payload of the released block that this borrow keeps. The new
    /// block keeps `companion` until it is finished.
    pub(crate) fn reopen(&self, companion: impl Send + 'static) -> Result<Block> {
        if !self.block.state().is_released() {
            return Err(Error::invalid("the memory was not released"));
        }
        self.block.latch().state.add_late_writer()?;
        let writer = Self { block: self.block.clone(), access: Access::Write };
        let (base, len) = (self.block.header().base, self.block.len());
        let on_host = !self.block.state().is_off_host();
        let disposer = Box::new(CustomDeallocator::new(move || drop((writer, companion))));
        // SAFETY: the new block's disposer owns `writer`. Until the new block is finished, `writer`
        // keeps the payload alive and keeps out every other access to it.
        unsafe { Block::foreign(base, len, on_host, None, Some(disposer)) }
    }
}

/// A borrow that also gives access to the block's deallocator.
pub(crate) struct WithDeallocator<B: Borrow<Block>> {
    borrow: Borrowed<B>,
    deallocator: Option<NonNull<dyn Any>>,
}

// SAFETY: a borrow may end on any thread, and the deallocator is shared only if it is `Sync`.
unsafe impl<B: Borrow<Block> + Send> Send for WithDeallocator<B> {}
// SAFETY: the only access to the deallocator is a shared reference, and only if it is `Sync`.
unsafe impl<B: Borrow<Block> + Sync> Sync for WithDeallocator<B> {}

impl<B: Borrow<Block>> WithDeallocator<B> {
    #[inline(always)]
    pub(crate) fn new(block: B, access: Access) -> Result<Self, Denied> {
        let mut latched = block.borrow().latch();
        latched.add_borrow(access, access)?;
        let deallocator = latched.with_owned(|owned| owned.deallocator().map(NonNull::from));
        drop(latched);
        Ok(Self { borrow: Borrowed { block, access }, deallocator })
    }

    /// Another borrow of the same block, even if the block has been released since. `own` wraps the
    /// handle that the new borrow keeps.
    pub(crate) fn again<C: Borrow<Block>>(
        &self,
        own: impl FnOnce(Block) -> C,
        access: Access,
    ) -> Result<WithDeallocator<C>, Denied> {
        let mut latched = self.borrow.block().latch();
        latched.state.add_further_borrow(access)?;
        latched.cool_for(access);
        drop(latched);
        let borrow = Borrowed { block: own(self.borrow.block().clone()), access };
        Ok(WithDeallocator { borrow, deallocator: self.deallocator })
    }

    #[inline]
    pub(crate) fn borrowed(&self) -> &Borrowed<B> {
        &self.borrow
    }

    pub(crate) fn upgrade(&mut self) -> Result<(), Denied> {
        self.borrow.upgrade()
    }

    /// The block's deallocator, if it is a `D`.
    #[inline]
    pub(crate) fn deallocator<D: Disposer + Sync>(&self) -> Option<&D> {
        // SAFETY: the deallocator has a box of its own, which is neither moved out nor changed
        // until the block is finished. The block cannot finish during this borrow. The downcast
        // reads only the vtable, and succeeds only for a `D`, which is `Sync`.
        unsafe { self.deallocator?.as_ref() }.downcast_ref()
    }
}

impl<B: Borrow<Block>> Drop for Borrowed<B> {
    #[inline]
    fn drop(&mut self) {
        self.block.borrow().latch().end_borrow(self.access);
    }
}

/// A borrow of some elements: a write borrow if `EXCLUSIVE`, and otherwise a read borrow.
pub(crate) struct Slice<B: Borrow<Block>, T, const EXCLUSIVE: bool> {
    start: NonNull<T>,
    len: usize,
    _borrow: Borrowed<B>,
    _elements: PhantomData<T>,
}

// SAFETY: a `Slice` acts as `&[T]` or `&mut [T]`, and a borrow may end on any thread.
unsafe impl<B: Borrow<Block> + Send, T: Send + Sync, const E: bool> Send for Slice<B, T, E> {}
// SAFETY: a `&Slice` gives only `&[T]`.
unsafe impl<B: Borrow<Block> + Sync, T: Sync, const E: bool> Sync for Slice<B, T, E> {}

impl<B: Borrow<Block>, T: Pod, const EXCLUSIVE: bool> Slice<B, T, EXCLUSIVE> {
    /// Borrows the whole elements in `bytes`. `Ok(None)` if those are misaligned or out of bounds.
    ///
    /// The error type is `Error` for speed. A one-byte `Denied` would overlap `len` in the result,
    /// and the compiler would then store `len` in pieces, which are slow to read back as one word.
    #[inline]
    pub(crate) fn new(block: B, bytes: Range<usize>) -> Result<Option<Self>> {
        let access = if EXCLUSIVE { Access::Write } else { Access::Read };
        let borrow = Borrowed::new(block, access, access)?;
        let block = borrow.block();
        if block.state().is_off_host() {
            return Err(Denied::OffHost.into());
        } else if bytes.start > bytes.end || bytes.end > block.len() {
            return Ok(None);
        }
        let Some(start) =
            NonNull::new(block.header().base.as_ptr().wrapping_add(bytes.start).cast::<T>())
        else {
            return Ok(None);
        };
        let len = bytes.len() / size_of::<T>();
        Ok(start.is_aligned().then_some(Self {
            start,
            len,
            _borrow: borrow,
            _elements: PhantomData,
        }))
    }

    #[inline]
    pub(crate) fn get(&self) -> &[T] {
        // SAFETY: the elements are aligned and lie in a live, initialised host payload, in which
        // any bytes are a `T`. The borrow keeps out every other writer.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl<B: Borrow<Block>, T: Pod> Slice<B, T, true> {
    #[inline]
    pub(crate) fn get_mut(&mut self) -> &mut [T] {
        // SAFETY: the elements are valid as in `get`. A write borrow keeps out readers too, and a
        // `T` has no padding, so writing one leaves every byte initialised.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}
