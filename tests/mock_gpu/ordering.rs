//! Work waits for what it conflicts with, and for nothing else.

use std::panic::{AssertUnwindSafe, catch_unwind};

use natptr::cuda::*;
use natptr::prelude::*;
use natptr::{ErrorKind, Result};

use crate::mock::{self, *};

/// A copy as code outside natptr would make it.
fn foreign_copy(
    stream: &Stream,
    target: &impl PointerType,
    source: &impl PointerType,
) -> Result<()> {
    let (to, from) = (target.as_pointer().address() as u64, source.as_pointer().address() as u64);
    stream.enqueue(&[Use::write(target), Use::read(source), Use::read(&Bytes::null())], || unsafe {
        cuMemcpyAsync(to, from, 1, &stream.as_raw())
    })
}

#[test]
fn readers_wait_for_the_writer_and_not_for_each_other() {
    with_mock(|device| {
        let [writer, slow, fast] =
            [Stream::new(&device)?, Stream::new(&device)?, Stream::new(&device)?];
        let (store, weights) = (Store::load(&device)?, Bytes::from_slice(&[1], &device)?);
        let (late, early) = (Bytes::new(1, &device)?, Bytes::new(1, &device)?);
        store.occupy(&slow)?;
        slow.copy(&late, &weights)?;
        foreign_copy(&fast, &early, &weights)?;
        assert_eq!(early.to_vec()?, [1]);

        writer.fill(&weights, 2)?;
        foreign_copy(&fast, &early, &weights)?;
        assert!(!writer.is_idle()? && !fast.is_idle()?);
        mock_open_gates()?;
        assert_eq!((late.to_vec()?, early.to_vec()?), (vec![1], vec![2]));
        Ok(())
    });
}

#[test]
fn foreign_work_keeps_its_device_and_pinned_memory() {
    with_mock(|device| {
        let (home, other, store) =
            (Stream::new(&device)?, Stream::new(&device)?, Store::load(&device)?);
        let (source, result) = (Bytes::new_on(1, &home)?, device.pinned::<u8>(1)?);
        home.fill(&source, 7)?;
        store.occupy(&other)?;
        foreign_copy(&other, &result, &source)?;
        drop(source);
        Bytes::new_on(1, &home)?.fill(9)?;
        assert_fails(result.get(0), ErrorKind::Borrowed, "unfinished copy");
        mock_open_gates()?;
        other.synchronize()?;
        assert_eq!(result.get(0)?, 7);
        Ok(())
    });
}

#[test]
fn work_that_was_queued_before_an_error_or_a_panic_is_kept_in_order() {
    with_mock(|device| {
        let (stream, store, memory) =
            (Stream::new(&device)?, Store::load(&device)?, Bytes::new(1, &device)?);
        let (first, second) = (device.pinned::<u8>(1)?, device.pinned::<u8>(1)?);
        store.occupy(&stream)?;
        let nested = stream.enqueue(&[Use::write(&first), Use::write(&memory)], || {
            Bytes::new_on(1, &stream)?;
            assert_fails(memory.to_vec(), ErrorKind::InvalidArgument, "inside Stream::enqueue");
            stream.fill(&memory, 1)
        });
        assert_fails(nested, ErrorKind::InvalidArgument, "inside Stream::enqueue");
        let panics =
            || stream.enqueue(&[Use::write(&second)], || -> Result<()> { panic!("in the work") });
        assert!(catch_unwind(AssertUnwindSafe(panics)).is_err());
        assert!(first.get(0).is_err() && second.get(0).is_err());
        mock_open_gates()?;
        stream.fill(&memory, 1)?;
        stream.synchronize().and(first.get(0)).and(second.get(0)).map(drop)
    });
}

#[test]
fn c_work_on_the_allocating_stream_needs_no_announcement() {
    with_mock(|device| {
        let (stream, other, store) =
            (Stream::new(&device)?, Stream::new(&device)?, Store::load(&device)?);
        let memory = Bytes::new_on(2 * MIB, &stream)?;
        stream.synchronize()?;
        store.occupy(&stream)?;
        let _entered = device.enter()?;
        unsafe { cuMemsetD8Async(memory.as_raw()?, 7, 1, &stream.as_raw())? };
        drop(memory);
        let next = Bytes::new_on(2 * MIB, &other)?;
        mock_open_gates()?;
        assert_eq!(next.to_vec()?[0], 0);
        Ok(())
    });
}

#[test]
fn hundreds_of_pinned_copies_queue_up_behind_a_kernel() {
    with_mock(|device| {
        let (stream, store, target) =
            (Stream::new(&device)?, Store::load(&device)?, Bytes::new(1, &device)?);
        store.occupy(&stream)?;
        (0..600).try_for_each(|_| stream.copy(&target, &device.pinned::<u8>(1)?))?;
        assert_eq!(used_and_cached(MemoryKind::Pinned).0, 600);
        mock_open_gates()
    });
}

#[test]
fn a_launch_gets_as_much_shared_memory_as_the_device_has() {
    with_mock(|device| {
        let (store, memory) = (Store::load(&device)?, Bytes::new(1, &device)?);
        let launch = |bytes| unsafe {
            let config = LaunchConfig::linear(1, 1).with_shared_bytes(bytes);
            store.0.launch(device.default_stream(), config, &[Arg::write(&memory), Arg::value(&1)])
        };
        [48 << 10, 49 << 10, 1, 95_976].into_iter().try_for_each(launch)?;
        assert_fails(launch(95_977), ErrorKind::InvalidArgument, "can give it 95976");
        Ok(())
    });
}

#[test]
fn an_allocation_after_a_kernels_fault_gives_that_fault() {
    with_mock(|device| {
        let stream = Stream::new(&device)?;
        drop(Bytes::new_on(8, &stream)?);
        mock::set("fault", CUDA_ERROR_ILLEGAL_ADDRESS.0.into());
        assert!(stream.synchronize().is_err());
        assert_fails(Bytes::new_unzeroed_on(8, &stream), ErrorKind::Status, "ILLEGAL_ADDRESS");
        empty_cache();
        assert_eq!(used_and_cached(device.memory_kind()), (0, 0));
        Ok(())
    });
}
