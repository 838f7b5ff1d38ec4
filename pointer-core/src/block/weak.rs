//! Weak references, which keep a block's header but not its payload.
//!
//! The first weak reference adds 2 to the weak count: 1 for itself, and 1 that belongs to all the
//! handles together. The last handle frees the payload, and only then subtracts that 1. So the
//! header cannot be freed while the last handle is still using it. The thread that brings both
//! counts to 0 frees the header.

#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use super::marks::{HANDLES, HANDLES_AND_WEAK, ONE_WEAK, SATURATED_HANDLES, WEAK};
use super::{Block, release};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::faults::report;

/// A reference to a header that is not counted among its handles.
pub(crate) struct WeakBlock(ManuallyDrop<Block>);

impl Block {
    pub(crate) fn downgrade(&self) -> Result<WeakBlock> {
        let add = |word: u64| match word & WEAK {
            0 => Some(word + 2 * ONE_WEAK),
            WEAK => None,
            _ => Some(word + ONE_WEAK),
        };
        match self.header().marks.fetch_update(Relaxed, Relaxed, add) {
            Ok(_) => Ok(WeakBlock(ManuallyDrop::new(Self(self.0)))),
            Err(_) => Err(Error::new(ErrorKind::Borrowed, "too many watches are on the memory")),
        }
    }

    /// Frees the payload of a block that has had a weak reference, after its last handle was
    /// dropped. Returns true if no weak reference is left, so that the caller frees the header.
    #[cold]
    pub(super) fn finish_after_last_handle(&self) -> bool {
        // Acquire orders the uses through other handles before the freeing.
        self.header().marks.load(Acquire);
        let mut latched = self.latch();
        let state = latched.state;
        if state.is_finished() || state.keeps_payload() {
            drop(latched);
        } else {
            // Any borrow that is still counted was leaked, since a live one would have a handle.
            latched.state = state.finished();
            report(latched.finish(state.is_released()));
        }
        self.header().marks.fetch_sub(ONE_WEAK, AcqRel) & HANDLES_AND_WEAK == ONE_WEAK
    }
}

impl WeakBlock {
    /// A handle, unless the last one is gone.
    pub(crate) fn upgrade(&self) -> Option<Block> {
        let add = |word: u64| {
            (word & HANDLES != 0).then_some(word + u64::from(word & SATURATED_HANDLES == 0))
        };
        self.0.header().marks.fetch_update(Acquire, Relaxed, add).ok().map(|_| Block(self.0.0))
    }

    pub(crate) fn is_released(&self) -> bool {
        self.0.state().is_released()
    }

    /// Whether nothing can reach the payload through this block any more.
    pub(crate) fn has_ended(&self) -> bool {
        self.0.header().marks.load(Acquire) & HANDLES == 0 || self.0.state().is_finished()
    }

    pub(crate) fn refers_to(&self, block: &Block) -> bool {
        *self.0 == *block
    }
}

impl Drop for WeakBlock {
    fn drop(&mut self) {
        if self.0.header().marks.fetch_sub(ONE_WEAK, AcqRel) & HANDLES_AND_WEAK == ONE_WEAK {
            // SAFETY: both counts are 0, so no handle and no other weak reference is left.
            unsafe { release::destroy(self.0.0) };
        }
    }
}
