//! A cache of free blocks by size class, in front of the driver.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use pointer_core::__internal::cache::park;
use pointer_core::__internal::report;
use pointer_core::{Budget, MemoryKind, Reclaimer, Reservation, Result, deallocate_references};

use super::Device;
use super::allocation::Allocation;
use super::queue::lock;

const DEFAULT_LIMIT: u64 = 256 << 20;
/// The driver's own granularity.
const SMALLEST_CLASS: usize = 512;
/// Eight classes for each doubling, so that rounding adds at most an eighth.
const CLASS_BITS: u32 = 3;
/// How many of a class's newest blocks are looked at for one that needs no waiting or zeroing.
const LOOKAHEAD: usize = 8;

static LIMIT: AtomicU64 = AtomicU64::new(DEFAULT_LIMIT);
pub(super) static PINNED: Cache = Cache::new(MemoryKind::Pinned);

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
    shelves: Mutex<Shelves>,
    reclaimer: OnceLock<Reclaimer>,
}

struct Shelves {
    /// For each class, its blocks with the time that they came in, oldest first.
    by_class: Vec<VecDeque<(u64, Box<Allocation>)>>,
    clock: u64,
}

impl Cache {
    pub(super) const fn new(kind: MemoryKind) -> Self {
        let shelves = Mutex::new(Shelves { by_class: Vec::new(), clock: 0 });
        Self { kind, bytes: AtomicU64::new(0), shelves, reclaimer: OnceLock::new() }
    }

    #[inline]
    pub(super) fn has_room(&self, size: usize) -> bool {
        self.bytes.load(Relaxed) + size as u64 <= cache_limit()
    }

    /// Takes the newest block of a class that `is_ready` accepts, else its oldest.
    #[inline]
    pub(super) fn take(
        &self,
        class: Class,
        is_ready: impl Fn(&mut Allocation) -> bool,
    ) -> Option<Box<Allocation>> {
        let mut shelves = lock(&self.shelves);
        let shelf = shelves.by_class.get_mut(class.index)?;
        let (_, block) =
            match shelf.iter_mut().rev().take(LOOKAHEAD).position(|(_, block)| is_ready(block)) {
                Some(0) => shelf.pop_back()?,
                Some(from_back) => shelf.remove(shelf.len() - 1 - from_back)?,
                None => shelf.pop_front()?,
            };
        self.bytes.store(self.bytes.load(Relaxed) - block.size as u64, Relaxed);
        Some(block)
    }

    /// Keeps a block that `charge` paid for, or frees it if it may not be kept.
    #[inline]
    pub(super) fn put(&'static self, block: Box<Allocation>, charge: Reservation) -> Result<()> {
        self.reclaimer.get_or_init(|| self.register());
        if !self.has_room(block.size)
            && let Some(rest) = cache_limit().checked_sub(block.size as u64)
        {
            self.shrink_to(rest);
        }
        // Parked under the lock, so that a reclaimer finds every block that counts as cached.
        let mut shelves = lock(&self.shelves);
        let parked = if self.has_room(block.size) { park(charge) } else { Err(charge) };
        if let Err(_refund_afterwards) = parked {
            drop(shelves);
            return block.free_unowned();
        }
        self.shelve(&mut shelves, block);
        Ok(())
    }

    /// Returns a block that was taken and could not be used. All of it still counts as cached.
    pub(super) fn put_back(&self, block: Box<Allocation>) {
        self.shelve(&mut lock(&self.shelves), block);
        self.shrink_to(cache_limit());
    }

    #[inline]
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
        let mut freed = 0;
        while let Some(block) = self.take_oldest_above(bytes) {
            freed += block.size as u64;
            report(block.free_unowned());
        }
        freed
    }

    fn take_oldest_above(&self, bytes: u64) -> Option<Box<Allocation>> {
        let mut shelves = lock(&self.shelves);
        let held = Some(self.bytes.load(Relaxed)).filter(|&held| held > bytes)?;
        let stocked = shelves.by_class.iter_mut().filter(|shelf| !shelf.is_empty());
        let (_, block) = stocked.min_by_key(|shelf| shelf[0].0)?.pop_front()?;
        self.bytes.store(held - block.size as u64, Relaxed);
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
