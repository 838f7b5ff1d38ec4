//! What ends a context, each in a process of its own.

use natptr::ErrorKind;
use natptr::cuda::*;

use crate::process::{isolated, pass_and_exit};
use crate::{Bytes, MIB, compiled};

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn an_allocation_after_a_fault_gives_that_fault() {
    isolated(|| {
        let device = Device::new(0)?;
        let (stream, source) =
            (Stream::new(&device)?, r#"extern "C" __global__ void wild(int* at) { *at = 1; }"#);
        drop(Bytes::new_on(8, &stream)?);
        let wild = compiled(&device, source, "wild")?;
        unsafe { wild.launch(&stream, LaunchConfig::linear(1, 1), &[Arg::value(&8usize)])? };
        let fault = stream.synchronize().unwrap_err().status_code();
        assert_eq!(Bytes::new_unzeroed_on(8, &stream).unwrap_err().status_code(), fault);
        Ok(())
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn after_a_reset_old_handles_fail_and_a_new_device_works() {
    isolated(|| {
        let device = Device::new(0)?;
        let stream = Stream::new(&device)?;
        let held = (Bytes::new_on(64 * MIB, &stream)?, Bytes::new(8, &device)?);
        drop(device.pinned::<u8>(8)?);
        stream.synchronize()?;
        // The runtime resets only a context that it has used.
        unsafe { cudaFree(natptr::ffi::NULL).and_then(|()| cudaDeviceReset())? };
        assert_eq!(device.pinned::<u8>(8).unwrap_err().kind(), ErrorKind::Released);
        assert_eq!(held.0.to_vec().unwrap_err().kind(), ErrorKind::Released);

        let fresh = Device::new(0)?;
        drop((held, stream));
        let host = fresh.pinned::<u8>(8)?;
        Bytes::new_on(8, &Stream::new(&fresh)?)?.fill(2)?.copy_to(&host)?;
        assert_eq!(host.get(7)?, 2);
        empty_cache();
        assert_eq!(format!("{:?}", natptr::take_faults()), "[]");
        Ok(())
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn the_process_ends_cleanly_in_the_middle_of_its_frees() {
    isolated(|| {
        let device = Device::new(0)?;
        let blocks: Vec<_> =
            (0..500).map(|_| Bytes::new(2 * MIB, &device)).collect::<Result<_, _>>()?;
        drop(blocks);
        pass_and_exit()
    });
}
