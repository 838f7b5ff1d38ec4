//! The batches in which a thread counts heap bytes without touching a shared figure.
//!
//! A batch of charges is posted when it opens, and the thread then spends that *credit*. A batch of
//! refunds is posted when it closes. So an open batch can only make a budget look fuller than it is,
//! and never hides an overdraft. Any thread can [`recall`] all batches, without waiting for their
//! owners.

#![allow(unsafe_code)]

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use super::tag::Tag;
use crate::base::refusal::Heap;
use crate::base::sync::{process_wide, spin_until};
use crate::base::table::Ids;
use crate::budget::ledger::heap_accounts;
use crate::os::pages::{Mapped, StartsAsZeros};

/// The most bytes in one batch.
pub(super) const BATCH_BYTES: u64 = 64 << 10;
/// A thread beyond these posts each allocation at once.
const MOST_THREADS: usize = if cfg!(loom) { 8 } else { 1 << 15 };

/// Only the owning thread counts, so it needs no atomic exchange for that.
#[repr(C, align(32))]
pub(super) struct Batch {
    /// Never falls, so that a recall cannot take an earlier batch's count for this one's.
    count: AtomicU64,
    /// The most that `count` may reach. A recall sets it to 0.
    end: AtomicU64,
    /// The tag, and below it the low half of the count that the tag's account has been given. Whoever
    /// changes that count posts the difference.
    posted: AtomicU64,
    tag: AtomicU32,
    /// The low half of `count` when the batch opened.
    start: AtomicU32,
}

/// What a batch had when its owner closed it.
pub(super) struct Closed {
    pub(super) tag: Tag,
    pub(super) counted: u64,
    /// The counted bytes less the posted ones.
    pub(super) unposted: i64,
}

impl Batch {
    const fn new() -> Self {
        Self {
            count: AtomicU64::new(0),
            end: AtomicU64::new(0),
            posted: AtomicU64::new(0),
            tag: AtomicU32::new(0),
            start: AtomicU32::new(0),
        }
    }

    #[inline(always)]
    pub(super) fn tag(&self) -> Tag {
        Tag(self.tag.load(Relaxed))
    }

    /// All the bytes that were ever counted here.
    pub(super) fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }

    #[inline(always)]
    pub(super) fn has_space(&self, bytes: u64) -> bool {
        self.count.load(Relaxed).saturating_add(bytes) <= self.end.load(Relaxed)
    }

    /// Counts `bytes`, which are more than 0 and less than 2^63, if the batch has space for them.
    #[inline(always)]
    pub(super) fn add(&self, bytes: u64) -> bool {
        let count = self.count.load(Relaxed) + bytes;
        (count <= self.end.load(Relaxed)).then(|| self.count.store(count, Relaxed)).is_some()
    }

    /// Opens a closed batch for `space` bytes, of which the caller has posted `credit`.
    pub(super) fn open(&self, tag: Tag, space: u64, credit: u64) {
        let count = self.count();
        self.tag.store(tag.0, Relaxed);
        self.start.store(count as u32, Relaxed);
        self.end.store(count + space, Relaxed);
        // This store comes last, so a recall that takes the credit also ends the batch.
        self.posted.store(u64::from(tag.0) << 32 | u64::from((count + credit) as u32), Release);
    }

    /// `None` if the batch is not open. The caller posts what it had.
    #[inline]
    pub(super) fn close(&self) -> Option<Closed> {
        let tag = Some(self.tag()).filter(|&tag| tag != Tag::NOBODY)?;
        self.tag.store(Tag::NOBODY.0, Relaxed);
        self.end.store(0, Relaxed);
        let (count, posted) = (self.count() as u32, self.posted.swap(0, AcqRel));
        let counted = count.wrapping_sub(self.start.load(Relaxed)).into();
        Some(Closed { tag, counted, unposted: unposted(count, posted) })
    }

    /// Stops the owner from counting more, and takes what the account has too much off it. `sign` is 1
    /// for charges and -1 for refunds. Says whether there was anything to do.
    ///
    /// The owner may be counting one more allocation just now. That one stays unposted for a while.
    fn recall(&self, sign: i64) -> bool {
        let posted = self.posted.load(Acquire);
        let was_open = self.end.load(Relaxed) != 0 && self.end.swap(0, Relaxed) != 0;
        let (tag, count) = (Tag((posted >> 32) as u32), self.count() as u32);
        let (change, settled) =
            (sign * unposted(count, posted), posted >> 32 << 32 | u64::from(count));
        let has_surplus = tag != Tag::NOBODY && change < 0;
        if has_surplus && self.posted.compare_exchange(posted, settled, AcqRel, Relaxed).is_ok() {
            post(tag, change);
        }
        was_open || has_surplus
    }
}

