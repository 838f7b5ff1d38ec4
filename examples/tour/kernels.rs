//! The kernels of `kernels.ptx`, behind safe calls.

#![allow(unsafe_code)]

use std::time::Duration;

use natptr::Result;
use natptr::cuda::*;

const THREADS: u32 = 256;

pub struct Kernels {
    spin: Kernel,
    sweep: Kernel,
    /// As many blocks as the device runs at once.
    full: LaunchConfig,
}

impl Kernels {
    pub fn load(device: &Device) -> Result<Self> {
        let library = Library::load(device, &Image::from_ptx(include_str!("kernels.ptx"))?)?;
        let threads = device.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?
            * device.attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?;
        let full = LaunchConfig::linear(threads as u32 / THREADS, THREADS);
        Ok(Self { spin: library.kernel("spin")?, sweep: library.kernel("sweep")?, full })
    }

    /// Keeps every multiprocessor busy for `time`.
    pub fn spin(&self, stream: &Stream, time: Duration) -> Result<()> {
        let (nanos, out) = (time.as_nanos() as u64, DevicePointer::<f32>::new_on(1, stream)?);
        // SAFETY: the kernel writes at most one float.
        unsafe { self.spin.launch(stream, self.full, &[Arg::value(&nanos), Arg::write(&out)]) }
    }

    /// `output[i] = input[i] + table[i % table.len()]`, on whole allocations.
    pub fn sweep(
        &self,
        stream: &Stream,
        [input, table, output]: [&DevicePointer<[f32; 4]>; 3],
    ) -> Result<()> {
        let (len, table_len) =
            (input.capacity().min(output.capacity()) as u32, table.capacity() as u32);
        let memory = [Arg::read(input), Arg::read(table), Arg::write(output)];
        let arguments = [&memory[..], &[Arg::value(&len), Arg::value(&table_len)]].concat();
        // SAFETY: the lengths are those of the allocations.
        unsafe { self.sweep.launch(stream, self.full, &arguments) }
    }
}
