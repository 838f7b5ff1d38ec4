//! One tenant neither reads nor waits for another.

use std::time::Duration;

use natptr::cuda::*;
use natptr::{Budget, Result};

use crate::{Bytes, MIB, Sleeper, compiled, on_gpu};

const LONG: Duration = Duration::from_secs(2);

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn finished_memory_passes_on_without_a_wait_for_unrelated_work() {
    on_gpu(|device, _| {
        let (busy, other, sleeper) =
            (Stream::new(&device)?, Stream::new(&device)?, Sleeper::load(&device)?);
        let address = Bytes::new_on(MIB, &busy)?.address();
        busy.synchronize()?;
        sleeper.occupy(&busy, LONG)?;
        let block = Bytes::new_on(MIB, &other)?;
        other.synchronize()?;
        assert_eq!((block.address(), busy.is_idle()?), (address, false));
        Ok(())
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_busy_tenant_reuses_its_memory_and_holds_up_no_other() {
    on_gpu(|device, budget| {
        let (busy, own, sleeper) =
            (Stream::new(&device)?, Stream::new(&device)?, Sleeper::load(&device)?);
        let tenant = budget.child("at its limit");
        tenant.set_limit_for(device.memory_kind(), Some(300 * MIB as u64));
        let allocate = || {
            let _entered = tenant.enter();
            Bytes::new_on(300 * MIB, &own)
        };
        let (held, free) = (allocate()?, device.free_and_total_bytes()?.0);
        sleeper.occupy(&busy, LONG)?;
        (0..40).try_for_each(|_| Bytes::new_on(300 * MIB, &busy).map(drop))?;
        assert!(free - device.free_and_total_bytes()?.0 <= 304 * MIB as u64);

        drop(held);
        let _again = allocate()?;
        own.synchronize()?;
        assert!(!busy.is_idle()?);
        Ok(())
    });
}

/// Counts the bytes that are not one of two values, and then writes a third everywhere.
const AUDIT: &str = r#"
extern "C" __global__ void audit(unsigned char* block, int len, int one, int other, int next, unsigned* wrong) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < len; i += gridDim.x * blockDim.x) {
        if (block[i] != one && block[i] != other) atomicAdd(wrong, 1);
        block[i] = next;
    }
}"#;

/// Returns how many wrong or foreign bytes the tenant saw. The first tenant works through graphs.
fn serve(
    device: Device,
    tenant: i32,
    audit: &Kernel,
    sleeper: &Sleeper,
    shared: &Stream,
) -> Result<u32> {
    let (mut own, wrong) = (Stream::new(&device)?, DevicePointer::<u32>::new(1, &device)?);
    let check = |stream: &Stream, block: &Bytes, [one, other, next]: [i32; 3]| unsafe {
        let len = block.capacity() as i32;
        let values = [&len, &one, &other, &next].map(Arg::value);
        let arguments = [&[Arg::write(block)], &values[..], &[Arg::write(&wrong)]].concat();
        audit.launch(stream, LaunchConfig::linear(16, 256), &arguments)
    };
    let mut live = std::collections::VecDeque::new();
    for round in 0..600usize {
        let len = 1 + (round * 7919 + tenant as usize * 1_299_709) % (300 << (round % 15));
        let work = |stream: &Stream| {
            let (scratch, block) =
                (Bytes::new_on(len, stream)?, Bytes::new_unzeroed_on(len, stream)?);
            sleeper.occupy(stream, Duration::from_micros(200))?;
            check(stream, &scratch, [0, 0, tenant])?;
            check(stream, &block, [0, tenant, 0])?;
            stream.copy(&block, &scratch).map(|()| block)
        };
        live.push_back(if tenant == 1 {
            let (graph, block) = Graph::capture(&device, work)?;
            graph.instantiate()?.launch(&own).map(|()| block)?
        } else {
            work(if round % 7 == 0 { shared } else { &own })?
        });
        if let Some(oldest) = (live.len() > 4).then(|| live.pop_front()).flatten() {
            check(if round % 5 == 0 { shared } else { &own }, &oldest, [tenant; 3])?;
        }
        match round % 60 {
            0 => own = Stream::new(&device)?,
            20 | 40 => own.synchronize()?,
            _ => {}
        }
    }
    Ok(wrong.to_vec()?[0])
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn eight_tenants_on_busy_streams_find_no_wrong_or_foreign_byte() {
    on_gpu(|device, budget| {
        let (audit, sleeper, shared) =
            (compiled(&device, AUDIT, "audit")?, Sleeper::load(&device)?, Stream::new(&device)?);
        // The limit makes memory pass between the tenants, and back to the driver, all the time.
        for limit in [None, Some(256 * MIB as u64)] {
            Budget::root().set_limit_for(device.memory_kind(), limit);
            let run = |tenant: i32| {
                let _entered = budget.child(format!("tenant {tenant}")).enter();
                serve(device, tenant, &audit, &sleeper, &shared)
            };
            let wrong: Result<Vec<u32>> = std::thread::scope(|threads| {
                let tenants: Vec<_> =
                    (1..=8).map(|tenant| threads.spawn(move || run(tenant))).collect();
                tenants.into_iter().map(|tenant| tenant.join().unwrap()).collect()
            });
            Budget::root().set_limit_for(device.memory_kind(), None);
            assert_eq!(wrong?, [0; 8]);
        }
        Ok(())
    });
}
