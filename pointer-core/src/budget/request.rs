//! The values that pass between an allocation and the ledger.

use std::num::NonZeroU64;
use std::panic::Location;

use super::sites;
use crate::base::refusal::MemoryKind;
use crate::os::clock::coarse_millis;

/// A budget.
pub(crate) type NodeId = u32;
/// One kind of memory in one budget.
pub(crate) type AccountId = u32;
/// One call site in one account, or all that is charged to it without a site.
pub(crate) type HolderId = u32;

pub(crate) const ROOT: NodeId = 0;

/// How many charges there are, and the sum of their birth times, which gives their mean age.
/// A thread's share of it can be negative, hence the wrapping arithmetic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tally {
    pub(crate) count: u64,
    pub(crate) births: u64,
}

impl Tally {
    pub(crate) const NONE: Self = Self { count: 0, births: 0 };

    #[inline]
    pub(super) fn add(&mut self, other: Self) {
        self.count = self.count.wrapping_add(other.count);
        // The branch keeps the two from becoming one wide load, which stalls behind a narrow store.
        if other.births != 0 {
            self.births = self.births.wrapping_add(other.births);
        }
    }

    #[inline]
    pub(super) fn subtract(&mut self, other: Self) {
        self.add(Self { count: other.count.wrapping_neg(), births: other.births.wrapping_neg() });
    }
}

/// A charge that is asked for. Whoever makes it keeps `budget` alive meanwhile.
#[derive(Clone, Copy)]
pub(crate) struct Request {
    pub(crate) budget: NodeId,
    pub(crate) kind: MemoryKind,
    pub(crate) site: Option<&'static Location<'static>>,
    pub(crate) bytes: u64,
    pub(crate) tally: Tally,
}

impl Request {
    #[inline]
    pub(crate) fn new(
        budget: NodeId,
        kind: MemoryKind,
        bytes: u64,
        caller: &'static Location<'static>,
    ) -> Self {
        let site = sites::tracks_call_sites().then_some(caller);
        let births = site.map_or(0, |_| coarse_millis() & Receipt::BIRTH_MASK);
        Self { budget, kind, site, bytes, tally: Tally { count: 1, births } }
    }

    #[inline]
    pub(crate) fn without_site(budget: NodeId, kind: MemoryKind, bytes: u64) -> Self {
        Self { budget, kind, site: None, bytes, tally: Tally { count: 1, births: 0 } }
    }
}

/// A charge that was made, in one word: its holder, and its birth in milliseconds since boot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Receipt(NonZeroU64);

impl Receipt {
    /// Enough for eight years of uptime.
    const BIRTH_BITS: u32 = 38;
    const BIRTH_MASK: u64 = (1 << Self::BIRTH_BITS) - 1;
    pub(super) const MAX_HOLDERS: usize = 1 << (63 - Self::BIRTH_BITS);

    #[inline]
    pub(super) fn new(holder: HolderId, tally: Tally) -> Self {
        Self(NonZeroU64::MIN | (u64::from(holder) << Self::BIRTH_BITS | tally.births) << 1)
    }

    #[inline]
    pub(super) fn holder(self) -> HolderId {
        (self.0.get() >> (Self::BIRTH_BITS + 1)) as HolderId
    }

    #[inline]
    pub(super) fn tally(self) -> Tally {
        Tally { count: 1, births: self.0.get() >> 1 & Self::BIRTH_MASK }
    }
}
