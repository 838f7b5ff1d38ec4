//! Per-thread credit: bytes that the ledger has already admitted, which a thread spends and gets
//! back without touching anything shared.
//!
//! Entries are installed and evicted only under the ledger's lock. A thread without an entry must
//! take that lock to charge or to refund, so evicting an account's entries freezes it: until the
//! lock is dropped, its figures are exact. That is what lets a refusal be exact.

use std::cell::Cell;
use std::panic::Location;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crossbeam_utils::CachePadded;

use super::request::{HolderId, NodeId, Tally};
use crate::base::refusal::MemoryKind;
use crate::base::spin_lock::{SpinGuard, SpinLock};
use crate::base::sync::const_fn;

/// One bit for each slot.
pub(super) type SlotSet = u128;

/// More threads than this share slots, which is slower but just as exact.
const SLOTS: usize = if cfg!(loom) { 2 } else { SlotSet::BITS as usize };
const ENTRIES: usize = if cfg!(loom) { 2 } else { 16 };

/// The most credit that one entry holds. It bounds how far a peak can overstate.
pub(super) const MAX_CREDIT: u64 = 128 << 10;

/// What a charge is looked up by: budget, kind and call site.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Key {
    account: u64,
    site: usize,
}

impl Key {
    #[inline]
    pub(super) fn new(budget: NodeId, kind: MemoryKind, site: Option<&Location<'_>>) -> Self {
        let kind = match kind {
            MemoryKind::Host => 1,
            MemoryKind::Pinned => 2,
            MemoryKind::Device(ordinal) => 3 + u64::from(ordinal),
        };
        let site = site.map_or(0, |site| std::ptr::from_ref(site).addr());
        Self { account: kind << 32 | u64::from(budget), site }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    key: Key,
    pub(super) holder: HolderId,
    /// Admitted bytes that no allocation uses.
    pub(super) credit: u64,
    /// Admitted bytes of blocks that went into a block cache.
    pub(super) parked: u64,
    /// What changed since the entry was installed.
    pub(super) tally: Tally,
}

impl Entry {
    /// Fills the unused places of a slot. No key and no holder is 0, so it matches nothing.
    const VACANT: Self = Self::new(Key { account: 0, site: 0 }, 0, 0);

    pub(super) const fn new(key: Key, holder: HolderId, credit: u64) -> Self {
        Self { key, holder, credit, parked: 0, tally: Tally::NONE }
    }

    #[inline(always)]
    fn spend(&mut self, pool: Pool, bytes: u64, tally: Tally) -> Option<HolderId> {
        let pool = if pool == Pool::Credit { &mut self.credit } else { &mut self.parked };
        *pool = pool.checked_sub(bytes)?;
        self.tally.add(tally);
        Some(self.holder)
    }

    #[inline(always)]
    fn take_back(&mut self, pool: Pool, bytes: u64, tally: Tally) -> Option<()> {
        match pool {
            Pool::Credit if self.credit + bytes > MAX_CREDIT => return None,
            Pool::Credit => self.credit += bytes,
            Pool::Parked => self.parked += bytes,
        }
        self.tally.subtract(tally);
        Some(())
    }
}

pub(super) struct Slot {
    len: usize,
    next_victim: usize,
    /// The one that was used last comes first.
    entries: [Entry; ENTRIES],
}

impl Slot {
    #[inline(always)]
    fn find(&mut self, is_wanted: impl Fn(&Entry) -> bool) -> Option<&mut Entry> {
        #[cold]
        #[inline(never)]
        fn move_to_front(entries: &mut [Entry], is_wanted: impl Fn(&Entry) -> bool) -> Option<()> {
            entries.iter().position(is_wanted).map(|at| entries.swap(0, at))
        }
        if !is_wanted(&self.entries[0]) {
            move_to_front(&mut self.entries[..self.len], is_wanted)?;
        }
        Some(&mut self.entries[0])
    }
}

const_fn! {
    fn empty_slot() -> CachePadded<SpinLock<Slot>> {
        let entries = [Entry::VACANT; ENTRIES];
        CachePadded::new(SpinLock::new(Slot { len: 0, next_victim: 0, entries }))
    }
}

#[cfg(not(loom))]
static TABLE: [CachePadded<SpinLock<Slot>>; SLOTS] = [const { empty_slot() }; SLOTS];
#[cfg(loom)]
loom::lazy_static! {
    static ref TABLE: [CachePadded<SpinLock<Slot>>; SLOTS] = std::array::from_fn(|_| empty_slot());
    static ref NEXT_SLOT: AtomicU32 = AtomicU32::new(0);
}

/// Which pool of an entry pays for a charge, or takes a refund.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pool {
    Credit,
    Parked,
}

