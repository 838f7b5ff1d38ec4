//! A tour of natptr: pointers, scopes and limits, calls into C, budgets for the whole heap, and
//! then GPU memory and five NVIDIA structs on the real driver.
//!
//! What cannot run on this machine is skipped with the reason. With `--require-gpu` a skip fails.

mod access_policy;
mod c_calls;
mod device_memory;
mod gpm;
mod heap;
mod host;
mod kernels;
mod npp;
mod proof;
#[cfg(unix)]
mod semaphores;
mod unified;
#[cfg(unix)]
mod vulkan;

use std::process::ExitCode;

use natptr::cuda::Device;
use natptr::prelude::*;

use crate::proof::{Proof, Stop};

type GpuProof = fn(&Device) -> Proof;

const PROOFS: &[(&str, GpuProof)] = &[
    ("GPU memory", device_memory::prove),
    ("nvmlGpmMetric_t", gpm::prove),
    ("cudaAccessPolicyWindow", access_policy::prove),
    ("NppStreamContext", npp::prove),
    #[cfg(unix)]
    ("cudaExternalSemaphoreSignalNodeParams", semaphores::prove),
    ("CUlibraryHostUniversalFunctionAndDataTable", unified::prove),
];

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if let Some(unknown) = arguments.iter().find(|argument| *argument != "--require-gpu") {
        eprintln!("unknown argument {unknown:?}; usage: tour [--require-gpu]");
        return ExitCode::from(2);
    }
    let requires_gpu = !arguments.is_empty();

    let mut outcomes = vec![
        run("The Pointer runtime", host::prove),
        run("Calling C", c_calls::prove),
        run("The whole heap", heap::prove),
    ];
    let device = Device::new(0).map_err(|missing| Stop::Skipped(format!("no GPU: {missing}")));
    for (name, prove) in PROOFS {
        outcomes.push(run(name, || {
            let _scope = PointerScope::open();
            prove(&device.clone()?)
        }));
    }
    outcomes.push(run("At the end", nothing_is_left));

    let passed = outcomes.iter().filter(|outcome| outcome.is_ok()).count();
    let skipped =
        outcomes.iter().filter(|outcome| matches!(outcome, Err(Stop::Skipped(_)))).count();
    let failed = outcomes.len() - passed - skipped;
    println!("\ntour: {passed} passed, {skipped} skipped, {failed} failed");
    if failed > 0 || (requires_gpu && skipped > 0) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

fn run(name: &str, prove: impl FnOnce() -> Proof) -> Proof {
    println!("\n== {name}");
    prove().inspect_err(|stop| match stop {
        Stop::Skipped(missing) => println!("skipped: {missing}"),
        Stop::Failed(cause) => println!("FAILED: {cause}"),
    })
}

fn nothing_is_left() -> Proof {
    natptr::cuda::empty_cache();
    Budget::root().check_leaks()?;
    let faults = natptr::take_faults();
    proof::check(
        faults.is_empty(),
        format!("nothing is left charged, and no free failed {faults:?}"),
    )
}
