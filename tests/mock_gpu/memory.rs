use std::ffi::c_void;
use std::sync::Arc;

use natptr::cuda::*;
use natptr::prelude::*;
use natptr::{ErrorKind, deallocate_references, total_bytes};

use crate::mock::{self, MIB, assert_fails, mock_pause, used_and_cached, with_mock};

fn current_context() -> usize {
    let mut context = std::ptr::null_mut::<c_void>();
    unsafe { cuCtxGetCurrent(&mut context).unwrap() };
    context.addr()
}

#[test]
fn device_memory_counts_on_its_own_device_alone() {
    with_mock(|device| {
        let scope = PointerScope::open();
        let memory = DevicePointer::<u8>::new(MIB, &device)?;
        assert_eq!((used_and_cached(MemoryKind::Device(0)).0, total_bytes()), (MIB as u64, 0));
        assert_eq!(used_and_cached(MemoryKind::Device(1)), (0, 0));
        assert!(memory.to_vec()?.iter().all(|&byte| byte == 0));
        assert_eq!(memory.reference_count(), 1);
        drop(scope);
        assert_fails(memory.to_vec(), ErrorKind::Released, "released");
        Ok(())
    });
}

#[test]
fn the_host_cannot_reach_device_memory_through_any_view() {
    with_mock(|device| {
        let memory = DevicePointer::<u8>::new(8, &device)?;
        let (view, table) = (BytePointer::cast_from(&memory), PointerPointer::new(1)?);
        assert_fails(view.get(0), ErrorKind::Inaccessible, "device");
        assert_fails(view.write(), ErrorKind::Inaccessible, "device");
        assert_fails(BytePointer::new(8)?.copy_from(&memory), ErrorKind::Inaccessible, "device");
        assert_fails(table.put(0, &memory)?.get(0)?.fill(0), ErrorKind::Inaccessible, "device");
        let disguised: DevicePointer<u8> = BytePointer::new(8)?.cast();
        assert_fails(disguised.zero(), ErrorKind::InvalidArgument, "not device memory");
        Ok(())
    });
}

#[test]
fn a_scope_tells_device_pointers_from_host_pointers() {
    with_mock(|device| {
        let scope = PointerScope::open_for(&[DevicePointer::<f32>::class()]);
        let (on_device, on_host) = (DevicePointer::<f32>::new(1, &device)?, FloatPointer::new(1)?);
        drop(scope);
        assert!(on_device.is_null() && !on_host.is_null());
        Ok(())
    });
}

#[test]
fn memory_dropped_on_a_fresh_thread_is_freed_in_its_own_context() {
    with_mock(|first| {
        // In place, so that the free runs on the thread whose context is watched.
        natptr::interrupt_deallocator_thread();
        let memory = DevicePointer::<u8>::new(64, &Device::new(1)?)?;
        let dropping = std::thread::spawn(move || {
            let _entered = first.enter().unwrap();
            drop(memory);
            current_context()
        });
        assert_eq!(dropping.join().unwrap(), first.raw_context().address());
        assert_eq!(
            mock::get("context_of_last_free") as usize,
            Device::new(1)?.raw_context().address()
        );
        assert_eq!(current_context(), 0);
        Ok(())
    });
}

#[test]
fn a_free_that_fails_in_drop_is_reported_by_name() {
    with_mock(|device| {
        natptr::set_track_call_sites(true);
        mock::set("free_fails", 1);
        drop(DevicePointer::<u8>::new_in(100, &device, &Budget::root().child("weights"))?);
        deallocate_references();
        mock::set("free_fails", 0);

        let fault = natptr::take_faults().remove(0).to_string();
        for words in [
            "100 bytes of device0",
            "process/weights",
            "memory.rs",
            "cuMemFree",
            "CUDA_ERROR_UNKNOWN",
        ] {
            assert!(fault.contains(words), "{fault}");
        }
        DevicePointer::<u8>::new(100, &device).map(drop)
    });
}

#[test]
fn a_host_buffer_closed_during_a_copy_is_freed_after_it() {
    with_mock(|device| {
        let (stream, target) = (Stream::new(&device)?, DevicePointer::<u8>::new(1000, &device)?);
        let source = BytePointer::from_slice(&[7; 1000])?;
        mock_pause(1)?;
        stream.copy(&target, &source)?;
        assert_eq!(source.get(0)?, 7);
        assert_fails(source.put(0, 1), ErrorKind::Borrowed, "unfinished copy");
        source.close();
        assert_eq!(Budget::root().usage(MemoryKind::Host).pending_bytes(), 1000);

        mock_pause(0)?;
        // No call that synchronises is needed.
        while total_bytes() > 0 {
            std::thread::yield_now();
        }
        assert_eq!(target.to_vec()?, [7; 1000]);
        Ok(())
    });
}

