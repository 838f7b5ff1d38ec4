//! What the fault tests and the runtime tests share.

use std::process::Command;
use std::sync::mpsc;

use natptr::prelude::*;
use natptr::{CustomDeallocator, Deallocator, Result, total_bytes, total_count};

/// Runs the calling test alone in a new process, where a deadlock ends in a signal.
pub fn isolated(body: impl FnOnce() -> Result<()>) {
    const MARKER: &str = "NATPTR_TEST_IS_ISOLATED";
    if std::env::var_os(MARKER).is_some() {
        // SAFETY: `alarm` has no preconditions.
        unsafe { libc::alarm(300) };
        return body().unwrap();
    }
    let thread = std::thread::current();
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", thread.name().unwrap(), "--nocapture"])
        .envs([(MARKER, "1"), ("RUST_BACKTRACE", "0"), ("MALLOC_ARENA_MAX", "1")])
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && text.contains(" 1 passed"), "{}\n{text}", output.status);
}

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
