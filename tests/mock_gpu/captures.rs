//! Captures that other code makes through the C calls.

use natptr::cuda::*;
use natptr::{ErrorKind, Result};

use crate::mock::{self, *};

/// Runs `meanwhile` on another thread, and fails if that ruined the capture of `stream`.
fn while_capturing(stream: &CUstream, meanwhile: impl FnOnce() -> Result<()> + Send) -> Result<()> {
    let mut graph = CUgraph::null();
    unsafe { cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL)? };
    std::thread::scope(|threads| threads.spawn(meanwhile).join().unwrap())?;
    unsafe { cuStreamEndCapture(stream, &mut graph).and_then(|()| cuGraphDestroy(&graph)) }
}

#[test]
fn a_captured_streams_free_span_draws_no_other_stream_in() {
    with_mock(|device| {
        let (captured, other, store) =
            (Stream::new(&device)?, Stream::new(&device)?, Store::load(&device)?);
        drop(Bytes::new_on(2 * MIB, &captured)?);
        while_capturing(&captured.as_raw(), || {
            let block = Bytes::new_on(2 * MIB, &other)?;
            store.put(&other, &block, 7)?;
            assert_eq!(block.to_vec()?[0], 7);
            drop((block, device.pinned::<u8>(1)?, Bytes::new(1, &device)?));
            empty_cache();
            Ok(())
        })
    });
}

#[test]
fn memory_that_a_capture_hides_is_kept_until_the_capture_ends() {
    with_mock(|device| {
        let (captured, store) = (Stream::new(&device)?, Store::load(&device)?);
        let raw = captured.as_raw();
        store.occupy(&captured)?;
        let block = Bytes::new_on(1024, &captured)?;
        while_capturing(&raw, || {
            mock_open_gates()?;
            drop(block);
            empty_cache();
            assert_eq!(mock::get("device_bytes"), 2 * MIB as i64);
            Ok(())
        })?;
        empty_cache();
        assert_eq!(mock::get("device_bytes"), 0);
        Ok(())
    });
}

#[test]
fn the_synchronous_calls_work_while_a_blocking_stream_is_captured() {
    with_mock(|device| {
        let (_entered, mut blocking) = (device.enter()?, CUstream::null());
        let earlier = Bytes::from_slice(&[1, 2], &device)?;
        unsafe { cuStreamCreate(&mut blocking, 0)? };
        while_capturing(&blocking, || {
            let later = Bytes::new(2, &device)?;
            assert_eq!(
                (later.copy_from(&earlier)?.to_vec()?, earlier.zero()?.to_vec()?),
                (vec![1, 2], vec![0, 0])
            );
            Ok(())
        })?;
        unsafe { cuStreamDestroy(&blocking) }
    });
}

#[test]
fn safe_calls_refuse_a_stream_that_other_code_captures() {
    with_mock(|device| {
        let (stream, store, memory) =
            (Stream::new(&device)?, Store::load(&device)?, Bytes::new(8, &device)?);
        while_capturing(&stream.as_raw(), || {
            let allocated = Bytes::new_unzeroed_on(8, &stream).map(drop);
            for refused in [
                stream.fill(&memory, 1),
                store.put(&stream, &memory, 1),
                stream.track(&memory),
                allocated,
            ] {
                assert_fails(refused, ErrorKind::InvalidArgument, "use Graph::capture");
            }
            Ok(())
        })?;
        stream.fill(&memory, 1)
    });
}
