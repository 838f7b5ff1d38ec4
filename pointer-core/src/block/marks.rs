//! The second word of a block, which counts its handles and carries a few marks.
//!
//! ```text
//!      63          62         61      55      48 47         0
//! ┌───────────┬──────────┬─────────┬──┬────────┬────────────┐
//! │ hot writes│ hot reads│ sleeper │  │ warmth │ handles    │
//! └───────────┴──────────┴─────────┴──┴────────┴────────────┘
//! ```
//!
//! Every change is an atomic one of the whole word. Only the holder of the latch changes the heat.

/// 48 bits cannot overflow in practice: that would take weeks of cloning and forgetting.
pub(super) const HANDLES: u64 = ONE_WARMTH - 1;

/// How many sampled calls for one element there were, since the last access of another kind.
pub(super) const WARMTH: u64 = 0xff * ONE_WARMTH;
pub(super) const ONE_WARMTH: u64 = 1 << 48;

/// A thread may be asleep until the latch is free.
pub(super) const SLEEPER: u64 = 1 << 61;

/// One element may be read, or written, without the latch.
pub(super) const HOT_READS: u64 = 1 << 62;
pub(super) const HOT_WRITES: u64 = 1 << 63;
