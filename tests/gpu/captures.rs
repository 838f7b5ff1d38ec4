//! Graphs of safe calls, and the captures of other code.

use std::time::Duration;

use natptr::cuda::*;
use natptr::{ErrorKind, Result};

use crate::{Bytes, MIB, Sleeper, compiled, on_gpu};

const ADD: &str =
    r#"extern "C" __global__ void add(char* to, const char* from) { *to = *from + 1; }"#;

fn add(kernel: &Kernel, stream: &Stream, to: &Bytes, from: &Bytes) -> Result<()> {
    unsafe { kernel.launch(stream, LaunchConfig::linear(1, 1), &[Arg::write(to), Arg::read(from)]) }
}

/// Runs `meanwhile` on another thread, and fails if that ruined the capture of `stream`.
fn while_capturing(stream: &CUstream, meanwhile: impl FnOnce() -> Result<()> + Send) -> Result<()> {
    let mut graph = CUgraph::null();
    unsafe { cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL)? };
    let outcome = std::thread::scope(|threads| threads.spawn(meanwhile).join());
    unsafe { cuStreamEndCapture(stream, &mut graph).and_then(|()| cuGraphDestroy(&graph))? };
    outcome.unwrap()
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_graph_of_copies_fills_launches_and_allocations_keeps_its_memory() {
    on_gpu(|device, budget| {
        let (stream, host) = (Stream::new(&device)?, device.pinned::<u8>(1)?);
        let scratch = Bytes::new_on(MIB, &stream)?;
        let (graph, output) = Graph::capture(&device, |captured| {
            let (kernel, mut last) =
                (compiled(&device, ADD, "add")?, Bytes::new_on(MIB, captured)?);
            captured.fill(&scratch, 9)?;
            captured.copy(&last, &host)?;
            for _ in 0..20 {
                let next = Bytes::new_unzeroed_on(MIB, captured)?;
                add(&kernel, captured, &next, &last)?;
                last = next;
            }
            let (to, from) = (host.address() as u64, last.as_raw()?);
            let uses = [Use::write(&host), Use::read(&last)];
            captured
                .enqueue(&uses, || unsafe { cuMemcpyAsync(to, from, 1, &captured.as_raw()) })?;
            Ok(last)
        })?;
        let mut runnable = graph.instantiate()?;
        drop((graph, scratch));
        empty_cache();
        assert_eq!(budget.usage(device.memory_kind()).used_bytes(), 3 * MIB as u64);

        let others = Bytes::new_on(MIB, &stream)?;
        (0..3).try_for_each(|_| runnable.launch(&Stream::new(&device)?))?;
        assert_eq!((output.to_vec()?[0], others.to_vec()?), (60, vec![0; MIB]));
        device.synchronize()?;
        assert_eq!(host.get(0)?, 60);
        Ok(())
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn other_streams_and_another_threads_capture_leave_each_other_alone() {
    on_gpu(|device, _| {
        let (captured, other, kernel) =
            (Stream::new(&device)?, Stream::new(&device)?, compiled(&device, ADD, "add")?);
        let (_entered, sleeper) = (device.enter()?, Sleeper::load(&device)?);
        drop(Bytes::new_on(2 * MIB, &captured)?);
        while_capturing(&captured.as_raw(), || {
            let (block, host) = (Bytes::new_on(2 * MIB, &other)?, device.pinned::<u8>(2 * MIB)?);
            assert_eq!(captured.fill(&block, 1).unwrap_err().kind(), ErrorKind::InvalidArgument);
            sleeper.occupy(&other, Duration::from_millis(500))?;
            add(&kernel, &other, &block, &block)?;
            other.copy(&host, &block)?;
            assert_eq!(host.get(0).unwrap_err().kind(), ErrorKind::Borrowed);
            other.synchronize()?;
            assert_eq!(host.get(0)?, 1);
            drop((block, host, Bytes::new(1, &device)?));
            empty_cache();
            Ok(())
        })
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn the_synchronous_calls_work_while_a_blocking_stream_is_captured() {
    on_gpu(|device, _| {
        let (_entered, mut blocking) = (device.enter()?, CUstream::null());
        let earlier = Bytes::from_slice(&[1, 2], &device)?;
        unsafe { cuStreamCreate(&mut blocking, 0)? };
        while_capturing(&blocking, || {
            assert_eq!(Bytes::new(2, &device)?.copy_from(&earlier)?.to_vec()?, [1, 2]);
            empty_cache();
            Ok(())
        })?;
        unsafe { cuStreamDestroy(&blocking) }
    });
}
