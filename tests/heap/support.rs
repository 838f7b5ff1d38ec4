//! What the tests share.

use std::hint::black_box;

use natptr::heap::Heap;
use natptr::prelude::*;

pub use crate::process::alone;

pub const MIB: u64 = 1 << 20;

pub fn tenant() -> Budget {
    Budget::root().child("tenant")
}

#[track_caller]
pub fn limited(parent: &Budget, limit: u64) -> Budget {
    let budget = parent.child("limited");
    budget.set_limit(Some(limit));
    budget
}

/// Runs `work` with `budget` entered. The compiler cannot leave out what it returns.
pub fn inside<R>(budget: &Budget, work: impl FnOnce() -> R) -> R {
    let _entered = budget.enter();
    black_box(work())
}

pub fn bytes(len: u64) -> Vec<u8> {
    black_box(vec![0; len as usize])
}

/// The bytes in the Rust heap and in the C heap.
pub fn heaps(budget: &Budget) -> [u64; 2] {
    let usage = budget.usage(MemoryKind::Host);
    [Heap::Rust, Heap::C].map(|heap| usage.heap_bytes(heap))
}

pub fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_time().build().unwrap()
}
