use std::ffi::c_void;

use natptr::cuda::*;
use natptr::prelude::*;
use natptr::{ErrorKind, nvml};

use crate::{Bytes, MIB, on_gpu};

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_device_budget_refuses_exactly_at_its_limit() {
    on_gpu(|device, budget| {
        let stream = Stream::new(&device)?;
        budget.set_limit_for(device.memory_kind(), Some(3 * MIB as u64));
        let first = Bytes::new(MIB, &device)?;
        assert_eq!(
            (budget.usage(device.memory_kind()).used_bytes(), budget.used_bytes()),
            (MIB as u64, 0)
        );
        let _second = Bytes::new_on(2 * MIB, &stream)?;
        for refused in [Bytes::new(1, &device), Bytes::new_on(1, &stream)] {
            assert_eq!(refused.unwrap_err().refusal().unwrap().used_bytes(), 3 * MIB as u64);
        }
        // Its free is deferred, and is finished before anything is refused.
        drop(first);
        Bytes::new(MIB, &device).map(drop)
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn after_real_out_of_memory_the_next_allocation_works() {
    on_gpu(|device, budget| {
        let (stream, total) = (Stream::new(&device)?, device.free_and_total_bytes()?.1 as usize);
        assert_eq!(Bytes::new(total + 1, &device).unwrap_err().kind(), ErrorKind::OutOfMemory);
        assert_eq!(Bytes::new_on(total + 1, &stream).unwrap_err().kind(), ErrorKind::OutOfMemory);
        assert_eq!(budget.usage(device.memory_kind()).used_bytes(), 0);
        assert_eq!(Bytes::new(4, &device)?.fill(3)?.to_vec()?, [3; 4]);
        assert_eq!(Bytes::new_on(4, &stream)?.to_vec()?, [0; 4]);
        Ok(())
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn the_report_agrees_with_nvml() {
    on_gpu(|device, _| {
        let (gpu, stream) = (nvml::Device::for_cuda(&device)?, Stream::new(&device)?);
        // Where NVML does not list this process, the whole card's figure stands in.
        let figures = || {
            let report = nvml::report();
            let usage = report.snapshot().usage(device.memory_kind());
            let measured =
                report.device_bytes(0).unwrap_or_else(|| gpu.memory().unwrap().used_bytes);
            ((usage.used_bytes() + usage.cached_bytes()) as i64, measured as i64)
        };
        // The first fill loads the driver's own code.
        drop((Bytes::new(MIB, &device)?, Bytes::new_on(MIB, &stream)?));
        empty_cache();
        let before = figures();
        let assert_growth = |bytes: usize, granularity: usize| {
            let (accounted, measured) = (figures().0 - before.0, figures().1 - before.1);
            println!(
                "accounted {accounted}, NVML {measured}, for this process: {:?}",
                gpu.own_bytes()
            );
            assert!(
                accounted == bytes as i64
                    && (0..=granularity as i64).contains(&(measured - accounted))
            );
        };

        let plain = Bytes::new(301 * MIB + 5, &device)?;
        assert_growth(302 * MIB, 0);
        drop(plain);
        natptr::deallocate_references();
        drop(Bytes::new_on(96 * MIB, &stream)?);
        stream.synchronize()?;
        assert_growth(96 * MIB, 0);
        empty_cache();
        assert_growth(0, 0);
        Ok(())
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn memory_dropped_on_a_fresh_thread_is_freed_and_leaves_no_context() {
    on_gpu(|device, _| {
        let memory = Bytes::new(256 * MIB, &device)?;
        let free_before = device.free_and_total_bytes()?.0;
        let dropping = std::thread::spawn(move || {
            drop(memory);
            natptr::deallocate_references();
            let mut context = std::ptr::null_mut::<c_void>();
            unsafe { cuCtxGetCurrent(&mut context) }.map(|()| context.addr())
        });
        assert_eq!(dropping.join().unwrap()?, 0);
        assert!(device.free_and_total_bytes()?.0 >= free_before + 256 * MIB as u64);
        Ok(())
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn no_budget_reads_what_another_left() {
    on_gpu(|device, budget| {
        let stream = Stream::new(&device)?;
        // Once through the pool's pages, and once through segments, since no page fits the limit.
        for limit in [None, Some(3 * MIB as u64 / 2)] {
            empty_cache();
            for kind in [device.memory_kind(), natptr::MemoryKind::Pinned] {
                Budget::root().set_limit_for(kind, limit);
            }
            let _keeps_the_pool = Bytes::new_on(1, &stream)?;
            Bytes::new_on(MIB, &stream)?.fill(7)?;
            device.pinned::<u8>(MIB)?.fill(7)?;
            natptr::deallocate_references();
            let _entered = budget.child("other").enter();
            assert!(Bytes::new_unzeroed_on(MIB, &stream)?.to_vec()?.iter().all(|&byte| byte == 0));
            assert!(device.pinned_unzeroed::<u8>(MIB)?.read()?.iter().all(|&byte| byte == 0));
        }
        for kind in [device.memory_kind(), natptr::MemoryKind::Pinned] {
            Budget::root().set_limit_for(kind, None);
        }
        Ok(())
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn holes_count_against_the_roots_limit() {
    on_gpu(|device, _| {
        let (stream, limit) = (Stream::new(&device)?, 4096 * MIB as u64);
        drop(Bytes::new_on(1, &stream)?);
        empty_cache();
        let free = || device.free_and_total_bytes().unwrap().0;
        let (at_start, mut taken, mut large) = (free(), 0, Vec::new());
        Budget::root().set_limit_for(device.memory_kind(), Some(limit));
        let mut small: Vec<_> = std::iter::from_fn(|| Bytes::new_on(MIB, &stream).ok()).collect();
        for round in 0..small.len() {
            drop(small.swap_remove(round.wrapping_mul(2_654_435_761) % small.len()));
            if round % 256 == 255 {
                large.extend(std::iter::from_fn(|| Bytes::new_on(64 * MIB, &stream).ok()));
                taken = taken.max(at_start - free());
            }
        }
        Budget::root().set_limit_for(device.memory_kind(), None);
        assert!(large.len() >= 63 && taken <= limit, "{} blocks, {taken} bytes", large.len());
        Ok(())
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn idle_memory_goes_back_by_itself() {
    on_gpu(|device, _| {
        let stream = Stream::new(&device)?;
        drop((Bytes::new_on(512 * MIB, &stream)?, device.pinned::<u8>(MIB)?));
        let (free, start) = (device.free_and_total_bytes()?.0, std::time::Instant::now());
        let is_cached = |kind| Budget::root().usage(kind).cached_bytes() > 0;
        while is_cached(device.memory_kind()) || is_cached(MemoryKind::Pinned) {
            assert!(start.elapsed().as_secs() < 120);
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        println!("gone after {:.1?}", start.elapsed());
        assert!(device.free_and_total_bytes()?.0 >= free + 512 * MIB as u64);
        Ok(())
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn tiny_blocks_are_bounded_when_overhead_counts() {
    on_gpu(|device, budget| {
        let stream = Stream::new(&device)?;
        budget.set_count_overhead(true);
        budget.set_limit_for(device.memory_kind(), Some(MIB as u64));
        for len in [0, 1] {
            let blocks = std::iter::from_fn(|| Bytes::new_unzeroed_on(len, &stream).ok());
            assert_eq!(blocks.take(MIB).collect::<Vec<_>>().len(), MIB / 512);
        }
        Ok(())
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn the_generated_functions_charge_the_budget() {
    on_gpu(|device, budget| {
        let (kind, mut pitch) = (device.memory_kind(), 0usize);
        let [mut plain, mut pitched, mut host] = [(); 3].map(|()| BytePointer::null());
        budget.set_limit_for(kind, Some(2 * MIB as u64));
        set_charge_c_allocations(true);
        let outcome = (|| unsafe {
            cudaMalloc(&mut plain, MIB)?;
            cudaMallocPitch(&mut pitched, &mut pitch, 600, 10)?;
            cudaMallocHost(&mut host, 64)?;
            let used = [kind, MemoryKind::Pinned].map(|kind| budget.usage(kind).used_bytes());
            assert_eq!(used, [(MIB + 10 * pitch) as u64, 64]);
            assert_eq!(cuMemAlloc(&mut 0u64, MIB).unwrap_err().kind(), ErrorKind::LimitExceeded);
            cudaFree(&plain).and(cudaFree(&pitched)).and(cudaFreeHost(&host))
        })();
        set_charge_c_allocations(false);
        outcome
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn windows_and_views_select_what_is_copied() {
    on_gpu(|device, budget| {
        let mut values = DevicePointer::from_slice(&[1i32, 2, 3, 4, 5, 6], &device)?;
        values.set_position(1).set_limit(3).zero()?;
        let mut host = device.pinned::<i32>(4)?;
        values.set_position(2).set_limit(5).copy_to(host.set_position(1))?;
        assert_eq!(host.set_position(0).to_vec()?, [0, 0, 4, 5]);
        assert_eq!(budget.usage(MemoryKind::Pinned).used_bytes(), 16);
        values.set_position(0).get_pointer(4)?.copy_from(&IntPointer::from_slice(&[8, 9])?)?;
        assert_eq!(values.set_limit(6).to_vec()?, [1, 0, 0, 4, 8, 9]);
        Ok(())
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn pinned_memory_counts_once_against_the_physical_limit() {
    on_gpu(|device, _| {
        drop(device.pinned::<u8>(1)?);
        let previous = natptr::max_physical_bytes();
        natptr::set_max_physical_bytes(Some(natptr::physical_bytes()? + (512 * MIB) as u64));
        let whole = device.pinned::<u8>(1024 * MIB).map(drop);
        let pieces: Vec<_> = (0..64).filter_map(|_| device.pinned::<u8>(16 * MIB).ok()).collect();
        natptr::set_max_physical_bytes(previous);
        assert!(whole.unwrap_err().refusal().unwrap().is_physical());
        assert!((24..=32).contains(&pieces.len()), "{}", pieces.len());
        Ok(())
    });
}
