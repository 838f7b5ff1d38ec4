//! Replays the traces that are its arguments on three allocators, without kernels.
//!
//! `TORCH_ALLOCATOR` names the library with PyTorch's, which `gpu_bench.sh` builds.

mod allocators;
mod trace;

use std::error::Error;
use std::sync::Barrier;
use std::time::Instant;

use natptr::cuda::{Device, Stream};
use natptr::{Budget, Result};
use natptr_benches::Results;
use natptr_benches::Target::{AtMost, None as Shown, TimesFaster};

use self::allocators::{Allocator, DriverPool, Natptr, PyTorch};
use self::trace::Trace;

const THREADS: usize = 8;
/// The allocators take this many turns each, of one cold replay and some timed ones.
const TURNS: usize = 3;
const TIMED_REPLAYS: usize = 5;
/// Two tenants change over after this many allocations.
const TENANT_TURN: usize = 500;

/// The nanoseconds for an operation in each warm replay, on the slowest of `threads`.
fn time<A: Allocator>(
    device: &Device,
    trace: &Trace,
    threads: usize,
    has_tenants: bool,
) -> Vec<f64> {
    // PyTorch serves one thread at a time, so more replays would take minutes.
    let (start_line, replays) =
        (Barrier::new(threads), if threads > 1 { 1 } else { TIMED_REPLAYS });
    let run = || -> Result<Vec<f64>> {
        let (_context, stream) = (device.enter()?, Stream::new(device)?);
        let (allocator, mut allocations) = (A::on(&stream), Vec::new());
        let tenants = ["first", "second"].map(|name| Budget::root().child(name));
        let mut replay = || {
            let mut entered = Some(tenants[0].enter());
            start_line.wait();
            let start = Instant::now();
            trace.replay(&allocator, &mut allocations, |count| {
                if has_tenants && count % TENANT_TURN == 0 {
                    entered = None;
                    entered = Some(tenants[count / TENANT_TURN % 2].enter());
                }
            })?;
            // The fills that hide one tenant's bytes from the other count too.
            stream.synchronize().map(|()| start.elapsed().as_secs_f64() * 1e9 / trace.len() as f64)
        };
        replay()?;
        (0..replays).map(|_| replay()).collect()
    };
    let each_thread: Vec<Vec<f64>> = std::thread::scope(|scope| {
        let handles: Vec<_> = (0..threads).map(|_| scope.spawn(run)).collect();
        handles.into_iter().map(|handle| handle.join().unwrap().unwrap()).collect()
    });
    A::empty(device);
    (0..replays).map(|at| each_thread.iter().map(|times| times[at]).fold(0.0, f64::max)).collect()
}

/// The most that `cuMemGetInfo` falls in two replays, as a multiple of the live bytes.
fn peak<A: Allocator>(device: &Device, trace: &Trace) -> Result<f64> {
    let (stream, free) = (Stream::new(device)?, || device.free_and_total_bytes().unwrap().0);
    let (allocator, at_start) = (A::on(&stream), free());
    let mut least = at_start;
    let replayed = (0..2)
        .try_for_each(|_| trace.replay(&allocator, &mut Vec::new(), |_| least = least.min(free())));
    A::empty(device);
    replayed.map(|()| (at_start - least) as f64 / trace.live_peak as f64)
}

fn print_times(device: &Device, traces: &[Trace], has_torch: bool, results: &mut Results) {
    let cases = [
        ("", 1, false, TimesFaster(3.0)),
        (", 8 threads", THREADS, false, TimesFaster(10.0)),
        (", two tenants", 1, true, AtMost(1.0)),
    ];
    results.print_header();
    for (suffix, threads, has_tenants, target) in cases {
        for trace in traces {
            let work = format!("{}{suffix}", trace.name);
            for _ in 0..TURNS {
                let mut record =
                    |name: &str, nanos| results.record(&format!("{work}/{name}"), nanos);
                record(Natptr::NAME, time::<Natptr>(device, trace, threads, has_tenants));
                record(DriverPool::NAME, time::<DriverPool>(device, trace, threads, false));
                if has_torch {
                    record(PyTorch::NAME, time::<PyTorch>(device, trace, threads, false));
                }
            }
            results.compare(&work, &work, &[(PyTorch::NAME, target), (DriverPool::NAME, Shown)]);
        }
    }
}

fn print_peaks(
    device: &Device,
    traces: &[Trace],
    has_torch: bool,
    results: &mut Results,
) -> Result<()> {
    println!(
        "\n| Trace | Live peak (MiB) | natptr | PyTorch | cuMemAllocAsync | ≤ 1.35x, and ≤ 1.02x PyTorch's | Under a limit of 1.5x | |"
    );
    println!("|---|--:|--:|--:|--:|---|--:|---|");
    let shown = |peak: Option<f64>| peak.map_or_else(String::new, |peak| format!("{peak:.3}x"));
    for trace in traces {
        let (own, pool) = (peak::<Natptr>(device, trace)?, peak::<DriverPool>(device, trace)?);
        let torch = has_torch.then(|| peak::<PyTorch>(device, trace)).transpose()?;
        Budget::root().set_limit_for(device.memory_kind(), Some(trace.live_peak * 3 / 2));
        let limited = peak::<Natptr>(device, trace).inspect_err(|error| eprintln!("{error}")).ok();
        Budget::root().set_limit_for(device.memory_kind(), None);
        println!(
            "| {} | {} | {own:.3}x | {} | {pool:.3}x | {} | {} | {} |",
            trace.name,
            trace.live_peak >> 20,
            shown(torch),
            results.verdict(torch.map(|torch| own <= 1.35 && own <= 1.02 * torch)),
            shown(limited),
            results.verdict(Some(limited.is_some_and(|peak| peak <= 1.5))),
        );
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let traces: Vec<Trace> = std::env::args_os()
        .skip(1)
        .map(|path| Trace::read(path.as_ref()))
        .collect::<Result<_, _>>()?;
    let (device, mut results) = (Device::new(0)?, Results::default());
    let _context = device.enter()?;
    // SAFETY: `gpu_bench.sh` sets the variable to what it built.
    let torch = std::env::var_os("TORCH_ALLOCATOR").map(|path| unsafe { PyTorch::load(&path) });
    let has_torch = torch.transpose()?.is_some();
    print_times(&device, &traces, has_torch, &mut results);
    print_peaks(&device, &traces, has_torch, &mut results)?;
    results.print_summary();
    Ok(())
}
