//! One tenant neither reads nor waits for another.

use natptr::Result;
use natptr::cuda::*;
use natptr::prelude::*;

use crate::mock::{self, *};

#[test]
fn finished_memory_passes_on_without_a_wait_for_unrelated_work() {
    with_mock(|device| {
        let (first, second, store) =
            (Stream::new(&device)?, Stream::new(&device)?, Store::load(&device)?);
        drop(Bytes::new_on(MIB, &first)?);
        first.synchronize()?;
        store.occupy(&first)?;
        assert_eq!(Bytes::new_on(MIB, &second)?.to_vec()?, vec![0; MIB]);
        assert_eq!((mock::get("waits"), mock::get("driver_allocations")), (0, 1));
        mock_open_gates()
    });
}

#[test]
fn tenants_that_take_turns_on_a_stream_keep_to_their_own_bytes() {
    with_mock(|device| {
        let (stream, tenants) =
            (Stream::new(&device)?, ["a", "b"].map(|name| Budget::root().child(name)));
        let allocate =
            |tenant: &Budget| in_budget(tenant, || Bytes::new_unzeroed_on(4 * MIB, &stream));
        drop([allocate(&tenants[0])?, allocate(&tenants[1])?]);
        let fills = mock::get("fills");
        tenants.iter().cycle().take(20).try_for_each(|tenant| allocate(tenant).map(drop))?;
        assert_eq!(mock::get("fills"), fills);
        let _both = Bytes::new_unzeroed_on(8 * MIB, &stream)?;
        assert_eq!((mock::get("fills"), mock::get("device_bytes")), (fills + 1, 8 * MIB as i64));
        Ok(())
    });
}

#[test]
fn a_tenant_at_its_limit_does_not_wait_for_a_busy_one() {
    with_mock(|device| {
        mock::set("is_hollow", 1);
        let (busy, own, store) =
            (Stream::new(&device)?, Stream::new(&device)?, Store::load(&device)?);
        let tenant = Budget::root().child("tenant");
        tenant.set_limit_for(device.memory_kind(), Some(300 * MIB as u64));
        let held = in_budget(&tenant, || Bytes::new_on(300 * MIB, &own))?;
        store.occupy(&busy)?;
        drop((Bytes::new_on(300 * MIB, &busy)?, held));
        let _again = in_budget(&tenant, || Bytes::new_on(300 * MIB, &own))?;
        own.synchronize()?;
        assert!(!busy.is_idle()?);
        mock_open_gates()
    });
}

#[test]
fn a_synchronous_copy_that_waits_holds_up_no_other() {
    with_mock(|device| {
        let (busy, store, other) =
            (Stream::new(&device)?, Store::load(&device)?, Bytes::new(1, &device)?);
        store.occupy(&busy)?;
        let awaited = Bytes::new_on(1, &busy)?;
        std::thread::scope(|threads| {
            let calls = mock::get("calls");
            let reader = threads.spawn(|| awaited.to_vec());
            eventually(|| mock::get("calls") > calls + 200);
            assert_eq!(other.fill(5)?.to_vec()?, [5]);
            mock_open_gates()?;
            assert_eq!(reader.join().unwrap()?, [0]);
            Ok(())
        })
    });
}

