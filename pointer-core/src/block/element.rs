//! Reading and writing one element.
//!
//! On a [hot](super::heat) block this takes no latch and writes nothing that threads share:
//!
//! ```text
//! an access                              cooling, under the latch
//! 1. name the block in the own slot      1. take the hot mark off
//! 2. light barrier                       2. heavy barrier
//! 3. look for the hot mark               3. wait until no slot names the block
//! 4. touch the element, empty the slot
//! ```
//!
//! The two barriers make sure that the access misses the mark, or else the cooling sees the slot.

#![allow(unsafe_code)]

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use bytemuck::Pod;

use super::Block;
use super::hazard::Slot;
use super::latch::Latched;
use super::marks::{HOT_READS, HOT_WRITES};
use super::state::{Access, Denied};
use crate::os::racy;

impl Block {
    /// A first look, which spares a cold block the stores to the slot. Those would delay the latch.
    #[inline(always)]
    fn has_mark(&self, mark: u64) -> bool {
        self.header().marks.load(Relaxed) & mark != 0
    }

    /// Runs `touch` if the block has `mark`. The mark's access stays allowed until `touch` returns.
    #[inline(always)]
    fn if_hot<R>(&self, mark: u64, touch: impl FnOnce() -> R) -> Option<R> {
        let slot = Slot::own()?;
        slot.enter(self.key());
        if self.header().marks.load(Acquire) & mark == 0 {
            slot.leave();
            return None;
        }
        // Loom switches threads only at its own operations, and touching the payload is none.
        #[cfg(loom)]
        slot.enter(self.key());
        let result = touch();
        slot.leave();
        Some(result)
    }

    /// The `V` at `at`, if the block is hot.
    ///
    /// # Safety
    /// `at` [suits](racy::suits) a `V`, which lies in the payload while that lives.
    #[inline(always)]
    pub(crate) unsafe fn load_if_hot<V: Pod>(&self, at: *mut u8) -> Option<V> {
        // SAFETY: the caller's promise. While reads are hot, the payload lives on the host, and
        // only `racy::store` writes it.
        self.if_hot(HOT_READS, || unsafe { racy::load(at) })
    }

    /// Stores `value` if the block is hot, and says whether it was.
    ///
    /// # Safety
    /// As for [`load_if_hot`](Self::load_if_hot).
    #[inline(always)]
    pub(crate) unsafe fn store_if_hot<V: Pod>(&self, at: *mut u8, value: V) -> bool {
        // SAFETY: the caller's promise. While writes are hot, the payload lives on the host, and
        // only `racy` uses it.
        self.if_hot(HOT_WRITES, || unsafe { racy::store(at, value) }).is_some()
    }

    /// Where the `V` at `offset` is, if it lies in the payload and can be touched in one step.
    #[inline(always)]
    pub(crate) fn racy_place<V>(&self, offset: usize) -> Option<*mut u8> {
        let at = self.header().base.as_ptr().wrapping_add(offset);
        let is_inside = offset.checked_add(size_of::<V>()).is_some_and(|end| end <= self.len());
        (is_inside && racy::suits::<V>(at.addr())).then_some(at)
    }

    /// The `V` at `offset`, which lies in the payload, aligned or not.
    #[inline(always)]
    pub(crate) fn load<V: Pod>(&self, offset: usize) -> Result<V, Denied> {
        let Some(at) = self.racy_place::<V>(offset) else { return self.latch().load(offset) };
        if self.has_mark(HOT_READS) {
            // SAFETY: `racy_place` has checked the address.
            if let Some(value) = unsafe { self.load_if_hot(at) } {
                return Ok(value);
            }
        }
        self.count_latched_call();
        // SAFETY: as above.
        unsafe { self.latch().load_from(at) }
    }

    /// Sets the `V` at `offset`, which lies in the payload, aligned or not.
    #[inline(always)]
    pub(crate) fn store<V: Pod>(&self, offset: usize, value: V) -> Result<(), Denied> {
        let Some(at) = self.racy_place::<V>(offset) else {
            return self.latch().store(offset, value);
        };
        // SAFETY: `racy_place` has checked the address.
        if self.has_mark(HOT_WRITES) && unsafe { self.store_if_hot(at, value) } {
            return Ok(());
        }
        self.count_latched_call();
        // SAFETY: as above.
        unsafe { self.latch().store_to(at, value) }
    }
}

/// These leave a hot block hot wherever they can.
impl Latched<'_> {
    /// # Safety
    /// `at` comes from this block's [`racy_place`](Block::racy_place) for a `V`.
    #[inline(always)]
    unsafe fn load_from<V: Pod>(&self, at: *mut u8) -> Result<V, Denied> {
        // SAFETY: the payload lives on the host. No write guard is open, and the latch keeps
        // out all other writers but `racy::store`.
        self.state.allows_host(Access::Read).map(|()| unsafe { racy::load(at) })
    }

    /// # Safety
    /// As for [`load_from`](Self::load_from).
    #[inline(always)]
    unsafe fn store_to<V: Pod>(&self, at: *mut u8, value: V) -> Result<(), Denied> {
        // SAFETY: as in `load_from`, and no read guard is open either.
        self.state.allows_host(Access::Write).map(|()| unsafe { racy::store(at, value) })
    }

    #[inline(always)]
    pub(super) fn load<V: Pod>(&self, offset: usize) -> Result<V, Denied> {
        match self.block().racy_place::<V>(offset) {
            // SAFETY: `at` is this block's place for a `V`.
            Some(at) => unsafe { self.load_from(at) },
            None => Ok(bytemuck::pod_read_unaligned(self.bytes(offset..offset + size_of::<V>())?)),
        }
    }

    #[inline(always)]
    pub(super) fn store<V: Pod>(&mut self, offset: usize, value: V) -> Result<(), Denied> {
        match self.block().racy_place::<V>(offset) {
            // SAFETY: `at` is this block's place for a `V`.
            Some(at) => unsafe { self.store_to(at, value) },
            None => self
                .bytes_mut(offset..offset + size_of::<V>())
                .map(|bytes| bytes.copy_from_slice(bytemuck::bytes_of(&value))),
        }
    }
}
