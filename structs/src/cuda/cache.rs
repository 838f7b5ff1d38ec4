//! A cache of free blocks by size class, in front of the driver.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use pointer_core::backend::cache::{Pending, Served, park};
use pointer_core::backend::{SpinLock, defer, report};
use pointer_core::{Budget, MemoryKind, Reclaimer, Reservation, Result, deallocate_references};

use super::Device;
use super::allocation::Allocation;
use super::in_flight;
use super::queue::POLL_INTERVAL;

const DEFAULT_LIMIT: u64 = 256 << 20;
/// The driver's own granularity.
const SMALLEST_CLASS: usize = 512;
/// Eight classes for each doubling, so that rounding adds at most an eighth.
const CLASS_BITS: u32 = 3;
/// How many of a class's newest blocks are looked at for one that needs no waiting or zeroing.
const LOOKAHEAD: usize = 8;

static LIMIT: AtomicU64 = AtomicU64::new(DEFAULT_LIMIT);
pub(super) static PINNED: Cache = Cache::new(MemoryKind::Pinned);

thread_local! {
    static IS_EVICTING: Cell<bool> = const { Cell::new(false) };
}

/// The most bytes of free blocks that are kept for each device, and as many for pinned memory.
/// It starts at 256 MiB.
pub fn cache_limit() -> u64 {
    LIMIT.load(Relaxed)
}

/// Changes [`cache_limit`], and frees what is over it. 0 turns the caches off.
pub fn set_cache_limit(bytes: u64) {
    LIMIT.store(bytes, Relaxed);
    shrink_all(bytes);
}

/// Finishes the deferred frees, and gives all cached blocks back to the driver. It waits for the
/// streams that used them.
pub fn empty_cache() {
    in_flight::settle_all();
    deallocate_references();
    shrink_all(0);
}

fn shrink_all(bytes: u64) {
    for cache in Device::opened().iter().map(Device::cache).chain([&PINNED]) {
        cache.shrink_to(bytes);
    }
}

#[derive(Clone, Copy)]
pub(super) struct Class {
    index: usize,
    pub(super) size: usize,
}

impl Class {
    /// The smallest class that holds `bytes`, unless the cache could never keep a block of it.
    #[inline]
    pub(super) fn of(bytes: usize) -> Option<Self> {
        Some(Self::rounded(bytes)).filter(|class| class.size as u64 <= cache_limit())
    }

    #[inline]
    fn rounded(bytes: usize) -> Self {
        let last = bytes.max(SMALLEST_CLASS) - 1;
        let step = last.ilog2() - CLASS_BITS;
        let steps = (last >> step) + 1;
        Self { index: ((step as usize) << CLASS_BITS) + steps, size: steps << step }
    }
}

pub(super) struct Cache {
    pub(super) kind: MemoryKind,
    /// Changed only under the lock.
    bytes: AtomicU64,
    /// Blocks that have left the shelves and are not yet freed.
    evictions: AtomicU64,
    shelves: SpinLock<Shelves>,
    reclaimer: OnceLock<Reclaimer>,
}

struct Shelves {
    /// For each class, its blocks with the time that they came in, oldest first.
    by_class: Vec<VecDeque<(u64, Box<Allocation>)>>,
    clock: u64,
}

impl Cache {
    pub(super) const fn new(kind: MemoryKind) -> Self {
        let shelves = SpinLock::new(Shelves { by_class: Vec::new(), clock: 0 });
        Self {
            kind,
            bytes: AtomicU64::new(0),
            evictions: AtomicU64::new(0),
            shelves,
            reclaimer: OnceLock::new(),
        }
    }

    /// Takes the newest block of a class that `is_ready` accepts, else its oldest, if `pay` succeeds.
    #[inline(always)]
    pub(super) fn take(
        &self,
        class: Class,
        is_ready: impl Fn(&mut Allocation) -> bool,
        pay: impl FnOnce() -> Option<Reservation>,
    ) -> Option<(Box<Allocation>, Reservation)> {
        self.shelves.lock().with(|shelves| {
            let shelf = shelves.by_class.get_mut(class.index).filter(|shelf| !shelf.is_empty())?;
            // Paid under the lock, so that a reclaimer finds every block that counts as cached.
            let charge = pay()?;
            let (_, mut block) = if is_ready(&mut shelf.back_mut()?.1) {
                shelf.pop_back()?
            } else {
                let mut newest = shelf.iter_mut().enumerate().rev().take(LOOKAHEAD);
                let ready = newest.find_map(|(at, (_, block))| is_ready(block).then_some(at));
                shelf.remove(ready.unwrap_or(0))?
            };
            self.bytes.store(self.bytes.load(Relaxed) - block.size as u64, Relaxed);
            block.cached -= charge.bytes();
            Some((block, charge))
        })
    }