#[test]
fn eight_tenants_one_of_them_capturing_find_no_foreign_byte() {
    fn serve(device: Device, tenant: u8, shared: &Stream) -> Result<()> {
        let (_entered, mut own) = (Budget::root().child("tenant").enter(), Stream::new(&device)?);
        for round in 0..150usize {
            let len = 1 + (round * 7919 + usize::from(tenant) * 104_729) % (300 << (round % 13));
            let (before, after) =
                (device.pinned_unzeroed::<u8>(len)?, device.pinned_unzeroed::<u8>(len)?);
            let work = |stream: &Stream| {
                let block = Bytes::new_unzeroed_on(len, stream)?;
                stream.copy(&before, &block)?;
                stream.fill(&block, tenant).map(|()| block)
            };
            let stream = if round % 5 == 0 { shared } else { &own };
            let block = if tenant == 1 {
                let (graph, block) = Graph::capture(&device, work)?;
                graph.instantiate()?.launch(stream).map(|()| block)?
            } else {
                work(stream)?
            };
            own.copy(&after, &block)?;
            drop(block);
            own.synchronize()?;
            eventually(|| before.read().is_ok() && after.read().is_ok());
            assert!(before.read()?.iter().all(|&byte| byte == 0 || byte == tenant));
            assert!(after.read()?.iter().all(|&byte| byte == tenant));
            if round % 20 == 0 {
                own = Stream::new(&device)?;
            }
        }
        Ok(())
    }

    with_mock(|device| {
        Budget::root().set_limit_for(device.memory_kind(), Some(24 * MIB as u64));
        let (shared, store) = (Stream::new(&device)?, Store::load(&device)?);
        std::thread::scope(|threads| {
            let shared = &shared;
            let tenants: Vec<_> = (1..=8)
                .map(|tenant| threads.spawn(move || serve(device, tenant, shared)))
                .collect();
            while !tenants.iter().all(|tenant| tenant.is_finished()) {
                store.occupy(shared)?;
                std::thread::sleep(std::time::Duration::from_millis(1));
                mock_open_gates()?;
            }
            tenants.into_iter().try_for_each(|tenant| tenant.join().unwrap())
        })
    });
}

#[test]
fn no_budget_reads_what_another_left() {
    with_mock(|device| {
        let stream = Stream::new(&device)?;
        let on_device = |len| -> Result<BytePointer> {
            Ok(Bytes::new_unzeroed_on(len, &stream)?.as_pointer().clone())
        };
        let pinned = |len| device.pinned_unzeroed(len);
        for allocate in [&on_device as &dyn Fn(usize) -> Result<BytePointer>, &pinned] {
            let as_device = |memory: &BytePointer| {
                Some(memory.cast::<Bytes>()).filter(|memory| memory.device().is_ok())
            };
            let contents = |memory: BytePointer| {
                as_device(&memory).map_or_else(|| memory.to_vec(), |memory| memory.to_vec())
            };
            let scribble = |memory: &BytePointer| match as_device(memory) {
                Some(memory) => memory.fill(7).map(drop),
                None => memory.fill(7).map(drop),
            };
            // Each of these is gone before the next is made, and so has the same id.
            let short_lived = || Budget::root().child("tenant");
            assert_eq!(
                in_budget(&short_lived(), || contents(allocate(512)?))?,
                [0; 512],
                "fresh from the driver"
            );
            in_budget(&short_lived(), || scribble(&allocate(512)?))?;
            let next = short_lived();
            in_budget(&next, || allocate(1))?.close();
            assert_eq!(
                in_budget(&next, || contents(allocate(512)?))?,
                [0; 512],
                "past the first request too"
            );

            let moved = in_budget(&next, || allocate(512))?;
            moved.move_to(&short_lived())?;
            scribble(&moved)?;
            moved.close();
            assert_eq!(in_budget(&next, || contents(allocate(512)?))?, [0; 512], "after a move");
        }
        assert_eq!(mock::get("driver_allocations"), 2);
        Ok(())
    });
}

#[test]
fn no_budget_reads_what_another_left_in_a_segment() {
    with_mock(|device| {
        let stream = Stream::new(&device)?;
        // No page fits these limits, so each block gets a segment.
        for kind in [device.memory_kind(), MemoryKind::Pinned] {
            Budget::root().set_limit_for(kind, Some(3 * MIB as u64 / 2));
        }
        let _keeps_the_pool = Bytes::new_on(1, &stream)?;
        Bytes::new_on(MIB, &stream)?.fill(7)?;
        device.pinned::<u8>(MIB)?.fill(7)?;
        let _entered = Budget::root().child("other").enter();
        assert!(Bytes::new_unzeroed_on(MIB, &stream)?.to_vec()?.iter().all(|&byte| byte == 0));
        assert!(device.pinned_unzeroed::<u8>(MIB)?.read()?.iter().all(|&byte| byte == 0));
        assert_eq!(mock::get("driver_allocations"), 3, "both segments were reused");
        Ok(())
    });
}
