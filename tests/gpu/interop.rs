use cudarc::driver::{CudaContext, DevicePtr};
use natptr::cuda::*;

use crate::on_gpu;

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn raw_handles_pass_to_and_from_cudarc() {
    on_gpu(|device, budget| {
        let context = CudaContext::new(0).unwrap();
        assert_eq!(context.cu_ctx().addr(), device.raw_context().address());
        let theirs = context.new_stream().unwrap();
        let stream =
            unsafe { Stream::from_ptr(&device, theirs.cu_stream().cast(), theirs.clone()) };

        let slice = theirs.clone_htod(&[1u32, 2, 3, 4]).unwrap();
        let address = slice.device_ptr(&theirs).0;
        let adopted = unsafe { DevicePointer::<u32>::from_raw(&device, address, 4, slice)? };
        assert_eq!(budget.usage(device.memory_kind()).used_bytes(), 16);
        let ours = DevicePointer::<u32>::new_on(4, &stream)?;
        stream.copy(&ours, &adopted)?;

        let shared = unsafe { theirs.upgrade_device_ptr::<u32>(ours.as_raw()?, 4) };
        assert_eq!(theirs.clone_dtoh(&shared).unwrap(), [1, 2, 3, 4]);
        shared.leak();
        Ok(())
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn the_runtime_api_takes_the_safe_layers_streams_and_memory() {
    on_gpu(|device, _| {
        let (stream, memory) = (Stream::new(&device)?, DevicePointer::<u8>::new(4, &device)?);
        stream.track(&memory)?;
        unsafe { cudaMemsetAsync(&memory.get_pointer(1)?, 9, 2, &stream.as_raw())? };
        assert_eq!(memory.to_vec()?, [0, 9, 9, 0]);
        Ok(())
    });
}
