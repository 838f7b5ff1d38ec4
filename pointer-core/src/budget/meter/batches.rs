//! The heap bytes that a thread has counted, and not yet posted to their owners.

use std::cell::Cell;

use super::tag::Tag;
use crate::budget::ledger::owners;
use crate::budget::sampling::Countdown;

/// The most that a thread charges in one heap before it posts the bytes.
pub(super) const CHARGE_BATCH: u64 = 32 << 10;
/// The most that a thread refunds to one owner before it posts the bytes.
const REFUND_BATCH: u64 = 16 << 10;
const REFUND_BATCHES: usize = 8;

/// The charges to the current budget in one heap.
pub(super) struct Charges {
    /// What may still be charged without a look at the limits and the sampling.
    left: Cell<u64>,
    pub(super) tag: Cell<Tag>,
    /// `left` plus the bytes that were charged.
    granted: Cell<u64>,
    pub(super) to_sample: Countdown,
}

impl Charges {
    pub(super) const fn new() -> Self {
        Self {
            left: Cell::new(0),
            tag: Cell::new(Tag::NOBODY),
            granted: Cell::new(0),
            to_sample: Countdown::new(),
        }
    }

    /// Counts a block of `size` bytes, which is not 0, if the batch has room for it.
    #[inline(always)]
    pub(super) fn add(&self, size: usize) -> Option<Tag> {
        let tag = self.tag.get();
        self.left.set(self.left.get().checked_sub(tag.cost(size))?);
        Some(tag)
    }

    pub(super) fn left(&self) -> u64 {
        self.left.get()
    }

    /// Starts a batch with `charged` bytes in it, and with room for up to `wanted` more.
    pub(super) fn open(&self, tag: Tag, charged: u64, wanted: u64) {
        self.tag.set(tag);
        self.left.set(self.to_sample.count_ahead(wanted));
        self.granted.set(charged + self.left.get());
    }

    /// Ends the batch, and returns its bytes.
    pub(super) fn close(&self) -> u64 {
        let left = self.left.take();
        self.to_sample.uncount(left);
        self.granted.take() - left
    }
}

/// The refunds of blocks with one tag.
pub(super) struct Refunds {
    tag: Cell<Tag>,
    bytes: Cell<u64>,
}

/// Each tag has one place here, which it shares with other tags.
pub(super) struct RefundTable([Refunds; REFUND_BATCHES]);

impl RefundTable {
    pub(super) const fn new() -> Self {
        Self(
            [const { Refunds { tag: Cell::new(Tag::NOBODY), bytes: Cell::new(0) } };
                REFUND_BATCHES],
        )
    }

    /// The two heaps of one owner get neighbouring places.
    #[inline(always)]
    pub(super) fn place_of(&self, tag: Tag) -> &Refunds {
        &self.0[((tag.0 >> 29) ^ (tag.0 >> 1 & 1)) as usize]
    }

    pub(super) fn post_all(&self) {
        self.0.iter().for_each(Refunds::post);
    }
}

impl Refunds {
    /// Counts a block of `size` bytes, if the batch is for `tag` and has room for it.
    #[inline(always)]
    pub(super) fn add(&self, tag: Tag, size: usize) -> bool {
        let bytes = self.bytes.get() + tag.cost(size);
        let fits = self.tag.get() == tag && bytes <= REFUND_BATCH;
        if fits {
            self.bytes.set(bytes);
        }
        fits
    }

    /// Counts a block in any case, and says whether the batch may stay open.
    pub(super) fn force(&self, tag: Tag, size: usize) -> bool {
        if self.tag.get() != tag {
            self.post();
            self.tag.set(tag);
        }
        self.bytes.set(self.bytes.get() + tag.cost(size));
        self.bytes.get() <= REFUND_BATCH
    }

    /// Takes the bytes out, if they are those of `tag`.
    pub(super) fn take(&self, tag: Tag) -> u64 {
        if self.tag.get() == tag { self.bytes.take() } else { 0 }
    }

    fn post(&self) {
        post(self.tag.replace(Tag::NOBODY), -(self.bytes.take() as i64));
    }
}

/// Adds `bytes`, which may be negative, to the owner that `tag` names.
pub(super) fn post(tag: Tag, bytes: i64) {
    if bytes != 0
        && let Some(owner) = tag.owner()
    {
        owners::add(owner, tag.heap(), bytes);
    }
}
