//! Graphs of safe calls.

use std::panic::{AssertUnwindSafe, catch_unwind};

use natptr::cuda::*;
use natptr::prelude::*;
use natptr::{ErrorKind, Result, deallocate_references};

use crate::mock::{self, *};

#[test]
fn a_graph_keeps_its_memory_and_its_kernel() {
    with_mock(|device| {
        let (stream, kind) = (Stream::new(&device)?, device.memory_kind());
        let (scratch, host) = (Bytes::new_on(512, &stream)?, device.pinned::<u8>(512)?);
        let (graph, ()) = Graph::capture(&device, |captured| {
            captured.fill(&scratch, 1)?;
            Store::load(&device)?.put(captured, &scratch, 2)?;
            captured.copy(&host, &scratch)
        })?;
        assert_eq!(host.get(0)?, 0, "nothing has run");
        let mut runnable = graph.instantiate()?;
        scratch.close();
        drop(graph);
        deallocate_references();
        let others = in_budget(&Budget::root().child("other"), || Bytes::new_on(512, &stream))?;

        mock_pause(1)?;
        runnable.launch(&stream)?;
        assert_fails(host.get(0), ErrorKind::Borrowed, "unfinished copy");
        assert_eq!(used_and_cached(kind).0, 1024);
        drop(runnable);
        assert_eq!(used_and_cached(kind).0, 512);
        mock_pause(0)?;
        stream.synchronize()?;
        assert_eq!((host.get(0)?, host.get(1)?, others.to_vec()?), (2, 1, vec![0; 512]));
        Ok(())
    });
}

#[test]
fn allocations_in_a_graph_share_its_memory_and_are_zeroed_at_each_launch() {
    with_mock(|device| {
        let (tenant, kind) = (Budget::root().child("tenant"), device.memory_kind());
        let (stream, store, input) =
            (Stream::new(&device)?, Store::load(&device)?, Bytes::new(MIB, &device)?);
        let _entered = tenant.enter();
        let (graph, (output, zeros)) = Graph::capture(&device, |captured| {
            let mut last = input.clone();
            for _ in 0..50 {
                let next = Bytes::new_unzeroed_on(MIB, captured)?;
                captured.copy(&next, &last)?;
                last = next;
            }
            Ok((last, Bytes::new_on(8, captured)?))
        })?;
        assert_eq!(tenant.usage(kind).used_bytes(), 2 * MIB as u64);
        let mut runnable = graph.instantiate()?;
        for value in [1, 2] {
            zeros.fill(9)?;
            store.occupy(&stream)?;
            stream.fill(&input, value)?;
            let elsewhere = Stream::new(&device)?;
            runnable.launch(&elsewhere)?;
            assert!(!elsewhere.is_idle()?, "the launch waits for its input");
            mock_open_gates()?;
            assert_eq!((output.to_vec()?, zeros.to_vec()?), (vec![value; MIB], vec![0; 8]));
        }
        drop((graph, runnable));
        assert_eq!(output.get_pointer(MIB - 1)?.to_vec()?, [2], "a result outlives its graph");
        drop((output, zeros));
        assert_eq!(tenant.usage(kind).used_bytes(), 0);
        Ok(())
    });
}

#[test]
fn budgets_share_no_bytes_within_a_graph() {
    with_mock(|device| {
        let other = Budget::root().child("other");
        other.set_limit_for(device.memory_kind(), Some(512));
        let (graph, theirs) = Graph::capture(&device, |captured| {
            let scope = PointerScope::open();
            captured.fill(&Bytes::new_on(8192, captured)?, 7)?;
            drop(scope);
            let _entered = other.enter();
            assert_fails(Bytes::new_on(513, captured), ErrorKind::LimitExceeded, "process/other");
            Bytes::new_unzeroed_on(512, captured)
        })?;
        graph.instantiate()?.launch(device.default_stream())?;
        assert_eq!(theirs.to_vec()?, [0; 512]);
        Ok(())
    });
}

#[test]
fn what_a_graph_cannot_do_is_refused_and_the_capture_goes_on() {
    with_mock(|device| {
        let (memory, pageable) = (Bytes::new(8, &device)?, BytePointer::new(8)?);
        let (event, mut inner) =
            (device.default_stream().record()?, Graph::new(&device)?.instantiate()?);
        let (graph, escaped) = Graph::capture(&device, |stream| {
            for refused in [
                stream.synchronize(),
                stream.is_idle().map(drop),
                stream.record().map(drop),
                stream.wait(&event),
                inner.launch(stream),
            ] {
                assert_fails(refused, ErrorKind::InvalidArgument, "Graph::capture cannot");
            }
            assert_fails(stream.copy(&memory, &pageable), ErrorKind::InvalidArgument, "not pinned");
            assert_fails(
                device.synchronize(),
                ErrorKind::InvalidArgument,
                "while a graph is captured",
            );
            drop(Store::load(&device)?);
            empty_cache();
            stream.fill(&memory, 4).map(|()| stream.clone())
        })?;
        graph.instantiate()?.launch(&escaped)?;
        assert_eq!(memory.to_vec()?, [4; 8]);
        Ok(())
    });
}

#[test]
fn a_capture_that_fails_or_panics_leaves_nothing() {
    with_mock(|device| {
        let failed =
            Graph::capture(&device, |stream| Bytes::new_on(8, stream)?.get_pointer(9)?.to_vec());
        assert!(failed.is_err());
        let panics =
            |stream: &Stream| -> Result<()> { panic!("with {:?}", Bytes::new_on(8, stream)) };
        assert!(catch_unwind(AssertUnwindSafe(|| Graph::capture(&device, panics))).is_err());
        assert_eq!(mock::used_and_cached(device.memory_kind()).0, 0);
        device.synchronize()
    });
}
