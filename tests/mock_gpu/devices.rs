//! Several devices, resets, and the end of the process.

use natptr::ErrorKind;
use natptr::cuda::*;

use crate::mock::{self, *};

#[test]
fn a_copy_between_devices_is_a_peer_copy() {
    with_mock(|device| {
        let (near, far) = (Stream::new(&device)?, Stream::new(&Device::new(1)?)?);
        let (source, target) = (Bytes::new_on(8, &near)?, Bytes::new_on(8, &far)?);
        near.fill(&source, 3)?;
        far.copy(&target, &source)?;
        assert_eq!((target.to_vec()?, mock::get("peer_copies")), (vec![3; 8], 1));
        source.copy_from(&target)?;
        assert_eq!(mock::get("peer_copies"), 2);
        Ok(())
    });
}

#[test]
fn a_kernel_reaches_another_device_only_with_peer_access() {
    with_mock(|device| {
        let peer = Device::new(1)?;
        let (stream, far, store) =
            (Stream::new(&device)?, Stream::new(&peer)?, Store::load(&device)?);
        let blocks = [Bytes::new_on(1, &far)?, Bytes::new(1, &peer)?];
        for block in &blocks {
            assert_fails(
                store.put(&stream, block, 1),
                ErrorKind::InvalidArgument,
                "enable_peer_access",
            );
            assert_fails(
                stream.enqueue(&[Use::read(block)], || Ok(())),
                ErrorKind::InvalidArgument,
                "use 0",
            );
        }
        device.enable_peer_access(&peer)?;
        device.enable_peer_access(&peer)?;
        assert_eq!(mock::get("peer_grants"), 1);
        let later = Bytes::new_on(4 * MIB, &far)?;
        assert_eq!(mock::get("peer_grants"), 2, "new pages are shared too");
        blocks.iter().chain([&later]).try_for_each(|block| store.put(&stream, block, 1))
    });
}

#[test]
fn after_a_reset_old_handles_fail_and_a_new_device_works() {
    with_mock(|device| {
        let stream = Stream::new(&device)?;
        let held = (Bytes::new_on(8, &stream)?, Bytes::new(8, &device)?, stream.record()?);
        drop(device.pinned::<u8>(8)?);
        unsafe { cuDevicePrimaryCtxReset(device.as_raw())? };

        assert_fails(device.pinned::<u8>(8), ErrorKind::Released, "its context was reset");
        assert_fails(
            Bytes::new_unzeroed_on(8, &stream),
            ErrorKind::Released,
            "Device::new(0) again",
        );
        assert_fails(held.0.to_vec(), ErrorKind::Released, "reset");
        let fresh = Device::new(0)?;
        let (host, stream) = (fresh.pinned::<u8>(8)?, Stream::new(&fresh)?);
        assert_fails(stream.copy(&host, &held.1), ErrorKind::Released, "reset");
        stream.copy(&host, Bytes::new_on(8, &stream)?.fill(2)?)?;
        stream.synchronize()?;
        assert_eq!(host.get(7)?, 2);
        Ok(())
    });
}

/// The mock aborts at any call after its teardown.
#[test]
fn nothing_calls_the_driver_once_the_process_ends() {
    with_mock(|device| {
        let (stream, host) = (Stream::new(&device)?, device.pinned::<u8>(8)?);
        let memory: Vec<_> =
            (0..2000).map(|_| Bytes::new(8, &device)).collect::<natptr::Result<_>>()?;
        let store = Store::load(&device)?;
        stream.copy(&host, &Bytes::new_on(8, &stream)?)?;
        drop((memory, store, host, stream));
        crate::process::pass_and_exit()
    });
}

#[test]
fn a_device_that_is_newer_than_nvrtc_gets_ptx() {
    with_mock(|device| {
        Library::load(&device, &natptr::nvrtc::compile("", &device, &[])?).map(drop)
    });
}
