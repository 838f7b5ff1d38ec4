//! Unbounded blocks, whose payload is the whole address space.
//!
//! C does not say how large its objects are. To use one, a caller promises in `unsafe` code that
//! every access will be valid, and gets a *trusted view*. The view's block is unbounded, so every
//! bounds check passes, and the promise takes the check's place. All pointers that are read from
//! the view share that block.
//!
//! Most of such a payload is not valid memory. So no slice of it may be larger than the access.

#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::NonNull;

use super::Block;
use super::deallocator::Disposer;
use super::latch::Latched;
use super::state::{Access, Denied};
use crate::base::error::Result;
use crate::budget::Reservation;

/// The length that marks a block as unbounded. Such a block covers the addresses from 1 up, which
/// no real payload can.
const EVERY_ADDRESS: usize = isize::MAX as usize;

/// The bytes that a single call looks at.
pub(crate) enum Extent {
    Range(Range<usize>),
    /// A string of `unit`-byte elements at `start`, with its terminator, or else its first `most`
    /// elements. In a bounded block, the extent is simply all bytes from `start` on.
    Text {
        start: usize,
        unit: usize,
        most: usize,
    },
}

impl Block {
    /// A new unbounded block. The caller must have its own caller's `unsafe` promise that every
    /// access through the block is valid.
    #[inline(always)]
    pub(crate) fn unbounded(
        charge: Option<Reservation>,
        disposer: Option<Box<dyn Disposer>>,
    ) -> Result<Self> {
        let base =
            NonNull::new(std::ptr::with_exposed_provenance_mut(1)).unwrap_or(NonNull::dangling());
        // SAFETY: the promise behind a trusted view covers each byte that is accessed, and the
        // block touches no other byte.
        unsafe { Self::foreign(base, EVERY_ADDRESS, true, charge, disposer) }
    }

    #[inline(always)]
    pub(crate) fn is_unbounded(&self) -> bool {
        self.len() == EVERY_ADDRESS
    }

    /// Makes the addresses that C writes into this block's pointer fields trusted.
    #[inline]
    pub(crate) fn trust_fields(&self) {
        if !self.is_unbounded() {
            let mut latched = self.latch();
            if !latched.state.is_released() {
                latched
                    .with_owned(|owned| owned.extra.get_or_insert_default().trusts_fields = true);
            }
        }
    }
}

impl Latched<'_> {
    /// The range of the payload that `extent` stands for.
    #[inline]
    pub(super) fn range_of(&self, extent: Extent) -> Result<Range<usize>, Denied> {
        match extent {
            Extent::Range(range) => Ok(range),
            Extent::Text { start, .. } if !self.block().is_unbounded() => {
                Ok(start..self.block().len())
            }
            Extent::Text { start, unit, most } => {
                let first = self.start_of(&(start..start), Access::Read)?;
                // SAFETY: the promise behind a trusted view covers a string up to its terminator,
                // and the search stops there.
                let element = |at: usize| unsafe {
                    std::slice::from_raw_parts(first.wrapping_add(at * unit), unit)
                };
                let terminator = (0..most).find(|&at| element(at).iter().all(|&byte| byte == 0));
                Ok(start..start + terminator.map_or(most, |at| at + 1) * unit)
            }
        }
    }
}
