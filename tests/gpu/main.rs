//! The safe layer on a real GPU. `tests/gpu/bundle.sh` packs these for a host without Rust.
//!
//! Each test has the device to itself, since several measure its memory.

#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

mod interop;
#[allow(dead_code)]
#[path = "../../examples/tour/kernels.rs"]
mod kernels;
mod memory;
mod monitoring;
mod streams;

use std::sync::{Mutex, PoisonError};

use natptr::cuda::{Device, empty_cache};
use natptr::{Budget, Result};

const MIB: usize = 1 << 20;

/// Runs `body` in a new budget, and checks that it left nothing behind.
fn on_gpu(body: impl FnOnce(Device, &Budget) -> Result<()>) {
    static DEVICE: Mutex<()> = Mutex::new(());
    let _alone = DEVICE.lock().unwrap_or_else(PoisonError::into_inner);
    let budget = Budget::root().child("test");
    let _entered = budget.enter();
    body(Device::new(0).unwrap(), &budget).unwrap();
    empty_cache();
    budget.close().unwrap();
    assert_eq!(format!("{:?}", natptr::take_faults()), "[]");
}
