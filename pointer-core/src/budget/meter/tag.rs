//! What a heap allocation carries, so that it is refunded to the budget that it was charged to.

use crate::base::refusal::Heap;
use crate::budget::ledger::heap_accounts::{self, HeapAccountId};

/// ```text
///  31                    5  4  3     2        1         0
/// ┌───────────────────────┬─────┬─────────┬────────┬─────────┐
/// │ account id, scrambled │  0  │ sampled │ C heap │ in file │
/// └───────────────────────┴─────┴─────────┴────────┴─────────┘
/// ```
///
/// The ids of heap accounts are small numbers, and so are many of the values that a buffer overrun
/// writes. The id is therefore scrambled, which makes it unlikely that a damaged tag names a real
/// heap account.
///
/// No batch has a tag that is sampled or in the overflow file. So the test for a batch also sends
/// those allocations down the slow path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Tag(pub(crate) u32);

pub(crate) const TAG_BYTES: usize = size_of::<Tag>();

const IN_FILE: u32 = 1;
const C_HEAP: u32 = 2;
const SAMPLED: u32 = 4;
const UNUSED: u32 = 8 | 16;
/// With five, the hash needs no shift to become a batch's offset.
const FLAG_BITS: u32 = 5;

/// Each undoes the other, since their product is 1 in 32-bit arithmetic.
const SCRAMBLE: u32 = 0x9e37_79b1;
const UNSCRAMBLE: u32 = 0x0e8b_2f51;
const _: () = assert!(SCRAMBLE.wrapping_mul(UNSCRAMBLE) == 1);

impl Tag {
    /// The tag of an allocation that is not charged.
    pub(crate) const NOBODY: Self = Self(0);
    pub(super) const HASHES: usize = 8;

    pub(super) fn new(account: HeapAccountId, heap: Heap) -> Self {
        Self(account.wrapping_mul(SCRAMBLE) << FLAG_BITS | if heap == Heap::C { C_HEAP } else { 0 })
    }

    /// `None` for an allocation that is not charged, or whose tag was damaged.
    #[inline]
    pub(crate) fn heap_account(self) -> Option<HeapAccountId> {
        let account = (self.0 >> FLAG_BITS).wrapping_mul(UNSCRAMBLE) & u32::MAX >> FLAG_BITS;
        (self.0 & UNUSED == 0 && heap_accounts::exists(account)).then_some(account)
    }

    pub(crate) fn heap(self) -> Heap {
        if self.0 & C_HEAP != 0 { Heap::C } else { Heap::Rust }
    }

    #[inline]
    pub(crate) fn is_sampled(self) -> bool {
        self.0 & SAMPLED != 0
    }

    /// The same account and heap, with these flags.
    #[inline]
    pub(crate) fn with(self, is_sampled: bool, is_in_file: bool) -> Self {
        let flags = if is_sampled { SAMPLED } else { 0 } | if is_in_file { IN_FILE } else { 0 };
        Self(self.0 & !(SAMPLED | IN_FILE) | flags)
    }

    /// A number below `HASHES` that differs among heap accounts that were made one after another.
    #[inline(always)]
    pub(super) fn hash(self) -> usize {
        (self.0 >> FLAG_BITS) as usize % Self::HASHES
    }
}
