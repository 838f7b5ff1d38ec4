//! What a charge is booked under, and what its block keeps in order to be refunded.

use std::num::NonZeroU64;
use std::panic::Location;
use std::sync::Arc;

/// Names a holder. 0 is none.
pub(crate) type HolderId = u32;

/// Where a charge was made. An account has one holder for each origin.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Origin {
    pub(crate) site: Option<&'static Location<'static>>,
    /// A holder with a sample gets no credit, so that it holds sampled charges only.
    pub(crate) sample: Option<Sample>,
}

/// The stack of a sampled charge.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sample {
    /// Return addresses, innermost first.
    pub addresses: Arc<[usize]>,
    /// How many charges this one stands for, in sixteenths.
    pub weight: u32,
}

/// A number of charges, and the sum of the times at which they were made (their *births*). The two
/// together give the charges' mean age.
///
/// A thread can refund more charges than it made, so a tally can be negative. Its arithmetic
/// therefore wraps around.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tally {
    pub(crate) count: u64,
    pub(crate) births: u64,
}

impl Tally {
    pub(crate) const NONE: Self = Self { count: 0, births: 0 };

    #[inline]
    pub(crate) fn negated(self) -> Self {
        Self { count: self.count.wrapping_neg(), births: self.births.wrapping_neg() }
    }
}

/// A live charge in one word. The receipt is valid until that charge is refunded, after which the
/// holder's id may be given to another holder.
///
/// ```text
///  63       39 38                                 1          0
/// ┌───────────┬────────────────────────────────────┬──────────┐
/// │ holder    │ birth, in milliseconds since boot  │ overhead │
/// └───────────┴────────────────────────────────────┴──────────┘
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Receipt(NonZeroU64);

impl Receipt {
    /// Enough for eight years of uptime.
    const BIRTH_BITS: u32 = 38;
    pub(crate) const BIRTH_MASK: u64 = (1 << Self::BIRTH_BITS) - 1;
    pub(super) const MAX_HOLDERS: usize = 1 << (63 - Self::BIRTH_BITS);

    #[inline]
    pub(crate) fn new(holder: HolderId, tally: Tally) -> Self {
        let word = (u64::from(holder) << Self::BIRTH_BITS | tally.births) << 1;
        Self(NonZeroU64::new(word).unwrap_or(NonZeroU64::MIN))
    }

    #[inline]
    pub(crate) fn holder(self) -> HolderId {
        (self.0.get() >> (Self::BIRTH_BITS + 1)) as HolderId
    }

    #[inline]
    pub(crate) fn tally(self) -> Tally {
        Tally { count: 1, births: self.0.get() >> 1 & Self::BIRTH_MASK }
    }

    /// Notes whether the charge also pays for its block's header and rounding.
    #[inline]
    pub(crate) fn with_overhead(self, is_paid: bool) -> Self {
        Self(self.0 | u64::from(is_paid))
    }

    #[inline]
    pub(crate) fn has_overhead(self) -> bool {
        self.0.get() & 1 != 0
    }
}
