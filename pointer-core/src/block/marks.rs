//! The second word of a header, which counts its handles and carries a few flags, the *marks*.
//!
//! ```text
//!  63 62 61           60    59     58    51 50  43 42      0
//! ┌─────┬───────────────┬─────────┬────────┬──────┬─────────┐
//! │ hot │ light anchors │ sleeper │ warmth │ weak │ handles │
//! └─────┴───────────────┴─────────┴────────┴──────┴─────────┘
//! ```
//!
//! Unlike the state word, this word changes without the latch, so every change is an atomic
//! operation on the whole word. The fields `hot` and `light anchors` change only under the latch.

pub(super) const HANDLES: u64 = ONE_WEAK - 1;
/// The handle count stops rising at this bit. So many handles do not fit in memory, so the count
/// gets here only if nearly all of them were leaked with `mem::forget`.
pub(super) const SATURATED_HANDLES: u64 = ONE_WEAK / 2;

/// The number of [weak references](super::weak).
pub(super) const WEAK: u64 = 0xff * ONE_WEAK;
pub(super) const ONE_WEAK: u64 = 1 << 43;

/// The two counts that keep the header alive.
pub(super) const HANDLES_AND_WEAK: u64 = HANDLES | WEAK;

/// The number of [sampled](super::heat) calls for single elements since the block was last cooled.
pub(super) const WARMTH: u64 = 0xff * ONE_WARMTH;
pub(super) const ONE_WARMTH: u64 = 1 << 51;

/// A thread may be asleep until the latch is free.
pub(super) const SLEEPER: u64 = 1 << 59;

/// A C call may anchor the block [without the latch](super::light_anchors).
pub(super) const LIGHT_ANCHORS: u64 = 1 << 60;
/// One of the counted anchors stands for the light anchors that are left.
pub(super) const STAND_IN_ANCHOR: u64 = 1 << 61;

/// A single element may be read without the latch.
pub(super) const HOT_READS: u64 = 1 << 62;
/// A single element may be written without the latch.
pub(super) const HOT_WRITES: u64 = 1 << 63;
