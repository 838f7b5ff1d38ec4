//! How free memory is cut, joined and given back.

use natptr::cuda::*;
use natptr::prelude::*;
use natptr::{ErrorKind, Result};

use crate::mock::{self, *};

#[test]
fn a_span_is_reused_and_shows_as_cached_meanwhile() {
    with_mock(|device| {
        let (stream, kind) = (Stream::new(&device)?, device.memory_kind());
        let first = Bytes::new_on(1000, &stream)?;
        assert_eq!(
            used_and_cached(kind),
            (1000, 2 * MIB as u64 - 1000),
            "the page's rest is cached"
        );
        let address = first.fill(7)?.address();
        drop(first);
        assert_eq!(used_and_cached(kind), (0, 2 * MIB as u64));

        let unzeroed = Bytes::new_unzeroed_on(990, &stream)?;
        assert_eq!((unzeroed.address(), unzeroed.to_vec()?), (address, vec![7; 990]));
        drop(unzeroed);
        assert_eq!(Bytes::new_on(1000, &stream)?.to_vec()?, [0; 1000]);
        assert_eq!(mock::get("driver_allocations"), 1);
        Ok(())
    });
}

#[test]
fn free_neighbours_join_and_the_range_grows_in_place() {
    with_mock(|device| {
        let stream = Stream::new(&device)?;
        let small: Vec<_> =
            (0..16).map(|_| Bytes::new_on(MIB / 2, &stream)).collect::<Result<_>>()?;
        let start = small[0].address();
        drop(small);
        let large = Bytes::new_on(11 * MIB, &stream)?;
        assert_eq!((large.address(), mock::get("device_bytes")), (start, 12 * MIB as i64));
        assert_eq!(used_and_cached(device.memory_kind()), (11 * MIB as u64, MIB as u64));
        Ok(())
    });
}

/// Replays a trace of PyTorch's, and returns the peak of its live bytes.
fn replay(trace: &str, stream: &Stream) -> Result<i64> {
    let path = format!("{}/benches/gpu/traces/{trace}.txt", env!("CARGO_MANIFEST_DIR"));
    let (mut blocks, mut live, mut peak) = (Vec::new(), 0, 0);
    for line in std::fs::read_to_string(path).unwrap().lines() {
        let numbers: Vec<usize> = line.split(' ').skip(1).map(|it| it.parse().unwrap()).collect();
        if let [_, bytes] = numbers[..] {
            blocks.push(Bytes::new_unzeroed_on(bytes, stream)?);
            live += bytes;
            peak = peak.max(live);
        } else {
            live -= std::mem::take(&mut blocks[numbers[0]]).capacity();
        }
    }
    Ok(peak as i64)
}

#[test]
fn real_traces_take_little_more_than_their_live_bytes_and_fit_a_limit() {
    with_mock(|device| {
        mock::set("is_hollow", 1);
        mock::set("device_capacity", 16 << 30);
        let stream = Stream::new(&device)?;
        for trace in ["gpt2-training", "llama-generation", "resnet-inference"] {
            mock::set("peak_device_bytes", 0);
            let live = replay(trace, &stream)?;
            let taken = mock::get("peak_device_bytes");
            println!("{trace}: {}", taken as f64 / live as f64);
            assert!(taken <= live * 135 / 100, "{trace}: {taken} for {live}");
            empty_cache();

            let limit = live * 12 / 10;
            mock::set("peak_device_bytes", 0);
            Budget::root().set_limit_for(device.memory_kind(), Some(limit as u64));
            replay(trace, &stream)?;
            assert!(mock::get("peak_device_bytes") <= limit, "{trace}");
            Budget::root().set_limit_for(device.memory_kind(), None);
            empty_cache();
        }
        Ok(())
    });
}

#[test]
fn idle_memory_goes_back_and_memory_in_use_stays() {
    with_mock(|device| {
        let (stream, idle) = (Stream::new(&device)?, Stream::new(&device)?);
        drop((
            Bytes::new_on(40 * MIB, &stream)?,
            Bytes::new_on(8 * MIB, &idle)?,
            device.pinned::<u8>(MIB)?,
        ));
        let allocations = mock::get("driver_allocations");
        eventually(|| {
            drop(Bytes::new_on(MIB, &stream).unwrap());
            mock::get("device_bytes") <= 32 * MIB as i64
                && used_and_cached(MemoryKind::Pinned) == (0, 0)
        });
        assert_eq!(mock::get("driver_allocations"), allocations, "the piece in use was kept");
        eventually(|| used_and_cached(device.memory_kind()) == (0, 0));
        assert_eq!(mock::get("device_bytes"), 0);
        Ok(())
    });
}

