//! One reading of the process's memory, against the limit that has the least room.
//!
//! There are two limits. The limit that the user set bounds this process alone. The container's
//! limit bounds all processes in the container. Passing the container's limit gets a process
//! killed, so a margin below that limit is kept free.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use super::{container, unwritten};
use crate::base::error::Result;
use crate::base::refusal::{Limit, LimitSource};
use crate::os::figures::Resident;
use crate::os::file_heap;
use crate::os::process::resident;

/// The margin is the container's limit divided by this number, plus `LEAST_MARGIN`. It leaves room
/// for page tables, for the code that has to stay in memory, and for what other threads allocate
/// between two readings.
const MARGIN_SHARE: u64 = 32;
const LEAST_MARGIN: u64 = 2 << 20;

/// One limit, and what counts against it.
#[derive(Clone, Copy, Debug)]
pub struct Gauge {
    pub(crate) limit: Limit,
    /// The bytes that count against the limit.
    pub used: u64,
    pub(crate) margin: u64,
    /// The part of `used` that this process's allocators can change: its private and unwritten bytes.
    pub(crate) private: u64,
    /// The live bytes in the overflow file, which are no part of `used`.
    pub overflowed: u64,
}

impl Gauge {
    /// The limit.
    pub fn limit_bytes(&self) -> u64 {
        self.limit.bytes
    }

    /// What may still be admitted. It is negative once the margin is in use.
    pub fn room(&self) -> i128 {
        i128::from(self.limit.bytes) - i128::from(self.used) - i128::from(self.margin)
    }

    /// The gauge as it would be if nothing had overflowed.
    pub fn without_overflow(self) -> Self {
        Self { used: self.used.saturating_add(self.overflowed), overflowed: 0, ..self }
    }

    /// Whether the room is less than one `parts`th of the limit.
    pub fn has_less_room_than_one_in(&self, parts: u64) -> bool {
        self.room() < i128::from(self.limit.bytes / parts)
    }
}

#[derive(Clone, Copy)]
pub(super) struct PhysicalReading {
    /// The limit with the least room.
    pub(super) gauge: Gauge,
    /// The most that can be admitted in an emergency. This figure ignores the user's limit, and
    /// includes three quarters of the container's margin.
    pub(super) room_past_limit: i128,
}

impl PhysicalReading {
    /// `limit` is the physical limit, which may be the container's own.
    pub(super) fn take(limit: Limit) -> Result<Self> {
        // Read the unwritten bytes before the resident ones. A page that is written in between then
        // counts twice. In the other order it would be missed.
        let unwritten = unwritten::at_most();
        let is_default = matches!(limit.source, LimitSource::Cgroup | LimitSource::Ram);
        let resident = match resident() {
            Ok(resident) => Some(resident),
            // Nobody asked for the default limit, so a process without `/proc` runs without it.
            Err(_) if is_default => None,
            Err(error) => return Err(error.context("the physical limit cannot be checked")),
        };
        let Resident { private, shared, in_kernel } = resident.unwrap_or_default();
        let own = private + shared;
        let unseen = unwritten.saturating_add(PINNED.load(SeqCst).saturating_sub(shared));
        let unseen = if resident.is_some() { unseen } else { 0 };

        let set = Gauge {
            limit,
            used: own.saturating_add(unseen),
            margin: 0,
            private: private.saturating_add(unwritten),
            overflowed: file_heap::live_bytes(),
        };
        let container = container::fullest(own, in_kernel).map(|(limit, used)| Gauge {
            limit,
            used: used.saturating_add(unseen),
            margin: limit.bytes / MARGIN_SHARE + LEAST_MARGIN,
            ..set
        });
        Ok(Self {
            gauge: container.filter(|container| container.room() < set.room()).unwrap_or(set),
            room_past_limit: container
                .map_or(i128::MAX, |it| it.room() + i128::from(it.margin / 4 * 3)),
        })
    }
}

static PINNED: AtomicU64 = AtomicU64::new(0);

/// Counts pinned memory against the physical limit until it is dropped.
///
/// With some drivers the kernel shows pinned pages as shared memory, and with others not at all. So
/// a reading counts whichever is larger: the pinned bytes, or the process's shared memory.
#[derive(Debug, Default)]
pub struct PinnedBytes(u64);

impl PinnedBytes {
    pub(crate) fn new(bytes: u64) -> Self {
        PINNED.fetch_add(bytes, SeqCst);
        Self(bytes)
    }
}

impl Drop for PinnedBytes {
    fn drop(&mut self) {
        if self.0 > 0 {
            PINNED.fetch_sub(self.0, SeqCst);
        }
    }
}
