//! The heap bytes of each budget, in records that the allocator can reach by an allocation's tag.
//!
//! A heap allocation can outlive its budget, so this record is stored apart from the budget's node.
//! Once the node is gone, the record only passes each refund on to the ancestors. The record's id
//! is given back when its last byte is refunded.
//!
//! Requests that each leave a little in a cache would use up the ids that way. So once many are in use,
//! a new budget *inherits* the account of a sibling that has ended, with the few bytes in it.
//!
//! Nothing that the allocator calls here allocates or waits.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::base::counter::Counter;
use crate::base::refusal::Heap;
use crate::base::sync::process_wide;
use crate::base::table::Table;

/// Names a heap account. 0 is nobody.
pub(crate) type HeapAccountId = u32;

pub(crate) const ROOT_HEAP_ACCOUNT: HeapAccountId = 1;

/// More than any budget has ancestors. Only a damaged tag could lead further.
const LONGEST_CHAIN: usize = 32;

/// Added to a record's total while its budget lives. The total is therefore 0 only when the budget
/// is gone and all its bytes are refunded.
const ALIVE: u64 = 1 << 62;

/// Accounts are inherited only while so many ids are in use.
const MANY: u32 = 1 << 16;
/// The most bytes that are inherited. If they are freed, the heir's figure is too low by as much.
const MOST_INHERITED: u64 = 64 << 10;

#[derive(Default)]
struct Record {
    /// The bytes of both heaps, here and below, plus `ALIVE`.
    total: Counter,
    /// The part of those bytes that is in the C heap.
    c_heap: Counter,
    parent: AtomicU32,
}

process_wide! {
    /// The root's record is not in the table, because the first allocation of the process needs it.
    static ROOT: Record =
        Record { total: Counter::new(ALIVE), c_heap: Counter::new(0), parent: AtomicU32::new(0) };
    static OTHERS: Table<Record, { if cfg!(loom) { 8 } else { 1024 } }, { if cfg!(loom) { 1 } else { 1 << 15 } }> =
        Table::new();
}

fn record(id: HeapAccountId) -> Option<&'static Record> {
    if id == ROOT_HEAP_ACCOUNT {
        Some(&ROOT)
    } else {
        OTHERS.get(id.checked_sub(ROOT_HEAP_ACCOUNT)?)
    }
}

/// A living budget's reference to its record. Dropping it takes `ALIVE` off the record's total.
pub(crate) struct HeapAccount {
    id: HeapAccountId,
    record: &'static Record,
    /// The `total` and the `c_heap` that the record had before this budget.
    inherited: [u64; 2],
    /// The accounts of children that have ended, which new children take. The lock is only ever tried.
    bequeathed: Mutex<Vec<Self>>,
}

impl HeapAccount {
    pub(crate) fn root() -> Self {
        Self::new(ROOT_HEAP_ACCOUNT, &ROOT)
    }

    fn new(id: HeapAccountId, record: &'static Record) -> Self {
        Self { id, record, inherited: [0; 2], bequeathed: Mutex::default() }
    }

    /// An account below this one. `None` if there are tens of millions already.
    pub(super) fn add_child(&self) -> Option<Self> {
        let bequeathed = (!cfg!(loom) && OTHERS.highest_id() >= MANY)
            .then(|| self.bequeathed.try_lock().ok()?.pop());
        if let Some(mut account) = bequeathed.flatten() {
            account.inherited = [account.whole(), account.record.c_heap.get_or_zero()];
            return Some(account);
        }
        let (place, record) = OTHERS.take()?;
        record.parent.store(self.id, Relaxed);
        record.c_heap.set(0);
        record.total.set(ALIVE);
        Some(Self::new(place + ROOT_HEAP_ACCOUNT, record))
    }

    /// Takes the account of a child that ends, if the next child is to inherit it.
    pub(super) fn keep_for_an_heir(&self, child: &mut Option<Self>) {
        if !cfg!(loom)
            && OTHERS.highest_id() >= MANY
            && !OTHERS.has_free_ids()
            && child.as_ref().is_some_and(|it| (1..=MOST_INHERITED).contains(&it.whole()))
            && let Ok(mut bequeathed) = self.bequeathed.try_lock()
        {
            bequeathed.extend(child.take());
        }
    }

    #[inline]
    fn whole(&self) -> u64 {
        self.record.total.get().saturating_sub(ALIVE)
    }

    pub(crate) fn id(&self) -> HeapAccountId {
        self.id
    }

    /// The bytes of both heaps, with those of open batches.
    #[inline]
    pub(crate) fn total(&self) -> u64 {
        self.record.total.get().saturating_sub(ALIVE + self.inherited[0])
    }

    /// The bytes of each [`Heap`].
    pub(crate) fn heaps(&self) -> [u64; 2] {
        let total = self.total();
        let c_heap = self.record.c_heap.get_or_zero().saturating_sub(self.inherited[1]).min(total);
        [total - c_heap, c_heap]
    }
}

impl Drop for HeapAccount {
    fn drop(&mut self) {
        if self.id != ROOT_HEAP_ACCOUNT {
            add_to_total(self.id, self.record, ALIVE.wrapping_neg());
        }
    }
}

/// Whether `id` was ever given to a heap account. A tag with any other id was damaged.
pub(crate) fn exists(id: HeapAccountId) -> bool {
    (ROOT_HEAP_ACCOUNT..=ROOT_HEAP_ACCOUNT + OTHERS.highest_id()).contains(&id)
}

/// A heap account and its ancestors, living or not.
pub fn lineage(id: HeapAccountId) -> impl Iterator<Item = HeapAccountId> {
    let parent = |&id: &HeapAccountId| Some(record(id)?.parent.load(Relaxed)).filter(|&id| id != 0);
    std::iter::successors(Some(id), parent).take(LONGEST_CHAIN)
}

/// Adds `bytes`, which may be negative, to a heap account and its ancestors.
///
/// The caller either refunds bytes that still count in these records, or charges a budget that is
/// alive. In both cases no record's id can be given back before this function reaches that record.
pub(crate) fn add(id: HeapAccountId, heap: Heap, bytes: i64) {
    add_from_the_top(id, heap, bytes as u64, LONGEST_CHAIN);
}

/// An ancestor changes first. So it never seems to hold what a request below it is seen to have freed.
fn add_from_the_top(id: HeapAccountId, heap: Heap, bytes: u64, levels: usize) {
    let Some(record) = record(id).filter(|_| levels > 0) else { return };
    if id != ROOT_HEAP_ACCOUNT {
        add_from_the_top(record.parent.load(Relaxed), heap, bytes, levels - 1);
    }
    if heap == Heap::C {
        record.c_heap.add(bytes);
    }
    // Change the total last. If it reaches 0, another budget may take over the record at once.
    add_to_total(id, record, bytes);
}

fn add_to_total(id: HeapAccountId, record: &Record, change: u64) {
    if record.total.add(change) == 0 && change != 0 {
        OTHERS.give_back(id - ROOT_HEAP_ACCOUNT);
    }
}