#[test]
fn allocations_behind_a_kernel_reuse_one_span() {
    with_mock(|device| {
        mock::set("is_hollow", 1);
        let (stream, store) = (Stream::new(&device)?, Store::load(&device)?);
        store.occupy(&stream)?;
        (0..40).try_for_each(|_| Bytes::new_on(300 * MIB, &stream).map(drop))?;
        assert_eq!(mock::get("peak_device_bytes"), 300 * MIB as i64);
        mock_open_gates()
    });
}

#[test]
fn a_producer_runs_only_so_far_ahead_of_its_consumer() {
    with_mock(|device| {
        let (producer, consumer) = (Stream::new(&device)?, Stream::new(&device)?);
        let (store, seen) = (Store::load(&device)?, Bytes::new(200, &device)?);
        store.occupy(&consumer)?;
        for round in 0..200 {
            let mut block = Bytes::new_unzeroed_on(4 * MIB, &producer)?;
            store.put(&producer, &block, round)?;
            consumer.copy(&seen.get_pointer(round)?, block.set_limit(1))?;
        }
        assert!(mock::get("peak_device_bytes") <= 70 * MIB as i64);
        mock_open_gates()?;
        assert_eq!(seen.to_vec()?, (0..200).collect::<Vec<u8>>());
        Ok(())
    });
}

#[test]
fn short_lived_streams_pass_their_memory_on() {
    with_mock(|device| {
        let mut survivor = Bytes::null();
        for _ in 0..100 {
            let stream = Stream::new(&device)?;
            drop(Bytes::new_on(6 * MIB, &stream)?);
            survivor = Bytes::new_on(MIB, &stream)?;
        }
        assert!(
            mock::get("peak_device_bytes") <= 16 * MIB as i64,
            "{}",
            mock::get("peak_device_bytes")
        );
        survivor.fill(1).map(drop)
    });
}

#[test]
fn a_device_that_cannot_map_pages_gets_segments() {
    with_mock(|device| {
        mock::set("cannot_map", 1);
        let stream = Stream::new(&device)?;
        let blocks = [Bytes::new_on(100, &stream)?, Bytes::new_unzeroed_on(MIB, &stream)?];
        assert_eq!(
            (blocks[0].fill(1)?.to_vec()?, blocks[1].to_vec()?),
            (vec![1; 100], vec![0; MIB])
        );
        assert_eq!(mock::get("driver_allocations"), 1);
        Ok(())
    });
}

#[test]
fn emptying_the_cache_gives_back_all_free_memory() {
    with_mock(|device| {
        let (stream, kind) = (Stream::new(&device)?, device.memory_kind());
        for unit in [512, 5 * MIB / 8] {
            let blocks: Vec<_> =
                (1..=12).map(|step| Bytes::new_on(step * unit, &stream)).collect::<Result<_>>()?;
            let pinned: Vec<_> =
                (0..9).map(|_| device.pinned::<u8>(4 * unit)).collect::<Result<_>>()?;
            drop((blocks, pinned));
            assert!(mock::get("device_bytes") >= 78 * unit as i64);
            assert_eq!(used_and_cached(kind), (0, mock::get("device_bytes") as u64));
            assert!(used_and_cached(MemoryKind::Pinned).1 >= 36 * unit as u64);
            empty_cache();
            assert_eq!(
                (mock::get("device_bytes"), used_and_cached(MemoryKind::Pinned)),
                (0, (0, 0))
            );
        }
        Ok(())
    });
}

#[test]
fn out_of_memory_empties_the_cache_and_leaves_the_next_call_working() {
    with_mock(|device| {
        let stream = Stream::new(&device)?;
        mock::set("device_capacity", 10_240);
        drop(Bytes::new_on(8192, &stream)?);
        let exact = Bytes::new_on(10_239, &stream)?;
        assert_fails(Bytes::new(2, &device), ErrorKind::OutOfMemory, "CUDA_ERROR_OUT_OF_MEMORY");
        drop(exact);
        Bytes::new(10_000, &device).map(drop)
    });
}

#[test]
fn a_release_over_the_roots_limit_does_not_wait_for_the_device() {
    with_mock(|device| {
        let (stream, kind) = (Stream::new(&device)?, device.memory_kind());
        mock::mock_pause(1)?;
        let blocks = [Bytes::new_on(1024, &stream)?, Bytes::new_on(1024, &stream)?];
        Budget::root().set_limit_for(kind, Some(1024));
        drop(blocks);
        assert_eq!(used_and_cached(kind), (0, 2 * MIB as u64));
        mock::mock_pause(0)?;
        eventually(|| mock::get("device_bytes") == 0);
        Ok(())
    });
}