    /// Keeps a block that `charge` paid for. What would wait for the device is deferred.
    #[inline]
    pub(super) fn put(&'static self, block: Box<Allocation>, charge: Reservation) {
        self.reclaimer.get_or_init(|| self.register());
        if let Err((block, charge)) = self.try_keep(block, charge, park) {
            let charge = Pending::new(charge);
            defer(move || self.make_room_or_free(block, charge));
        }
    }

    fn make_room_or_free(&self, block: Box<Allocation>, charge: Pending) {
        if let Some(rest) = cache_limit().checked_sub(block.size as u64) {
            self.shrink_to(rest);
        }
        if let Err((block, charge)) = self.try_keep(block, charge, Pending::park) {
            report(block.free_now().map_err(|error| charge.blame(error)));
        }
    }

    #[inline(always)]
    fn try_keep<C>(
        &self,
        block: Box<Allocation>,
        charge: C,
        park: impl FnOnce(C) -> Result<Served, C>,
    ) -> Result<(), (Box<Allocation>, C)> {
        // Parked under the lock, so that a reclaimer finds every block that counts as cached.
        let mut shelves = self.shelves.lock();
        let has_room = self.bytes.load(Relaxed) + block.size as u64 <= cache_limit();
        match if has_room { park(charge) } else { Err(charge) } {
            Ok(_woken_after_the_lock) => {
                shelves.with(|shelves| self.shelve(shelves, block));
                drop(shelves);
                Ok(())
            }
            Err(charge) => Err((block, charge)),
        }
    }

    #[inline(always)]
    fn shelve(&self, shelves: &mut Shelves, mut block: Box<Allocation>) {
        let index = Class::rounded(block.size).index;
        if index >= shelves.by_class.len() {
            shelves.by_class.resize_with(index + 1, VecDeque::new);
        }
        block.cached = block.size as u64;
        self.bytes.store(self.bytes.load(Relaxed) + block.cached, Relaxed);
        shelves.clock += 1;
        shelves.by_class[index].push_back((shelves.clock, block));
    }

    /// Frees the oldest blocks until at most `bytes` are left, and returns the bytes freed.
    pub(super) fn shrink_to(&self, bytes: u64) -> u64 {
        let (mut freed, was_evicting) = (0, IS_EVICTING.replace(true));
        let take = || self.shelves.lock().with(|shelves| self.take_oldest_above(shelves, bytes));
        while let Some(block) = take() {
            freed += block.size as u64;
            report(block.free_unowned());
            self.evictions.fetch_sub(1, Release);
        }
        IS_EVICTING.set(was_evicting);
        // Blocks that other threads are freeing still count as cached.
        while !was_evicting && self.evictions.load(Acquire) > 0 {
            std::thread::sleep(POLL_INTERVAL);
        }
        freed
    }

    fn take_oldest_above(&self, shelves: &mut Shelves, bytes: u64) -> Option<Box<Allocation>> {
        let held = Some(self.bytes.load(Relaxed)).filter(|&held| held > bytes)?;
        let stocked = shelves.by_class.iter_mut().filter(|shelf| !shelf.is_empty());
        let (_, block) = stocked.min_by_key(|shelf| shelf[0].0)?.pop_front()?;
        self.bytes.store(held - block.size as u64, Relaxed);
        self.evictions.fetch_add(1, Relaxed);
        Some(block)
    }

    fn register(&'static self) -> Reclaimer {
        Budget::root().add_reclaimer(move |pressure| {
            let helps = match pressure.is_physical() {
                true => self.kind == MemoryKind::Pinned,
                false => self.kind == pressure.kind(),
            };
            let keep = self.bytes.load(Relaxed).saturating_sub(pressure.needed_bytes());
            if helps { self.shrink_to(keep) } else { 0 }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Class;

    #[test]
    fn a_class_adds_at_most_an_eighth_and_has_one_index() {
        let mut previous = Class::rounded(0);
        for bytes in (512..100_000).chain([1 << 30, (1 << 30) + 1, isize::MAX as usize]) {
            let class = Class::rounded(bytes);
            assert!(bytes <= class.size && class.size - bytes <= bytes / 8, "{bytes}");
            assert_eq!(class.size == previous.size, class.index == previous.index, "{bytes}");
            assert_eq!(Class::rounded(class.size).index, class.index);
            previous = class;
        }
    }
}
