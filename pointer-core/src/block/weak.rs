//! Weak references, which keep a block's header but not its payload.
//!
//! ```text
//!  63     56 55                      0
//! ┌─────────┬─────────────────────────┐
//! │ weak    │ handles                 │   the header's `handles` word
//! └─────────┴─────────────────────────┘
//! ```
//!
//! From the first weak reference on, the handles together hold one more. The last handle frees the
//! payload and then gives that one up, so the header outlives the freeing. Whoever brings the whole
//! word to 0 frees the header.

#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use super::state::State;
use super::{Block, release};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::faults::report;

const WEAK: usize = 1 << 56;
pub(super) const HANDLES: usize = WEAK - 1;

/// A reference to a header that is not counted among its handles.
pub(crate) struct WeakBlock(ManuallyDrop<Block>);

impl Block {
    pub(crate) fn downgrade(&self) -> Result<WeakBlock> {
        let add = |word: usize| word.checked_add(if word < WEAK { 2 * WEAK } else { WEAK });
        match self.header().handles.fetch_update(Relaxed, Relaxed, add) {
            Ok(_) => Ok(WeakBlock(ManuallyDrop::new(Self(self.0)))),
            Err(_) => Err(Error::new(ErrorKind::Borrowed, "too many watches are on the memory")),
        }
    }

    /// Does the last handle's work on a block that has had a weak reference, and says whether the
    /// header is to be freed too.
    #[cold]
    pub(super) fn end_handles(&self) -> bool {
        // Acquire orders the uses through other handles before the freeing.
        self.header().handles.load(Acquire);
        let mut latched = self.latch();
        let state = latched.state;
        if state.is_finished() || (state.has(State::KEPT) && !state.is_released()) {
            drop(latched);
        } else {
            // Borrows that are still counted were forgotten: a live one would have a handle.
            latched.state = state.finished();
            report(latched.finish(state.is_released()));
        }
        self.header().handles.fetch_sub(WEAK, AcqRel) == WEAK
    }
}

impl WeakBlock {
    /// A handle, unless the last one is gone.
    pub(crate) fn upgrade(&self) -> Option<Block> {
        let add = |word: usize| (word & HANDLES != 0).then_some(word + 1);
        self.0.header().handles.fetch_update(Acquire, Relaxed, add).ok().map(|_| Block(self.0.0))
    }

    pub(crate) fn is_released(&self) -> bool {
        self.0.state().is_released()
    }

    /// Whether nothing can reach the payload through this block any more.
    pub(crate) fn has_ended(&self) -> bool {
        self.0.header().handles.load(Acquire) & HANDLES == 0 || self.0.state().is_finished()
    }

    pub(crate) fn refers_to(&self, block: &Block) -> bool {
        *self.0 == *block
    }
}

impl Drop for WeakBlock {
    fn drop(&mut self) {
        if self.0.header().handles.fetch_sub(WEAK, AcqRel) == WEAK {
            // SAFETY: the word is 0, so no handle and no other weak reference is left.
            unsafe { release::destroy(self.0.0) };
        }
    }
}
