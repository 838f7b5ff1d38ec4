//! Real work with each library that builds on CUDA, checked against the CPU or a known answer.
//! `tests/gpu/bundle.sh` packs these for a host without Rust.

#![cfg(target_os = "linux")]
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

mod cublas;
mod cudnn;
mod cufft;
mod cufile;
mod cupti;
mod curand;
mod cusolver;
mod cusparse;
mod nccl;
mod nvjitlink;
mod nvjpeg;
mod nvtx;
#[path = "../support/process.rs"]
mod process;

use std::sync::{Mutex, PoisonError};

use natptr::cuda::*;
use natptr::{Budget, Element, PointerScope, Result};

/// A handle that `$create` makes with `$handle` as the place for it, and that the scope destroys.
macro_rules! owned {
    ($type:ty, |$handle:ident| $create:expr) => {{
        let mut created = <$type>::null();
        let $handle = &mut created;
        $create?;
        created.into_owner()?
    }};
}

use owned;

/// Runs `body` in a new budget and scope, and checks that these release all that it made.
fn on_gpu(body: impl FnOnce(&Stream, &Budget) -> Result<()>) {
    static DEVICE: Mutex<()> = Mutex::new(());
    let _alone = DEVICE.lock().unwrap_or_else(PoisonError::into_inner);
    let (device, budget) = (Device::new(0).unwrap(), Budget::root().child("test"));
    let (_current, _entered) = (device.enter().unwrap(), budget.enter());
    let (stream, scope) = (Stream::new(&device).unwrap(), PointerScope::open());
    body(&stream, &budget).unwrap();
    drop(scope);
    empty_cache();
    budget.close().unwrap();
    assert_eq!(format!("{:?}", natptr::take_faults()), "[]");
}

fn upload<T: Element>(values: &[T], stream: &Stream) -> Result<DevicePointer<T>> {
    DevicePointer::from_slice(values, &stream.device())
}

fn download<T: Element>(memory: &DevicePointer<T>, stream: &Stream) -> Result<Vec<T>> {
    stream.synchronize()?;
    memory.to_vec()
}

/// Integers from -4 to 4, whose small sums of products are exact even in 16 bits.
fn small_integers(seed: usize, len: usize) -> Vec<f32> {
    (0..len).map(|at| ((at * at + 7 * at + 31 * seed) % 1009 % 9) as f32 - 4.0).collect()
}

#[track_caller]
fn assert_close<T: Copy + Into<f64>>(actual: &[T], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len());
    for (at, (&actual, expected)) in actual.iter().zip(expected).enumerate() {
        let actual: f64 = actual.into();
        assert!((actual - expected).abs() <= tolerance, "{actual} for {expected} at {at}");
    }
}
