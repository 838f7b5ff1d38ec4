//! What the tests share.

#![allow(dead_code, reason = "some of it is for tests that need a feature")]

use std::hint::black_box;
use std::time::{Duration, Instant};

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

/// What the Rust heap charges for `len` bytes: glibc's header and rounding, and a small one's tag.
pub fn cost(len: u64) -> u64 {
    match len {
        ..512 => (len + 12).next_multiple_of(16).max(32),
        512..65_536 => (len + 8).next_multiple_of(16),
        _ => len,
    }
}

/// The bytes in the Rust heap and in the C heap.
pub fn heaps(budget: &Budget) -> [u64; 2] {
    let usage = budget.usage(MemoryKind::Host);
    [Heap::Rust, Heap::C].map(|heap| usage.heap_bytes(heap))
}

pub fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_time().build().unwrap()
}

pub fn written(len: u64) -> Vec<u8> {
    black_box(vec![1; len as usize])
}

#[track_caller]
pub fn wait_until(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never came true");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Starts a governor under a physical limit that leaves `room`, and gives its folder too.
#[cfg(feature = "governor")]
pub fn govern(room: u64) -> (natptr::Governor, std::path::PathBuf) {
    natptr::set_max_physical_bytes(Some(natptr::physical_bytes().unwrap() + room));
    let folder = crate::process::scratch_folder("governor");
    (natptr::Governor::start(&folder).unwrap(), folder)
}
