//! The safe layer on a real GPU. `tests/gpu/bundle.sh` packs these for a host without Rust.
//!
//! Each test has the device to itself, since several measure its memory.

#![cfg(target_os = "linux")]
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

mod captures;
mod dead_contexts;
mod interop;
#[allow(dead_code)]
#[path = "../../examples/tour/kernels.rs"]
mod kernels;
mod memory;
mod monitoring;
#[path = "../support/process.rs"]
mod process;
mod streams;
mod tenants;

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use natptr::cuda::*;
use natptr::{Budget, Result, nvrtc};

type Bytes = DevicePointer<u8>;

const MIB: usize = 1 << 20;

fn compiled(device: &Device, source: &str, name: &str) -> Result<Kernel> {
    Library::load(device, &nvrtc::compile(source, device, &[])?)?.kernel(name)
}

/// A kernel of one thread, which keeps its stream busy and leaves the device to the others.
struct Sleeper(Kernel);

impl Sleeper {
    fn load(device: &Device) -> Result<Self> {
        const SOURCE: &str = r#"extern "C" __global__ void doze(unsigned micros) {
            unsigned long long start, now;
            asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
            do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)); while (now - start < micros * 1000ull);
        }"#;
        compiled(device, SOURCE, "doze").map(Self)
    }

    fn occupy(&self, stream: &Stream, time: Duration) -> Result<()> {
        let micros = time.as_micros() as u32;
        unsafe { self.0.launch(stream, LaunchConfig::linear(1, 1), &[Arg::value(&micros)]) }
    }
}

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
