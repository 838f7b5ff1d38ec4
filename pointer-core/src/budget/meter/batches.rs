//! The heap bytes that a thread has counted, and not yet posted to their heap accounts.

use std::cell::Cell;

use super::tag::Tag;
use crate::budget::ledger::heap_accounts::{self, ROOT_HEAP_ACCOUNT};
use crate::budget::sampling::Countdown;

/// The most that a thread charges in one heap before it posts the bytes.
pub(super) const CHARGE_BATCH: u64 = 64 << 10;
/// The most that a thread refunds to one heap account before it posts the bytes.
const REFUND_BATCH: u64 = 16 << 10;
const REFUND_BATCHES: usize = 8;

/// The charges to the current budget in one heap.
pub(super) struct Charges {
    /// The bytes that may still be charged before the meter has to test the limits and the sampling
    /// again.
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

    /// Counts an allocation of `size` bytes, which is not 0, if the batch has space for it.
    #[inline(always)]
    pub(super) fn add(&self, size: usize) -> Option<Tag> {
        let tag = self.tag.get();
        self.left.set(self.left.get().checked_sub(tag.cost(size))?);
        Some(tag)
    }

    pub(super) fn left(&self) -> u64 {
        self.left.get()
    }

    /// Starts a batch with `charged` bytes in it, and with space for up to `wanted` more.
    pub(super) fn open(&self, tag: Tag, charged: u64, wanted: u64) {
        self.tag.set(tag);
        self.left.set(self.to_sample.count_ahead(wanted));
        self.granted.set(charged + self.left.get());
    }

    /// Takes up to `bytes` off the charges in this batch, and returns the part of `bytes` that is
    /// left over.
    fn cancel(&self, bytes: u64) -> u64 {
        let cancelled = bytes.min(self.granted.get() - self.left.get());
        self.granted.set(self.granted.get() - cancelled);
        bytes - cancelled
    }

    /// Ends the batch, and returns its bytes.
    pub(super) fn close(&self) -> u64 {
        let left = self.left.take();
        self.to_sample.uncount(left);
        self.granted.take() - left
    }
}

/// The refunds of allocations with one tag.
struct Refunds {
    tag: Cell<Tag>,
    /// The bytes that the batch can still take. 0 while the batch is not open.
    space: Cell<u32>,
}

/// The batches of refunds in one heap. A tag's hash picks its place in the table. Tags with the
/// same hash share a place, which holds one tag's batch at a time.
pub(super) struct RefundTable([Refunds; REFUND_BATCHES]);

impl RefundTable {
    pub(super) const fn new() -> Self {
        Self(
            [const { Refunds { tag: Cell::new(Tag::NOBODY), space: Cell::new(0) } };
                REFUND_BATCHES],
        )
    }

    /// Counts an allocation of `size` bytes, if a batch is open for `tag` and has space for it.
    #[inline(always)]
    pub(super) fn add(&self, tag: Tag, size: usize) -> bool {
        let place = &self.0[tag.hash()];
        if place.tag.get() != tag {
            return false;
        }
        let space = u64::from(place.space.get()).checked_sub(tag.cost(size));
        space.inspect(|&space| place.space.set(space as u32)).is_some()
    }

    /// Counts an allocation for which [`add`](Self::add) had no space, and opens a batch for `tag`.
    /// A batch of another tag in the same place is posted first.
    ///
    /// If `charges` has the same tag, the refunds are subtracted from it. Allocations that were
    /// made and freed within the batches thus touch no shared figure.
    pub(super) fn force(&self, tag: Tag, size: usize, charges: &Charges) {
        let place = &self.0[tag.hash()];
        if place.tag.get() != tag {
            place.post();
        }
        let mut bytes = place.take() + tag.cost(size);
        if charges.tag.get() == tag {
            bytes = charges.cancel(bytes);
        }
        if bytes > REFUND_BATCH {
            post(tag, -(std::mem::take(&mut bytes) as i64));
        }
        place.tag.set(tag);
        place.space.set((REFUND_BATCH - bytes) as u32);
    }

    /// Closes the batch of `tag`, if there is one, and returns its bytes without posting them.
    pub(super) fn take(&self, tag: Tag) -> u64 {
        let place = &self.0[tag.hash()];
        if place.tag.get() == tag { place.take() } else { 0 }
    }

    pub(super) fn post_all(&self) {
        self.0.iter().for_each(Refunds::post);
    }
}

impl Refunds {
    /// Closes the batch, and returns its bytes.
    fn take(&self) -> u64 {
        let (tag, space) = (self.tag.replace(Tag::NOBODY), self.space.take());
        if tag == Tag::NOBODY { 0 } else { REFUND_BATCH - u64::from(space) }
    }

    #[inline]
    fn post(&self) {
        let tag = self.tag.get();
        if tag != Tag::NOBODY {
            post(tag, -(self.take() as i64));
        }
    }
}

/// Adds `bytes`, which may be negative, to the heap account that `tag` names.
#[inline]
pub(super) fn post(tag: Tag, bytes: i64) {
    if bytes != 0
        && let Some(account) = tag.heap_account()
    {
        heap_accounts::add(account, tag.heap(), bytes);
        if account == ROOT_HEAP_ACCOUNT {
            GROWTH_OF_ROOT.set(GROWTH_OF_ROOT.get().saturating_add_signed(bytes));
        }
    }
}

thread_local! {
    static GROWTH_OF_ROOT: Cell<u64> = const { Cell::new(0) };
}

/// What this thread has added to the heaps outside any budget, less what it has freed there.
pub(super) fn growth_of_root() -> u64 {
    GROWTH_OF_ROOT.get()
}
