//! What a heap allocation carries, so that it is refunded to the budget that it was charged to.

use crate::base::refusal::Heap;
use crate::budget::ledger::heap_accounts::{self, HeapAccountId};
use crate::os::heap::footprint;

/// ```text
///  31                    3     2        1         0
/// ┌───────────────────────┬─────────┬────────┬──────────┐
/// │ account id, scrambled │ sampled │ C heap │ overhead │
/// └───────────────────────┴─────────┴────────┴──────────┘
/// ```
///
/// The ids of heap accounts are small numbers, and so are many of the values that a buffer overrun
/// writes. The id is therefore scrambled, which makes it unlikely that a damaged tag names a real
/// heap account.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Tag(pub(crate) u32);

const OVERHEAD: u32 = 1;
const C_HEAP: u32 = 2;
const SAMPLED: u32 = 4;
const FLAG_BITS: u32 = 3;

/// Each undoes the other, since their product is 1 in 32-bit arithmetic.
const SCRAMBLE: u32 = 0x9e37_79b1;
const UNSCRAMBLE: u32 = 0x0e8b_2f51;
const _: () = assert!(SCRAMBLE.wrapping_mul(UNSCRAMBLE) == 1);

impl Tag {
    /// The tag of an allocation that is not charged.
    pub(crate) const NOBODY: Self = Self(0);

    pub(super) fn new(account: HeapAccountId, heap: Heap, counts_overhead: bool) -> Self {
        let flags =
            if heap == Heap::C { C_HEAP } else { 0 } | if counts_overhead { OVERHEAD } else { 0 };
        Self(account.wrapping_mul(SCRAMBLE) << FLAG_BITS | flags)
    }

    /// `None` for an allocation that is not charged, or whose tag was damaged.
    pub(crate) fn heap_account(self) -> Option<HeapAccountId> {
        let account = (self.0 >> FLAG_BITS).wrapping_mul(UNSCRAMBLE) & u32::MAX >> FLAG_BITS;
        heap_accounts::exists(account).then_some(account)
    }

    pub(crate) fn heap(self) -> Heap {
        if self.0 & C_HEAP != 0 { Heap::C } else { Heap::Rust }
    }

    #[inline]
    pub(crate) fn is_sampled(self) -> bool {
        self.0 & SAMPLED != 0
    }

    #[inline]
    pub(crate) fn with_sample(self, is_sampled: bool) -> Self {
        Self(self.0 & !SAMPLED | if is_sampled { SAMPLED } else { 0 })
    }

    /// The bytes to charge for an allocation with this tag, of which the program can use `size`
    /// bytes.
    #[inline(always)]
    pub(crate) fn cost(self, size: usize) -> u64 {
        #[cold]
        #[inline(always)]
        fn with_overhead(size: usize) -> u64 {
            footprint(size as u64 + size_of::<Tag>() as u64)
        }
        if self.0 & OVERHEAD == 0 { size as u64 } else { with_overhead(size) }
    }

    /// A number below 8 that differs among heap accounts that were made one after another.
    #[inline(always)]
    pub(super) fn hash(self) -> usize {
        (self.0 >> FLAG_BITS) as usize % 8
    }
}
