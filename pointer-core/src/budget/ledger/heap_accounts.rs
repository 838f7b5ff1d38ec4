//! The heap bytes of each budget, in records that the allocator can reach by an allocation's tag.
//!
//! A heap allocation can outlive its budget, so this record is stored apart from the budget's node.
//! Once the node is gone, the record only passes each refund on to the ancestors. The record's id
//! is given back when its last byte is refunded.
//!
//! Nothing that the allocator calls here allocates or waits.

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
}

impl HeapAccount {
    pub(crate) fn root() -> Self {
        Self { id: ROOT_HEAP_ACCOUNT, record: &ROOT }
    }

    /// `None` if there are tens of millions of heap accounts already.
    pub(super) fn below(parent: HeapAccountId) -> Option<Self> {
        let (place, record) = OTHERS.take()?;
        record.parent.store(parent, Relaxed);
        record.c_heap.set(0);
        record.total.set(ALIVE);
        Some(Self { id: place + ROOT_HEAP_ACCOUNT, record })
    }

    pub(crate) fn id(&self) -> HeapAccountId {
        self.id
    }

    /// The bytes of both heaps. One thread can post an allocation's refund before another has
    /// posted its charge. The sum can then be below zero for a moment, and reads as 0.
    #[inline]
    pub(crate) fn total(&self) -> u64 {
        self.record.total.get().saturating_sub(ALIVE)
    }

    /// The bytes of each [`Heap`].
    pub(crate) fn heaps(&self) -> [u64; 2] {
        let total = self.total();
        let c_heap = self.record.c_heap.get_or_zero().min(total);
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
pub(crate) fn add(mut id: HeapAccountId, heap: Heap, bytes: i64) {
    for _ in 0..LONGEST_CHAIN {
        let Some(record) = record(id) else { return };
        // Change the total last. If it reaches 0, another budget may take over the record at once.
        let parent = record.parent.load(Relaxed);
        if heap == Heap::C {
            record.c_heap.add(bytes as u64);
        }
        add_to_total(id, record, bytes as u64);
        id = parent;
    }
}

fn add_to_total(id: HeapAccountId, record: &Record, change: u64) {
    if record.total.add(change) == 0 && change != 0 {
        OTHERS.give_back(id - ROOT_HEAP_ACCOUNT);
    }
}
