//! How much may be admitted before the next reading.
//!
//! A reading costs system calls, so it is renewed only after enough bytes or enough time. No thread
//! ever waits for another here.
//!
//! A reading misses the memory that other threads were admitted but have not allocated yet. Two
//! running sums account for that memory. Bytes are added to `ADMITTED` when they are admitted, and
//! to `VISIBLE` once their memory exists and a reading can see it. All admitted bytes that were not
//! visible when a reading began are subtracted from that reading's room.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::gauge::{Gauge, PhysicalReading};
use super::limit::EPOCH;
use super::{allowance, unwritten};
use crate::base::error::Result;
use crate::base::fork::Global;
use crate::base::refusal::{Limit, MemoryKind};
use crate::budget::ledger::tree::Node;
use crate::os::clock::coarse_millis;
use crate::os::process::physical_bytes;

const READING_LIFETIME_MILLIS: u64 = 50;
const MAX_BYTES_PER_READING: u64 = 64 << 20;
/// However little room there is, the heaps may grow by this much between two readings.
const LEAST_HEAP_STEP: u64 = 256 << 10;

// Both sums wrap around.
static ADMITTED: AtomicU64 = AtomicU64::new(0);
static VISIBLE: AtomicU64 = AtomicU64::new(0);
/// In the child of a fork, the other threads are gone, and their admitted bytes would never become
/// visible. This lock protects nothing: it exists for its hook, which makes the two sums equal
/// there.
static RESET_IN_CHILD: Global<()> = Global::new((), |()| {
    VISIBLE.store(ADMITTED.load(SeqCst), SeqCst);
    LAST.expires_at.store(0, SeqCst);
});

/// The results of the last reading, which all threads use until it expires.
struct LastReading {
    expires_at: AtomicU64,
    epoch: AtomicU64,
    /// `VISIBLE` at the start of the reading. `ADMITTED` may exceed that value by up to `quota`.
    visible: AtomicU64,
    quota: AtomicU64,
    room: AtomicU64,
}

static LAST: LastReading = LastReading {
    expires_at: AtomicU64::new(0),
    epoch: AtomicU64::new(0),
    visible: AtomicU64::new(0),
    quota: AtomicU64::new(0),
    room: AtomicU64::new(u64::MAX),
};

impl LastReading {
    fn is_recent(&self, now: u64) -> bool {
        now < self.expires_at.load(SeqCst) && self.epoch.load(SeqCst) == EPOCH.load(SeqCst)
    }
}

/// Admitted bytes that no reading can see yet. Keep this value until their memory exists: dropping
/// it counts them as visible.
#[must_use]
pub(crate) struct Admitted(u64);

impl Admitted {
    pub(super) const NOTHING: Self = Self(0);

    /// Admits `bytes` where no limit is set.
    pub(super) fn unbounded(bytes: u64) -> Self {
        ADMITTED.fetch_add(bytes, SeqCst);
        Self(bytes)
    }

    /// Admits `bytes` if they fit in a reading's `room`, together with all admitted bytes that the
    /// reading did not see. `visible` is the value of `VISIBLE` at the start of that reading.
    fn within(room: i128, visible: u64, bytes: u64) -> Option<Self> {
        let add = |admitted: u64| {
            let unseen = i128::from(admitted.wrapping_sub(visible));
            (unseen + i128::from(bytes) <= room).then(|| admitted.wrapping_add(bytes))
        };
        ADMITTED.fetch_update(SeqCst, SeqCst, add).ok().map(|_| Self(bytes))
    }

    /// Admits `bytes` if the last reading has room for them.
    pub(super) fn by_last_reading(bytes: u64) -> Option<Self> {
        LAST.is_recent(coarse_millis()).then_some(())?;
        Self::within(LAST.quota.load(SeqCst).into(), LAST.visible.load(SeqCst), bytes)
    }
}

impl Drop for Admitted {
    #[inline]
    fn drop(&mut self) {
        if self.0 > 0 {
            VISIBLE.fetch_add(self.0, SeqCst);
        }
    }
}