/// A thread takes its slot under the ledger's lock, and so not before `fork` knows of the slots.
#[inline(always)]
fn taken_slot() -> Option<&'static CachePadded<SpinLock<Slot>>> {
    TABLE.get(if cfg!(loom) { own_slot() } else { OWN_SLOT.get() })
}

/// Charges from this thread's entry, if it has one that suffices.
#[inline(always)]
pub(super) fn spend(key: Key, pool: Pool, bytes: u64, tally: Tally) -> Option<HolderId> {
    taken_slot()?
        .lock()
        .with(|slot| slot.find(move |entry| entry.key == key)?.spend(pool, bytes, tally))
}

/// Refunds into this thread's entry, if it has one with room.
#[inline(always)]
pub(super) fn give_back(holder: HolderId, pool: Pool, bytes: u64, tally: Tally) -> Option<()> {
    taken_slot()?
        .lock()
        .with(|slot| slot.find(move |entry| entry.holder == holder)?.take_back(pool, bytes, tally))
}

/// Adds an entry to a slot, and returns the one that had to make way.
pub(super) fn install(slot: usize, entry: Entry) -> Option<Entry> {
    TABLE[slot].lock().with(|slot| {
        if slot.len < ENTRIES {
            slot.entries[slot.len] = entry;
            slot.len += 1;
            return None;
        }
        slot.next_victim = (slot.next_victim + 1) % ENTRIES;
        Some(std::mem::replace(&mut slot.entries[slot.next_victim], entry))
    })
}

/// Removes and returns one of a slot's entries that `wanted` accepts.
pub(super) fn evict(slot: usize, wanted: impl Fn(&Entry) -> bool) -> Option<Entry> {
    TABLE[slot].lock().with(|slot| {
        let at = slot.entries[..slot.len].iter().position(wanted)?;
        slot.len -= 1;
        slot.entries.swap(at, slot.len);
        Some(std::mem::replace(&mut slot.entries[slot.len], Entry::VACANT))
    })
}

/// Removes and returns a slot's entry for `key`.
pub(super) fn evict_key(slot: usize, key: Key) -> Option<Entry> {
    evict(slot, |entry| entry.key == key)
}

pub(super) fn lock_all() -> Vec<SpinGuard<'static, Slot>> {
    TABLE.iter().map(|slot| slot.lock()).collect()
}

static THREADS_PER_SLOT: [AtomicU32; SLOTS] = [const { AtomicU32::new(0) }; SLOTS];

/// Gives the slot up at thread exit. The thread may go on using it; it is merely shared then.
struct Tenancy(Cell<Option<usize>>);

impl Drop for Tenancy {
    fn drop(&mut self) {
        if let Some(slot) = self.0.get() {
            THREADS_PER_SLOT[slot].fetch_sub(1, Relaxed);
        }
    }
}

thread_local! {
    static OWN_SLOT: Cell<usize> = const { Cell::new(usize::MAX) };
    static TENANCY: Tenancy = const { Tenancy(Cell::new(None)) };
}

#[cfg(not(loom))]
#[inline]
pub(super) fn own_slot() -> usize {
    match OWN_SLOT.get() {
        usize::MAX => take_emptiest_slot(),
        slot => slot,
    }
}

#[cfg(loom)]
pub(super) fn own_slot() -> usize {
    loom::thread_local!(static SLOT: usize = NEXT_SLOT.fetch_add(1, Relaxed) as usize % SLOTS);
    SLOT.try_with(|slot| *slot).unwrap_or(0)
}

#[cold]
#[cfg_attr(loom, allow(dead_code))]
fn take_emptiest_slot() -> usize {
    let claim = |tenancy: &Tenancy| {
        loop {
            let counts = THREADS_PER_SLOT.iter().map(|threads| threads.load(Relaxed));
            let (threads, slot) = counts.zip(0..).min().unwrap_or_default();
            if THREADS_PER_SLOT[slot]
                .compare_exchange(threads, threads + 1, Relaxed, Relaxed)
                .is_ok()
            {
                tenancy.0.set(Some(slot));
                return slot;
            }
        }
    };
    let slot = TENANCY.try_with(claim).unwrap_or(0);
    OWN_SLOT.set(slot);
    slot
}
