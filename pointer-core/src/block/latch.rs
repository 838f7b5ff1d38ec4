//! The latch: a lock on a block, which consists of one bit of the state word.
//!
//! Taking the latch copies the state word into a [`Latched`]. The thread edits that copy. Dropping
//! the `Latched` stores the copy, which publishes the edits and clears the latch's bit at once.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::marks::SLEEPER;
use super::state::{Access, Denied, State};
use super::{Block, Header, Owned};

/// A call on this many bytes takes longer than waking a thread does.
const LONG_CALL_BYTES: usize = 64 << 10;

/// Holds a block's latch. Dropping this value stores `state`, which unlocks the latch.
pub(super) struct Latched<'a> {
    block: &'a Block,
    /// The header of `block`, found before the latch was taken. A load through `block` afterwards
    /// would have to wait for the latch's compare-and-swap to complete.
    header: &'a Header,
    pub(super) state: State,
}

impl Drop for Latched<'_> {
    #[inline]
    fn drop(&mut self) {
        // Release publishes the payload and the owned fields to whoever latches next.
        self.header.state.store(self.state.0, Release);
        if !cfg!(loom) && self.header.marks.load(Relaxed) & SLEEPER != 0 {
            self.block.wake_sleeper();
        }
    }
}

impl<'a> Latched<'a> {
    /// Unlocks the latch after work on `bytes` bytes. After a long call, also lets a sleeping
    /// thread take the latch first; see [`Block::give_way`].
    #[inline(always)]
    pub(super) fn end_call(self, bytes: usize) {
        #[cold]
        #[inline(never)]
        fn giving_way(block: &Block, state: State) {
            block.header().state.store(state.0, Release);
            if block.wake_sleeper() {
                block.give_way();
            }
        }
        if bytes >= LONG_CALL_BYTES && self.block.has_sleeper() {
            let latched = std::mem::ManuallyDrop::new(self);
            giving_way(latched.block, latched.state);
        }
    }

    #[inline(always)]
    pub(super) fn block(&self) -> &'a Block {
        self.block
    }

    #[inline]
    pub(super) fn with_owned<R>(&mut self, edit: impl FnOnce(&mut Owned) -> R) -> R {
        // SAFETY: the latch is held, and the call has `&mut` access to the value that holds it.
        self.header.owned.with_mut(|owned| edit(unsafe { &mut *owned }))
    }

    /// The address at which `range` of the payload starts. First checks that `access` is allowed,
    /// and stops the hot accesses that conflict with it.
    #[inline]
    pub(super) fn start_of(&self, range: &Range<usize>, access: Access) -> Result<*mut u8, Denied> {
        self.state.allows_host(access)?;
        self.cool_for(access);
        assert!(range.start <= range.end && range.end <= self.block.len());
        Ok(self.block.header().base.as_ptr().wrapping_add(range.start))
    }

    #[inline]
    pub(super) fn bytes(&self, range: Range<usize>) -> Result<&[u8], Denied> {
        let start = self.start_of(&range, Access::Read)?;
        // SAFETY: `start_of` has checked that the range lies in a live host payload, which is
        // initialised. No write borrow is open and writes are not hot. While the slice lives, the
        // latch keeps out new borrows and other single calls.
        Ok(unsafe { std::slice::from_raw_parts(start, range.len()) })
    }

    #[inline]
    pub(super) fn bytes_mut(&mut self, range: Range<usize>) -> Result<&mut [u8], Denied> {
        let start = self.start_of(&range, Access::Write)?;
        // SAFETY: as in `bytes`, and no read guard is open and no read is hot either.
        Ok(unsafe { std::slice::from_raw_parts_mut(start, range.len()) })
    }

    /// Copies the range `from` of `source`'s payload to offset `to` of this payload. Without a
    /// `source`, copies within this payload.
    #[inline]
    pub(super) fn copy_bytes(
        &mut self,
        to: usize,
        source: Option<&Self>,
        from: &Range<usize>,
    ) -> Result<(), Denied> {
        let target = self.start_of(&(to..to + from.len()), Access::Write)?;
        let source = source.unwrap_or(self).start_of(from, Access::Read)?;
        // SAFETY: `source` is valid as in `bytes`, and `target` as in `bytes_mut`. `copy` allows an
        // overlap, which even two different blocks can have if both are views of C's memory.
        unsafe { std::ptr::copy(source, target, from.len()) };
        Ok(())
    }
}

impl Block {
    #[inline]
    pub(super) fn latch(&self) -> Latched<'_> {
        Latched {
            block: self,
            header: self.header(),
            state: State(self.try_latch().unwrap_or_else(|| self.wait_for_latch())),
        }
    }

    /// Tries once to take the latch. On success, returns the state word without the latch's bit.
    #[inline(always)]
    pub(super) fn try_latch(&self) -> Option<u64> {
        let word = &self.header().state;
        let idle = word.load(Relaxed) & !State::LATCH;
        word.compare_exchange(idle, idle | State::LATCH, Acquire, Relaxed).ok()
    }
}
