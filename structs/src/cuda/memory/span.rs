//! Spans, and the units in which they are measured and filed.

use pointer_core::extend::cache::LastUser;

use crate::cuda::ordering::queue::Epoch;

/// The alignment of every block, which is the driver's own.
pub(super) const ALIGN: usize = 512;

/// The unit in which the driver hands out device memory.
pub(super) const PAGE: usize = 2 << 20;
/// The number of shelves, and so of budgets that can keep their free bytes apart on one stream.
pub(super) const SHELVES: usize = 8;
/// This bit is set in the `region` of a segment that was made for one block. See `Span::is_whole`.
pub(super) const WHOLE: usize = 1 << (usize::BITS - 1);

/// The bytes that a block of `bytes` takes. No request is near enough to `usize::MAX` to overflow.
#[inline(always)]
pub(in crate::cuda) fn rounded(bytes: usize) -> usize {
    bytes.max(1).next_multiple_of(ALIGN)
}

/// The shelf for a budget's free spans. Two budgets can share a shelf. That is safe, and only means
/// that more bytes have to be zeroed.
#[inline(always)]
pub(super) fn shelf_of(user: LastUser) -> usize {
    user.number() % SHELVES
}

/// A stretch of bytes, and what is known about them.
///
/// Blocks are cut from the front of a span, so `clean` and `warm` both count from the front:
///
/// ```text
/// start                                        start + len
/// ├──── clean ────┼───── may hold another budget's bytes ┤
/// ├───────── warm ─────────┼──────────── cold ───────────┤
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::cuda) struct Span {
    pub(in crate::cuda) start: usize,
    pub(in crate::cuda) len: usize,
    /// Identifies the reserved range or the segment that the span lies in. Spans of different
    /// regions never join, even if their addresses touch.
    pub(super) region: usize,
    /// The budget that used the bytes last.
    pub(super) user: LastUser,
    /// The first `clean` bytes hold only zeros and what `user` wrote.
    pub(super) clean: usize,
    /// The first `warm` bytes count as used since the last sweep.
    pub(super) warm: usize,
    /// The stream whose list has the span may use it in work up to this epoch.
    pub(super) epoch: Epoch,
}

impl Span {
    /// A span whose contents are unknown, and that no work uses.
    pub(super) fn unknown(start: usize, len: usize, region: usize) -> Self {
        Self { start, len, region, user: LastUser::UNKNOWN, clean: 0, warm: 0, epoch: 0 }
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

    /// The shelf that the span is filed on.
    #[inline(always)]
    pub(super) fn shelf(&self) -> usize {
        shelf_of(self.user)
    }

    /// The same span with `user` as its last user. If that changes, no byte is clean any more.
    pub(super) fn passed_to(self, user: LastUser) -> Self {
        Self { user, clean: self.clean_for(user), ..self }
    }

    /// How many bytes from the front `user` may see as they are.
    #[inline(always)]
    pub(super) fn clean_for(&self, user: LastUser) -> usize {
        if self.user == user { self.clean } else { 0 }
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
        let goes_on = self.clean == self.len && self.user == next.user;
        Self {
            len: self.len + next.len,
            clean: if goes_on { self.len + next.clean } else { self.clean },
            warm: if next.warm > 0 { self.len + next.warm } else { self.warm },
            epoch: self.epoch.max(next.epoch),
            ..self
        }
    }
}
