//! The second word of a block, which counts its handles and carries a few marks.
//!
//! ```text
//!  63   62  61  60  59    58    51 50  43 42       0
//! ┌───────┬───────┬───────┬────────┬──────┬──────────┐
//! │ hot   │ anchors  │sleeper│ warmth │ weak │ handles  │
//! └───────┴───────┴───────┴────────┴──────┴──────────┘
//! ```
//!
//! Every change is an atomic one of the whole word. Only the holder of the latch changes the marks
//! `hot` and `anchors`.

pub(super) const HANDLES: u64 = ONE_WEAK - 1;
/// No memory could hold this many handles, so nearly all of them were forgotten.
pub(super) const COUNTLESS_HANDLES: u64 = ONE_WEAK / 2;

/// The number of [weak references](super::weak).
pub(super) const WEAK: u64 = 0xff * ONE_WEAK;
pub(super) const ONE_WEAK: u64 = 1 << 43;

/// All that keeps the header alive.
pub(super) const KEEPERS: u64 = HANDLES | WEAK;

/// How many sampled calls for one element there were, since the last access of another kind.
pub(super) const WARMTH: u64 = 0xff * ONE_WARMTH;
pub(super) const ONE_WARMTH: u64 = 1 << 51;

/// A thread may be asleep until the latch is free.
pub(super) const SLEEPER: u64 = 1 << 59;

/// A C call may anchor the block [without the latch](super::light_anchors).
pub(super) const LIGHT_ANCHORS: u64 = 1 << 60;
/// One of the counted anchors stands for the light anchors that are left.
pub(super) const STAND_IN_ANCHOR: u64 = 1 << 61;

/// One element may be read, or written, without the latch.
pub(super) const HOT_READS: u64 = 1 << 62;
pub(super) const HOT_WRITES: u64 = 1 << 63;