/// A reading that this thread has just taken.
pub(crate) struct FreshReading {
    reading: PhysicalReading,
    visible: u64,
}

impl FreshReading {
    /// Takes a reading that is exact enough to decide on `wanted` bytes, and renews the quota.
    pub(super) fn take(limit: Limit, wanted: u64) -> Result<Self> {
        // The first use of the lock registers its hook for forks.
        drop(RESET_IN_CHILD.try_lock());
        let (epoch, now, visible) = (EPOCH.load(SeqCst), coarse_millis(), VISIBLE.load(SeqCst));
        let (unwritten, mut reading) = (unwritten::at_most(), PhysicalReading::take(limit)?);
        let used = reading.gauge.used;
        let is_tight = Gauge { used: used.saturating_add(wanted), ..reading.gauge }
            .has_less_room_than_one_in(4);
        if unwritten == 0 || !is_tight {
            unwritten::resume_recounts();
        } else if unwritten::recount_paced(used) {
            reading = PhysicalReading::take(limit)?;
        }
        // The quota is half the room, so readings come closer together as the room shrinks.
        let room = reading.gauge.room().max(0) as u64;
        let quota = (room / 2).min(MAX_BYTES_PER_READING);
        allowance::void_if_more_than(room.saturating_sub(wanted) / 4);
        LAST.room.store(room, Relaxed);
        LAST.quota.store(quota, SeqCst);
        LAST.visible.store(visible, SeqCst);
        LAST.expires_at.store(now + READING_LIFETIME_MILLIS, SeqCst);
        LAST.epoch.store(epoch, SeqCst);
        let heaps = Node::root().level(MemoryKind::Host).heap_bytes();
        Node::heap_threshold().set(heaps + quota.max(LEAST_HEAP_STEP));
        Ok(Self { reading, visible })
    }

    pub(crate) fn gauge(&self) -> Gauge {
        self.reading.gauge
    }

    pub(super) fn admit(&self, bytes: u64) -> Option<Admitted> {
        Admitted::within(self.gauge().room(), self.visible, bytes)
    }

    /// What [`admit_past_limit`](Self::admit_past_limit) has room for.
    pub(super) fn room_past_limit(&self) -> i128 {
        self.reading.room_past_limit
    }

    /// Admits `bytes` past the limit that the user set, and into the container's margin.
    pub(super) fn admit_past_limit(&self, bytes: u64) -> Option<Admitted> {
        Admitted::within(self.reading.room_past_limit, self.visible, bytes)
    }
}

/// A cheap estimate of [`physical_bytes`]: a reading at most 50 ms old, plus what was admitted
/// since. If that exceeds `max_size`, the true figure is read.
#[doc(alias = "physicalBytesInaccurate")]
pub fn physical_bytes_inaccurate(max_size: u64) -> Result<u64> {
    /// The last figure: when it expires, `ADMITTED` when it was read, and its bytes.
    static OWN_READING: Global<(u64, u64, u64)> = Global::new((0, 0, 0), |last| last.0 = 0);
    let (now, admitted) = (coarse_millis(), ADMITTED.load(SeqCst));
    let (expires_at, admitted_then, bytes) = *OWN_READING.lock();
    let estimate = bytes.saturating_add(admitted.wrapping_sub(admitted_then));
    if now < expires_at && estimate <= max_size {
        return Ok(estimate);
    }
    physical_bytes()
        .inspect(|&bytes| *OWN_READING.lock() = (now + READING_LIFETIME_MILLIS, admitted, bytes))
}

/// Admits `bytes` by the last reading, and with them a new allowance for this thread.
pub(super) fn admit_with_allowance(bytes: u64) -> Option<Admitted> {
    let granted = allowance::start_over().min(LAST.quota.load(SeqCst) / 16);
    Admitted::by_last_reading(bytes + allowance::OVERHEAD + granted)
        .inspect(|_| allowance::grant(granted))
}

/// The room at the last reading, however old that is. The allocator may call this.
#[inline]
pub fn last_room() -> u64 {
    LAST.room.load(Relaxed)
}