fn unposted(count: u32, posted: u64) -> i64 {
    (count.wrapping_sub(posted as u32) as i32).into()
}

/// One thread's batches, indexed by [`Heap`]. They are not thread-locals, since a thread can end
/// without a word, and a recall would then read freed memory.
#[repr(C, align(128))]
pub(super) struct Batches {
    pub(super) charges: [Batch; 2],
    /// Tags with the same hash share a place, which holds one tag's batch at a time.
    pub(super) refunds: [[Batch; Tag::HASHES]; 2],
    /// Lets a recall pass quickly over the threads that have been idle since the last two.
    is_active: AtomicBool,
    next_free: AtomicU32,
}

// SAFETY: batches are made of atomic integers and flags.
unsafe impl StartsAsZeros for Batches {}

/// Stands in for a thread that has no batches of its own. None of these is ever opened.
pub(super) static NO_BATCHES: Batches = Batches {
    charges: [const { Batch::new() }; 2],
    refunds: [const { [const { Batch::new() }; Tag::HASHES] }; 2],
    is_active: AtomicBool::new(false),
    next_free: AtomicU32::new(0),
};

process_wide! {
    static ALL: Mapped<[Batches; MOST_THREADS + 1]> = Mapped::new();
    static IDS: Ids = Ids::new();
}

impl Batches {
    /// Unused batches, with the id under which they are given back.
    pub(super) fn take() -> Option<(u32, &'static Self)> {
        let all = ALL.get_or_map()?;
        let id = IDS.take(MOST_THREADS as u32, |id| Some(&all.get(id as usize)?.next_free))?;
        Some((id, &all[id as usize]))
    }

    /// All the batches are closed.
    pub(super) fn give_back(&self, id: u32) {
        IDS.give_back(id, &self.next_free);
    }

    #[inline(always)]
    pub(super) fn refunds_of(&self, heap: Heap, tag: Tag) -> &Batch {
        &self.refunds[heap as usize][tag.hash()]
    }

    /// The owner calls this after it has opened a batch.
    pub(super) fn note_active(&self) {
        self.is_active.store(true, Release);
    }
}

/// Takes all threads' unspent credit off the heap accounts, and posts their refunds.
pub fn recall() {
    // Recalls take turns, since one that has taken some credit may not have posted that yet. The word
    // holds the id of the process, so that the child of a fork waits for no thread of its parent.
    static RECALLING: AtomicU32 = AtomicU32::new(0);

    let Some(all) = ALL.get() else { return };
    let process = std::process::id();
    spin_until(|| (RECALLING.swap(process, Acquire) != process).then_some(()));
    for batches in all.iter().take(IDS.highest() as usize + 1) {
        if batches.is_active.load(Relaxed) && batches.is_active.swap(false, AcqRel) {
            let charges = batches.charges.iter().map(|batch| batch.recall(1));
            let refunds = batches.refunds.iter().flatten().map(|batch| batch.recall(-1));
            if charges.chain(refunds).fold(false, |any, this| any | this) {
                batches.note_active();
            }
        }
    }
    RECALLING.store(0, Release);
}

/// Adds `bytes`, which may be negative, to the heap account that `tag` names.
#[inline]
pub(super) fn post(tag: Tag, bytes: i64) {
    if bytes != 0
        && let Some(account) = tag.heap_account()
    {
        heap_accounts::add(account, tag.heap(), bytes);
    }
}
