//! Single calls: short accesses that hold the latch from their check to their end.
//!
//! The closures here are the crate's own. They take no latch, drop no handle and run no user code.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::links::Links;
use super::state::{Access, Denied, State};
use super::{Block, Owned};
use crate::base::sync::spin_until;

/// Sole access to a block's state. Dropping it stores `state`.
pub(super) struct Latched<'a> {
    block: &'a Block,
    pub(super) state: State,
}

impl Drop for Latched<'_> {
    #[inline]
    fn drop(&mut self) {
        // Release publishes the payload and the owned fields to whoever latches next.
        self.block.header().state.store(self.state.0, Release);
    }
}

impl<'a> Latched<'a> {
    pub(super) fn block(&self) -> &'a Block {
        self.block
    }

    #[inline]
    pub(super) fn with_owned<R>(&mut self, edit: impl FnOnce(&mut Owned) -> R) -> R {
        // SAFETY: the latch is held, and its guard is borrowed mutably.
        self.block.header().owned.with_mut(|owned| edit(unsafe { &mut *owned }))
    }

    #[inline]
    pub(super) fn bytes(&self) -> Result<&[u8], Denied> {
        self.state.allows_host(Access::Read)?;
        // SAFETY: the payload is live, on the host and initialised. No write guard is open, and
        // the latch keeps out new guards and other single calls while the slice lives.
        Ok(unsafe {
            std::slice::from_raw_parts(self.block.header().base.as_ptr(), self.block.len())
        })
    }

    #[inline]
    pub(super) fn bytes_mut(&mut self) -> Result<&mut [u8], Denied> {
        self.state.allows_host(Access::Write)?;
        // SAFETY: as in `bytes`, and no read guard is open either.
        Ok(unsafe {
            std::slice::from_raw_parts_mut(self.block.header().base.as_ptr(), self.block.len())
        })
    }
}

impl Block {
    #[inline]
    pub(super) fn latch(&self) -> Latched<'_> {
        let word = &self.header().state;
        let take = || {
            let idle = word.load(Relaxed) & !State::LATCH;
            word.compare_exchange(idle, idle | State::LATCH, Acquire, Relaxed).ok()
        };
        let when_idle = || if word.load(Relaxed) & State::LATCH == 0 { take() } else { None };
        Latched { block: self, state: State(take().unwrap_or_else(|| spin_until(when_idle))) }
    }

    /// Latches two different blocks in address order, so that opposite copies cannot deadlock.
    fn latch_with<'a>(&'a self, other: &'a Self) -> (Latched<'a>, Latched<'a>) {
        if self.0 < other.0 {
            (self.latch(), other.latch())
        } else {
            let second = other.latch();
            (self.latch(), second)
        }
    }

    /// Shows `look` the whole payload.
    #[inline]
    pub(crate) fn read<R>(&self, look: impl FnOnce(&[u8]) -> R) -> Result<R, Denied> {
        self.latch().bytes().map(look)
    }

    /// Lets `edit` change the whole payload.
    #[inline]
    pub(crate) fn write<R>(&self, edit: impl FnOnce(&mut [u8]) -> R) -> Result<R, Denied> {
        self.latch().bytes_mut().map(edit)
    }

    /// Shows `look` this payload and `other`'s, which may be the same.
    pub(crate) fn read_with<R>(
        &self,
        other: &Self,
        look: impl FnOnce(&[u8], &[u8]) -> R,
    ) -> Result<R, Denied> {
        if self == other {
            return self.read(|bytes| look(bytes, bytes));
        }
        let (own, other) = self.latch_with(other);
        Ok(look(own.bytes()?, other.bytes()?))
    }

    /// Sets every byte of `range`, which forgets the pointer fields in it.
    pub(crate) fn fill(&self, range: Range<usize>, byte: u8) -> Result<(), Denied> {
        let mut latched = self.latch();
        latched.bytes_mut()?[range.clone()].fill(byte);
        let forgotten = latched.replace_links(range, Links::default());
        drop(latched);
        drop(forgotten);
        Ok(())
    }

    /// Copies `from` of `source` to `to`, with its pointer fields. The two may overlap.
    pub(crate) fn copy(&self, to: usize, source: &Self, from: Range<usize>) -> Result<(), Denied> {
        let overwritten = to..to + from.len();
        let (mut own, links);
        if self == source {
            own = self.latch();
            own.bytes_mut()?.copy_within(from.clone(), to);
            links = own.copy_links(from, to, self);
        } else {
            let mut other;
            (own, other) = self.latch_with(source);
            own.bytes_mut()?[overwritten.clone()].copy_from_slice(&other.bytes()?[from.clone()]);
            links = other.copy_links(from, to, self);
        }
        let forgotten = own.replace_links(overwritten, links);
        drop(own);
        drop(forgotten);
        Ok(())
    }
}
