//! A stretch of free bytes, and what is known about them.

use pointer_core::backend::cache::LastUser;

use crate::cuda::ordering::queue::Epoch;

/// The alignment of every block, which is the driver's own.
pub(super) const ALIGN: usize = 512;

/// The unit in which the driver hands out device memory.
pub(super) const PAGE: usize = 2 << 20;
/// How many budgets can keep their free bytes apart on one stream.
pub(super) const SHELVES: usize = 8;
/// Set in the region of a segment that was made for one block.
pub(super) const WHOLE: usize = 1 << (usize::BITS - 1);

/// The bytes that a block of `bytes` takes. No request is near enough to `usize::MAX` to overflow.
#[inline(always)]
pub(in crate::cuda) fn rounded(bytes: usize) -> usize {
    bytes.max(1).next_multiple_of(ALIGN)
}

/// Budgets that share a shelf only have more bytes to zero.
#[inline(always)]
pub(super) fn shelf_of(user: LastUser) -> usize {
    user.number() % SHELVES
}

/// Blocks are cut from the front of a span, so what it remembers is how far something reaches from
/// the front.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::cuda) struct Span {
    pub(in crate::cuda) start: usize,
    pub(in crate::cuda) len: usize,
    /// Names the driver's range that the span lies in. No block may cross into another.
    pub(super) region: usize,
    pub(super) owner: LastUser,
    /// This many bytes hold only zeros and what `owner` wrote.
    pub(super) clean: usize,
    /// This many bytes were in use since the last sweep.
    pub(super) warm: usize,
    /// The stream that the span belongs to may have work on it up to here.
    pub(super) epoch: Epoch,
}

impl Span {
    /// Bytes that could be anyone's, and that no work uses.
    pub(super) fn unknown(start: usize, len: usize, region: usize) -> Self {
        Self { start, len, region, owner: LastUser::UNKNOWN, clean: 0, warm: 0, epoch: 0 }
    }

    #[inline(always)]
    pub(super) fn end(&self) -> usize {
        self.start + self.len
    }

    /// Whether the span is never split, so that it can go back to the driver whenever it is free.
    #[inline(always)]
    pub(super) fn is_whole(&self) -> bool {
        self.region & WHOLE != 0
    }

    /// The bins that the span is filed in.
    #[inline(always)]
    pub(super) fn shelf(&self) -> usize {
        shelf_of(self.owner)
    }

    /// The same bytes as `user`'s, who may see none of them that another budget left.
    pub(super) fn passed_to(self, user: LastUser) -> Self {
        Self { owner: user, clean: self.clean_for(user), ..self }
    }

    /// How many bytes from the front `user` may see as they are.
    #[inline(always)]
    pub(super) fn clean_for(&self, user: LastUser) -> usize {
        if self.owner == user { self.clean } else { 0 }
    }

    /// Cuts off the first `len` bytes, or all if there are fewer.
    #[inline(always)]
    pub(super) fn cut_front(&mut self, len: usize) -> Self {
        let len = len.min(self.len);
        let front = Self { len, clean: self.clean.min(len), warm: self.warm.min(len), ..*self };
        self.start += len;
        self.len -= len;
        self.clean -= front.clean;
        self.warm -= front.warm;
        front
    }

    /// Joins this span and the one that starts at its end.
    #[inline(always)]
    pub(super) fn join(self, next: Self) -> Self {
        let goes_on = self.clean == self.len && self.owner == next.owner;
        Self {
            len: self.len + next.len,
            clean: if goes_on { self.len + next.clean } else { self.clean },
            warm: if next.warm > 0 { self.len + next.warm } else { self.warm },
            epoch: self.epoch.max(next.epoch),
            ..self
        }
    }
}
