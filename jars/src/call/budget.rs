//! A call as a check of the current budget, where the C heap is charged.
//!
//! A failed check must not leak, and must not keep a program from freeing. So a call that returns a
//! pointer is checked before it runs. Any other call fails only if it added to an overdraft, and
//! only once it has run.

use pointer_core::extend::objects::Fallible;
use pointer_core::extend::service::is_metered;
use pointer_core::heap::Heap;
use pointer_core::{Budget, Error, ErrorKind, MemoryKind, Result};

/// `malloc` never refuses this many bytes or fewer. Code that survives the failure of a large
/// buffer often does not survive that of a small record.
const SMALL: u64 = 1 << 20;

/// Watches what one call allocates.
pub(super) struct Watch {
    fallible: Fallible,
    checks_after: bool,
}

impl Watch {
    #[inline(always)]
    pub(super) fn is_needed() -> bool {
        is_metered(Heap::C)
    }

    /// JNI code copies up to `copied_bytes` before it starts to catch exceptions, so a request of
    /// about that size must not be refused either.
    #[inline(never)]
    pub(super) fn begin(returns_pointer: bool, catches: bool, copied_bytes: usize) -> Result<Self> {
        if returns_pointer {
            Budget::current().check()?;
        }
        // Only a charged Rust heap tells Rust's allocations, which must not fail, from C's.
        let refuses_above = match catches && is_metered(Heap::Rust) {
            true => SMALL.max((copied_bytes as u64).saturating_mul(8)),
            false => u64::MAX,
        };
        Ok(Self { fallible: Fallible::above(refuses_above), checks_after: !returns_pointer })
    }

    #[inline(never)]
    pub(super) fn end(self) -> Result<()> {
        let (needed, has_overdrawn) = (self.fallible.room_needed(), self.fallible.has_overdrawn());
        drop(self.fallible);
        match needed {
            // Asking again runs the reclaimers, counts the refusal and gives its figures.
            Some(bytes) => Budget::current().reserve(MemoryKind::Host, bytes).and_then(|_| {
                let message =
                    format!("the budget had no room for {bytes} bytes, and has since made room");
                Err(Error::new(ErrorKind::LimitExceeded, message))
            }),
            None if has_overdrawn && self.checks_after => Budget::current().check(),
            None => Ok(()),
        }
    }
}
