//! What the fault tests and the runtime tests share.

use std::sync::mpsc;

use natptr::prelude::*;
use natptr::{CustomDeallocator, Deallocator, Result, total_bytes, total_count};

pub use crate::process::isolated;

/// The bytes and the count of the whole process.
pub fn totals() -> (u64, u64) {
    (total_bytes(), total_count())
}

/// The used and the pending host bytes.
pub fn used_and_pending(budget: &Budget) -> (u64, u64) {
    let usage = budget.usage(MemoryKind::Host);
    (usage.used_bytes(), usage.pending_bytes())
}

/// A new budget with this limit.
pub fn limited(limit: u64) -> Budget {
    let budget = Budget::root().child("limited");
    budget.set_limit(Some(limit));
    budget
}

/// `len` foreign bytes in the current budget, whose release runs `deallocator`.
pub fn adopted(len: usize, deallocator: impl Deallocator) -> Result<BytePointer> {
    struct WithBytes<D>(D, Vec<u8>);

    impl<D: Deallocator> Deallocator for WithBytes<D> {
        fn deallocate(self: Box<Self>) -> Result<()> {
            Box::new(self.0).deallocate()
        }

        fn may_block(&self) -> bool {
            self.0.may_block()
        }
    }

    let mut owner = WithBytes(deallocator, vec![0; len]);
    let mut pointer = BytePointer::from_ptr(owner.1.as_mut_ptr());
    pointer.set_capacity(len);
    // SAFETY: the bytes live in the deallocator, which does not touch them.
    unsafe { pointer.with_deallocator(owner) }
}

/// Keeps the deallocator thread inside one free of `len` bytes, until the sender is dropped.
pub fn stall_deallocator_thread(len: usize) -> Result<mpsc::Sender<()>> {
    let ((resume, resumed), (start, started)) = (mpsc::channel(), mpsc::channel());
    drop(adopted(
        len,
        CustomDeallocator::blocking(move || {
            start.send(()).unwrap();
            resumed.recv().unwrap_err();
        }),
    )?);
    started.recv().unwrap();
    Ok(resume)
}
