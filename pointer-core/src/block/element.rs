//! Reading and writing one element.
//!
//! On a [hot](super::heat) block, an access takes no latch, and writes no bookkeeping that threads
//! share. The access announces itself in its thread's [hazard slot](super::hazard) instead. A
//! thread that needs the block to itself *cools* the block first:
//!
//! ```text
//! an access                                  cooling, under the latch
//! 1. write the block's key to the slot       1. clear the hot mark
//! 2. light barrier                           2. heavy barrier
//! 3. without the hot mark, take the latch    3. wait until no slot has the block's key
//! 4. use the element, and empty the slot
//! ```
//!
//! Together, the two [barriers](crate::os::barrier) act as a full fence on both threads. So either
//! the access sees that the mark is gone, or the cooling thread sees the key and waits.

#![allow(unsafe_code)]

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use bytemuck::Pod;

use super::Block;
use super::hazard::HazardSlot;
use super::latch::Latched;
use super::marks::{HOT_READS, HOT_WRITES};
use super::state::{Access, Denied};
use crate::os::racy;

impl Block {
    /// A quick check before [`if_hot`](Self::if_hot), which checks again. Without it, an access to
    /// a cold block would store to the hazard slot in vain, and those stores slow down the latch.
    #[inline(always)]
    fn has_mark(&self, mark: u64) -> bool {
        self.header().marks.load(Relaxed) & mark != 0
    }

    /// Runs `touch` if the block has the hot mark `mark` and this thread has a hazard slot. A
    /// thread that cools the block meanwhile waits until `touch` returns.
    #[inline(always)]
    fn if_hot<R>(&self, mark: u64, touch: impl FnOnce() -> R) -> Option<R> {
        let slot = HazardSlot::own()?;
        slot.enter(self.key());
        if self.header().marks.load(Acquire) & mark == 0 {
            slot.leave();
            return None;
        }
        // Loom switches threads only at its own operations, and `touch` has none. This repeated
        // store lets loom run another thread between the check and the access.
        #[cfg(loom)]
        slot.enter(self.key());
        let result = touch();
        slot.leave();
        Some(result)
    }

    /// The `V` at `at`, if the block is hot.
    ///
    /// # Safety
    /// `at` [suits](racy::suits) a `V`, and that `V` lies within the payload's bounds.
    #[inline(always)]
    pub(crate) unsafe fn load_if_hot<V: Pod>(&self, at: *mut u8) -> Option<V> {
        // SAFETY: the caller promises that `at` suits a `V` in the payload. While reads are hot,
        // the payload is alive and on the host, and only `racy::store` writes to it.
        self.if_hot(HOT_READS, || unsafe { racy::load(at) })
    }

    /// Stores `value` if the block is hot, and says whether it was.
    ///
    /// # Safety
    /// As for [`load_if_hot`](Self::load_if_hot).
    #[inline(always)]
    pub(crate) unsafe fn store_if_hot<V: Pod>(&self, at: *mut u8, value: V) -> bool {
        // SAFETY: the caller promises that `at` suits a `V` in the payload. While writes are hot,
        // the payload is alive and on the host, and every access goes through `racy`.
        self.if_hot(HOT_WRITES, || unsafe { racy::store(at, value) }).is_some()
    }

    /// The address of the `V` at `offset`, if that `V` lies in the payload and one instruction can
    /// load or store it.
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
        // SAFETY: `at` comes from this block's `racy_place` for a `V`.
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
        // SAFETY: `at` comes from this block's `racy_place` for a `V`.
        unsafe { self.latch().store_to(at, value) }
    }
}

/// Access to one element under the latch. If the element suits [`racy`], the access may run beside
/// hot accesses, so the block is not cooled.
impl Latched<'_> {
    /// # Safety
    /// `at` comes from this block's [`racy_place`](Block::racy_place) for a `V`.
    #[inline(always)]
    unsafe fn load_from<V: Pod>(&self, at: *mut u8) -> Result<V, Denied> {
        // SAFETY: the caller promises that `at` suits a `V` in the payload. `allows_host` shows
        // that the payload is alive, on the host and has no write borrow. The latch keeps out all
        // other writers but `racy::store`.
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
            // SAFETY: `at` comes from this block's `racy_place` for a `V`.
            Some(at) => unsafe { self.load_from(at) },
            None => Ok(bytemuck::pod_read_unaligned(self.bytes(offset..offset + size_of::<V>())?)),
        }
    }

    #[inline(always)]
    pub(super) fn store<V: Pod>(&mut self, offset: usize, value: V) -> Result<(), Denied> {
        match self.block().racy_place::<V>(offset) {
            // SAFETY: `at` comes from this block's `racy_place` for a `V`.
            Some(at) => unsafe { self.store_to(at, value) },
            None => self
                .bytes_mut(offset..offset + size_of::<V>())
                .map(|bytes| bytes.copy_from_slice(bytemuck::bytes_of(&value))),
        }
    }
}
