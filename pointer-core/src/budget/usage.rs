//! A budget's figures.

use super::admission::open_ledger::ledger;
use super::admission::shortage::Balance;
use super::handle::Budget;
use super::ledger::tree::Level;
use super::ledger::visit::Visit;
use crate::base::refusal::{Heap, LimitSource, MemoryKind};

/// The figures of one kind of memory in a budget and all budgets below it.
///
/// The figures of allocations and reservations are exact. Those of the heaps can
/// [lag](crate::heap#how-exact-it-is).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage(pub(crate) UsageFigures);

/// The fields of a [`Usage`], from which a saved snapshot makes one again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct UsageFigures {
    pub used: u64,
    /// The parts of `used` that are in each [`Heap`].
    pub heaps: [u64; 2],
    pub pending: u64,
    pub cached: u64,
    pub peak: u64,
    pub count: u64,
    pub refusals: u64,
    pub waiters: u64,
    pub limit: Option<u64>,
    pub limit_source: Option<LimitSource>,
}

#[doc(hidden)]
impl From<UsageFigures> for Usage {
    fn from(figures: UsageFigures) -> Self {
        Self(figures)
    }
}

impl Usage {
    /// The bytes of allocations and reservations, pending ones included, and of the charged heaps.
    pub fn used_bytes(&self) -> u64 {
        self.0.used
    }

    /// The used bytes that are in one heap. They are 0 unless that heap is [charged](crate::heap).
    pub fn heap_bytes(&self, heap: Heap) -> u64 {
        self.0.heaps[heap as usize]
    }

    /// The used bytes that are in neither heap: those of pointers and reservations.
    pub fn pointer_bytes(&self) -> u64 {
        self.0.heaps.into_iter().fold(self.0.used, u64::saturating_sub)
    }

    /// The used bytes that were released but are not freed yet, because a guard still borrows them
    /// or their free was deferred.
    pub fn pending_bytes(&self) -> u64 {
        self.0.pending
    }

    /// Free device or pinned memory kept for reuse. Only the root has any. It counts against the
    /// root's limit beside the used bytes, and is given back under pressure.
    pub fn cached_bytes(&self) -> u64 {
        self.0.cached
    }

    /// The most bytes that ever counted in this budget at one time.
    ///
    /// The figure is never below the true peak, and only a heap can take it above the limit. It can
    /// overstate, because it includes the cached bytes and the threads' unspent *credit*: bytes
    /// that a thread has taken from the budget in advance. A thread has at most 128 KiB of credit
    /// for each of the 16 budgets or call sites that it used last. For one thread alone in a budget
    /// without children, the excess is at most a sixteenth.
    pub fn peak_bytes(&self) -> u64 {
        self.0.peak
    }

    /// The number of allocations and reservations.
    pub fn count(&self) -> u64 {
        self.0.count
    }

    /// The requests made here or below that were refused or timed out, by whichever limit.
    pub fn refusals(&self) -> u64 {
        self.0.refusals
    }

    /// The callers that wait for room under this budget's limit.
    pub fn waiters(&self) -> u64 {
        self.0.waiters
    }

    /// The budget's own limit.
    pub fn limit(&self) -> Option<u64> {
        self.0.limit
    }

    /// Where that limit came from. A snapshot that was read from JSON does not say.
    pub fn limit_source(&self) -> Option<LimitSource> {
        self.0.limit_source
    }
}

impl Usage {
    pub(crate) fn read(visit: &mut Visit, level: Level<'_>) -> Self {
        let balance = Balance::exact(visit, level);
        Self::from_sums(level, balance.charged(), balance.totals.count, balance.heaps)
    }

    /// The figures of `level`, for a caller that has already summed up its bytes and charges.
    pub(crate) fn from_sums(level: Level<'_>, charged: u64, count: u64, heaps: [u64; 2]) -> Self {
        let (account, used) = (level.account, charged + heaps[0] + heaps[1]);
        let limit = account.limit.get();
        Self(UsageFigures {
            used,
            heaps,
            pending: account.pending.get_or_zero().min(charged),
            cached: account.cached.get(),
            // A charge updates the totals first and the peak second, so the stored peak can lag for
            // a moment.
            peak: account.peak.get().max(used),
            count,
            refusals: account.refusals().iter().sum(),
            waiters: account.waiters.get(),
            limit: limit.map(|limit| limit.bytes),
            limit_source: limit.map(|limit| limit.source),
        })
    }
}

impl Budget {
    /// The host bytes charged to this budget and all below it, heaps included.
    pub fn used_bytes(&self) -> u64 {
        self.usage(MemoryKind::Host).used_bytes()
    }

    /// All figures for one kind of memory.
    pub fn usage(&self, kind: MemoryKind) -> Usage {
        let mut ledger = ledger();
        self.node()
            .find_level(kind)
            .map(|level| Usage::read(&mut ledger, level))
            .unwrap_or_default()
    }
}

/// The host bytes of all pointers and reservations in the process. As in JavaCPP, the heaps are
/// not part of it.
#[doc(alias = "totalBytes")]
pub fn total_bytes() -> u64 {
    Budget::root().usage(MemoryKind::Host).pointer_bytes()
}

/// The number of host allocations and reservations in the whole process.
#[doc(alias = "totalCount")]
pub fn total_count() -> u64 {
    Budget::root().usage(MemoryKind::Host).count()
}