#[test]
fn a_pipeline_over_two_streams_meets_no_conflict() {
    with_mock(|device| {
        let (first, second) = (Stream::new(&device)?, Stream::new(&Device::new(1)?)?);
        let (a, b) = (
            DevicePointer::from_slice(&[5u8; 8], &device)?,
            DevicePointer::new(8, &second.device())?,
        );
        let staging = device.pinned::<u8>(8)?;
        let spare = DevicePointer::new(8, &device)?;
        mock_pause(1)?;
        first.copy(&spare, &staging)?;
        first.copy(&staging, &a)?;
        let waits = mock::get("waits");
        second.copy(&b, &staging)?;
        assert_eq!(mock::get("waits"), waits + 1, "the second stream waits for the download");
        assert_fails(staging.get(0), ErrorKind::Borrowed, "unfinished copy");

        mock_pause(0)?;
        second.synchronize()?;
        assert_eq!((staging.put(0, 1)?.get(1)?, b.to_vec()?), (5, vec![5; 8]));
        Ok(())
    });
}

#[test]
fn foreign_memory_and_streams_hold_their_keepers() {
    with_mock(|device| {
        let (keeper, theirs) = (Arc::new(()), Stream::new(&device)?);
        let mut bytes = [0u8; 4];
        let memory = unsafe {
            DevicePointer::<u8>::from_raw(&device, bytes.as_mut_ptr() as u64, 4, keeper.clone())?
        };
        let stream =
            unsafe { Stream::from_ptr(&device, theirs.as_raw().as_ptr()?.cast(), keeper.clone()) };
        stream.fill(&memory, 9)?;
        drop(stream);
        assert_eq!((Arc::strong_count(&keeper), used_and_cached(device.memory_kind()).0), (3, 4));
        drop(memory);
        deallocate_references();
        assert_eq!((Arc::strong_count(&keeper), bytes), (1, [9; 4]));
        Ok(())
    });
}

#[test]
fn a_query_that_a_capture_forbids_does_not_end_a_hold() {
    with_mock(|device| {
        let (stream, host) = (Stream::new(&device)?, BytePointer::new(8)?);
        let source = DevicePointer::<u8>::new(8, &device)?;
        mock_pause(1)?;
        mock::set("queries_fail", CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED.0.into());
        stream.copy(&host, &source)?;
        assert!(!stream.is_idle()?);
        assert_fails(host.get(0), ErrorKind::Borrowed, "unfinished copy");
        mock::set("queries_fail", 0);
        mock_pause(0)?;
        stream.synchronize().and(host.get(0)).map(drop)
    });
}

#[test]
fn a_retained_npp_context_keeps_its_stream_past_the_scope() {
    with_mock(|device| {
        let scope = PointerScope::open();
        let context = natptr::npp::NppStreamContext::for_stream(&Stream::new(&device)?)?;
        context.retain_reference();
        drop(scope);
        assert_eq!((context.h_stream()?.is_null(), mock::get("live_objects")), (false, 1));
        Ok(())
    });
}

#[test]
fn a_keeper_that_panics_is_a_fault_and_its_bytes_are_refunded() {
    struct Panics(#[allow(dead_code, reason = "held for its drop")] DevicePointer<u8>);

    impl Drop for Panics {
        fn drop(&mut self) {
            panic!("in the keeper");
        }
    }

    with_mock(|device| {
        let memory = DevicePointer::<u8>::new(8, &device)?;
        let (address, budget) = (memory.as_raw()?, Budget::root().child("adopter"));
        let entered = budget.enter();
        drop(unsafe { DevicePointer::<u8>::from_raw(&device, address, 8, Panics(memory))? });
        drop(entered);
        deallocate_references();
        budget.check_leaks()?;
        let faults: Vec<_> = natptr::take_faults().iter().map(natptr::Error::kind).collect();
        assert_eq!(faults, [ErrorKind::Panicked]);
        Ok(())
    });
}

#[test]
fn pinned_memory_counts_against_the_physical_limit_until_it_is_freed() {
    with_mock(|device| {
        natptr::set_max_physical_bytes(Some(natptr::physical_bytes()? + (100 * MIB) as u64));
        let pinned: Vec<_> =
            (0..8).filter_map(|_| device.pinned_unzeroed::<u8>(32 * MIB).ok()).collect();
        assert!((1..=3).contains(&pinned.len()), "{}", pinned.len());
        assert!(BytePointer::new(80 * MIB).unwrap_err().refusal().unwrap().is_physical());
        drop(pinned);
        BytePointer::new(80 * MIB).map(drop)
    });
}
