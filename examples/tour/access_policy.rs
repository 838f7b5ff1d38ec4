//! `cudaAccessPolicyWindow`: a table stays in the L2 cache while a large array streams past it.

use std::time::Duration;

use natptr::cuda::*;
use natptr::{ErrorKind, Result};

use crate::kernels::Kernels;
use crate::proof::{Proof, Stop, check, refused};

type Floats = DevicePointer<[f32; 4]>;

const STREAMED_BYTES: usize = 512 << 20;
const RUNS: usize = 21;

pub fn prove(device: &Device) -> Proof {
    let largest = device.attribute(CU_DEVICE_ATTRIBUTE_MAX_PERSISTING_L2_CACHE_SIZE)? as usize;
    let table_bytes = largest.min(16 << 20);
    if table_bytes == 0 {
        return Err(Stop::Skipped(format!("{} has no persisting L2 cache", device.name()?)));
    }
    let (kernels, stream) = (Kernels::load(device)?, Stream::new(device)?);
    let floats = |bytes| Floats::new(bytes / size_of::<[f32; 4]>(), device);
    let (input, table, output) =
        (floats(STREAMED_BYTES)?, floats(table_bytes)?, floats(STREAMED_BYTES)?);
    let sweep = || median_time(&stream, || kernels.sweep(&stream, [&input, &table, &output]));
    let plain = sweep()?;

    let mut window = cudaAccessPolicyWindow::try_default()?;
    window.set_base_ptr(&table)?.set_num_bytes(table_bytes)?.set_hit_ratio(1.0)?;
    window
        .set_hit_prop(cudaAccessPropertyPersisting)?
        .set_miss_prop(cudaAccessPropertyStreaming)?;
    stream.set_access_policy(&window)?;
    let is_same = natptr::memcmp(&stream.access_policy()?, &window, window.sizeof())?.is_eq();
    check(is_same, "the window comes back from the stream byte for byte")?;

    let set_aside = device.persisting_l2_bytes()?;
    device.set_persisting_l2_bytes(table_bytes)?;
    let persisting = sweep();
    device.set_persisting_l2_bytes(set_aside)?;
    let persisting = persisting?;
    println!(
        "    a sweep takes {plain:.0?} without it, {persisting:.0?} with it: {:.2}x",
        plain.div_duration_f64(persisting)
    );

    let too_long = stream.set_access_policy(window.set_num_bytes(table_bytes + 1)?);
    refused(too_long, ErrorKind::OutOfBounds, "a window past its allocation")?;
    refused(
        stream.set_access_policy(window.set_hit_ratio(f32::NAN)?),
        ErrorKind::InvalidArgument,
        "a NaN ratio",
    )
}

fn median_time(stream: &Stream, work: impl Fn() -> Result<()>) -> Result<Duration> {
    let time = |_| {
        let start = stream.record()?;
        work()?;
        stream.record()?.duration_since(&start)
    };
    let mut times = (0..RUNS).map(time).collect::<Result<Vec<_>>>()?;
    times.sort();
    Ok(times[RUNS / 2])
}
