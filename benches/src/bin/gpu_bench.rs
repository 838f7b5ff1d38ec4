//! The GPU rows, apart from those of `trace_bench`.

use std::error::Error;
use std::ffi::c_void;
use std::hint::black_box;
use std::ptr::null_mut;
use std::time::Duration;

use cudarc::driver::sys;
use natptr::cuda::{Arg, Device, DevicePointer, Image, LaunchConfig, Library, Stream, empty_cache};
use natptr_benches::Target::{AtMost, TimesFaster};
use natptr_benches::{Race, Results, timed};

const MIB: usize = 1 << 20;
const PTX: &str = ".version 7.0\n.target sm_70\n.address_size 64\n\
    .visible .entry nothing(.param .u64 memory, .param .u32 len) { ret; }";

/// The raw driver is called through cudarc's `sys`, which adds one indirect call.
fn ok(status: sys::CUresult) {
    assert_eq!(status, sys::CUresult::CUDA_SUCCESS);
}

fn raw(stream: &Stream) -> sys::CUstream {
    stream.as_raw().as_ptr().unwrap().cast()
}

/// Leaves the stream idle for the next case, outside the time.
fn drained(stream: &Stream, time: Duration) -> Duration {
    stream.synchronize().unwrap();
    time
}

fn pinned_allocation(device: &Device, results: &mut Results) {
    let ours = || _ = black_box(&device.pinned_unzeroed::<u8>(MIB).unwrap());
    let theirs = || {
        let mut allocation = null_mut();
        // SAFETY: the allocation is freed once.
        unsafe {
            ok(sys::cuMemAllocHost_v2(&mut allocation, MIB));
            ok(sys::cuMemFreeHost(allocation));
        }
    };
    let mut race = Race::default();
    race.add("pinned/natptr", |count| {
        ours();
        timed(count, ours)
    });
    race.add("pinned/cuMemAllocHost", |count| {
        empty_cache();
        timed(count, theirs)
    });
    race.run(results);
}

fn launches_and_copies(stream: &Stream, results: &mut Results) -> natptr::Result<()> {
    let (device, bytes, raw) = (stream.device(), 256 * MIB, raw(stream));
    let kernel = Library::load(&device, &Image::from_ptx(PTX)?)?.kernel("nothing")?;
    let (host, memory) = (device.pinned::<u8>(bytes)?, DevicePointer::<u8>::new(bytes, &device)?);
    let (function, source, target) =
        (kernel.as_raw().as_ptr()?.cast(), host.as_ptr()?.cast(), memory.as_raw()?);

    let mut race = Race::default();
    race.add("launch/natptr", |count| {
        // SAFETY: the kernel does nothing.
        let launch = || unsafe {
            kernel.launch(
                stream,
                LaunchConfig::linear(1, 1),
                &[Arg::write(&memory), Arg::value(&7)],
            )
        };
        drained(stream, timed(count, || launch().unwrap()))
    });
    race.add("launch/cuLaunchKernel", |count| {
        let (mut address, mut len) = (target, 7u32);
        let mut arguments: [*mut c_void; 2] = [(&raw mut address).cast(), (&raw mut len).cast()];
        // SAFETY: as above, and both arguments outlive the calls.
        let launch = || {
            ok(unsafe {
                sys::cuLaunchKernel(
                    function,
                    1,
                    1,
                    1,
                    1,
                    1,
                    1,
                    0,
                    raw,
                    arguments.as_mut_ptr(),
                    null_mut(),
                )
            })
        };
        drained(stream, timed(count, launch))
    });
    race.add("copy/natptr", |count| {
        timed(count, || stream.copy(&memory, &host).and(stream.synchronize()).unwrap())
    });
    race.add("copy/cuMemcpyHtoDAsync", |count| {
        // SAFETY: both allocations have `bytes` bytes, and outlive the copy.
        timed(count, || unsafe {
            ok(sys::cuMemcpyHtoDAsync_v2(target, source, bytes, raw));
            ok(sys::cuStreamSynchronize(raw));
        })
    });
    race.run(results);
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut results = Results::default();
    let device = Device::new(0)?;
    let (stream, _entered) = (Stream::new(&device)?, device.enter()?);
    pinned_allocation(&device, &mut results);
    launches_and_copies(&stream, &mut results)?;
    empty_cache();

    results.print_header();
    results.compare(
        "Pinned allocate and free, 1 MiB",
        "pinned",
        &[("cuMemAllocHost", TimesFaster(1000.0))],
    );
    results.compare("Kernel launch", "launch", &[("cuLaunchKernel", AtMost(1.05))]);
    results.compare("256 MiB pinned copy", "copy", &[("cuMemcpyHtoDAsync", AtMost(1.02))]);
    results.print_summary();
    Ok(())
}
