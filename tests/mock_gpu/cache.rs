use std::time::Duration;

use natptr::cuda::*;
use natptr::prelude::*;
use natptr::{ErrorKind, Result, deallocate_references};

use crate::mock::{self, assert_fails, used_and_cached, with_mock};

type Bytes = DevicePointer<u8>;

fn in_budget<T>(budget: &Budget, allocate: impl FnOnce() -> T) -> T {
    let _entered = budget.enter();
    allocate()
}

#[test]
fn a_block_is_reused_and_shows_as_cached_meanwhile() {
    with_mock(|device| {
        let (stream, kind) = (Stream::new(&device)?, device.memory_kind());
        let first = Bytes::new_on(1000, &stream)?;
        assert_eq!(used_and_cached(kind), (1000, 24), "the rounding counts as cached");
        let address = first.fill(7)?.address();
        drop(first);
        assert_eq!(used_and_cached(kind), (0, 1024));

        let unzeroed = Bytes::new_unzeroed_on(990, &stream)?;
        assert_eq!((unzeroed.address(), unzeroed.to_vec()?), (address, vec![7; 990]));
        drop(unzeroed);
        assert_eq!(Bytes::new_on(1000, &stream)?.to_vec()?, [0; 1000]);
        assert_eq!(mock::get("driver_allocations"), 1);
        Ok(())
    });
}

#[test]
fn a_block_from_another_stream_is_waited_for() {
    with_mock(|device| {
        let (first, second) = (Stream::new(&device)?, Stream::new(&device)?);
        drop(Bytes::new_on(512, &first)?);
        drop(Bytes::new_unzeroed_on(512, &first)?);
        assert_eq!(mock::get("waits"), 0);
        drop(Bytes::new_unzeroed_on(512, &second)?);
        assert_eq!((mock::get("waits"), mock::get("driver_allocations")), (1, 1));
        Ok(())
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
fn the_cache_is_bounded_and_keeps_the_newest() {
    with_mock(|device| {
        set_cache_limit(4096);
        let stream = Stream::new(&device)?;
        for size in [1024, 2048, 3072, 8192] {
            drop(Bytes::new_on(size, &stream)?);
            deallocate_references();
            assert!(mock::get("device_bytes") <= 4096);
        }
        assert_eq!(used_and_cached(device.memory_kind()), (0, 3072));
        set_cache_limit(0);
        assert_eq!(mock::get("device_bytes"), 0);
        Ok(())
    });
}

#[test]
fn cached_bytes_count_against_the_limit_and_give_way() {
    with_mock(|device| {
        let (stream, kind) = (Stream::new(&device)?, device.memory_kind());
        Budget::root().set_limit_for(kind, Some(10_000));
        for rounds in [10, 0] {
            natptr::set_max_retries(rounds);
            drop(Bytes::new_on(8192, &stream)?);
            let whole = Bytes::new_on(10_000, &stream)?;
            assert_eq!((used_and_cached(kind), mock::get("device_bytes")), ((10_000, 0), 10_000));
            assert_fails(Bytes::new_on(1, &stream), ErrorKind::LimitExceeded, "10000 allowed");
            drop(whole);
        }
        natptr::set_max_retries(10);
        drop(Bytes::new_on(8192, &stream)?);
        Budget::root().reserve(kind, 10_000).map(drop)
    });
}

#[test]
fn a_cached_block_does_not_get_past_a_limit() {
    with_mock(|device| {
        let (stream, kind, tenant) =
            (Stream::new(&device)?, device.memory_kind(), Budget::root().child("tenant"));
        drop(Bytes::new_on(1024, &stream)?);
        tenant.set_limit_for(kind, Some(1000));
        assert_fails(
            in_budget(&tenant, || Bytes::new_on(1024, &stream)),
            ErrorKind::LimitExceeded,
            "process/tenant",
        );
        assert_eq!(used_and_cached(kind), (0, 1024));
        Budget::root().set_limit_for(kind, Some(1000));
        assert_fails(Bytes::new_on(1024, &stream), ErrorKind::LimitExceeded, "1000 allowed");
        assert_eq!(mock::get("device_bytes"), 0);
        Ok(())
    });
}

#[test]
fn a_cached_block_gives_way_while_a_tenant_that_wants_it_reclaims() {
    with_mock(|device| {
        let (stream, kind, tenant) =
            (Stream::new(&device)?, device.memory_kind(), Budget::root().child("tenant"));
        Budget::root().set_limit_for(kind, Some(1025));
        tenant.set_limit_for(kind, Some(1024));
        let _held = tenant.reserve(kind, 1)?;
        drop(Bytes::new_on(1024, &stream)?);

        let (outcomes, seen) = std::sync::mpsc::channel();
        let _reclaimer = tenant.add_reclaimer(move |_| {
            let other = std::thread::spawn(move || Budget::root().reserve(kind, 1024).map(drop));
            outcomes.send(other.join().unwrap()).unwrap();
            0
        });
        let refused = in_budget(&tenant, || Bytes::new_on(1024, &stream));
        assert_fails(refused, ErrorKind::LimitExceeded, "process/tenant");
        seen.try_recv().unwrap()
    });
}

#[test]
fn a_waiter_gets_the_bytes_that_would_have_been_cached() {
    with_mock(|device| {
        let (stream, kind) = (Stream::new(&device)?, device.memory_kind());
        Budget::root().set_limit_for(kind, Some(1024));
        let held = Bytes::new_on(1024, &stream)?;
        let waiter = std::thread::spawn(move || {
            Budget::root().reserve_timeout(kind, 1024, Duration::from_secs(60))
        });
        while Budget::root().usage(kind).waiters() == 0 {
            std::thread::yield_now();
        }
        drop(held);
        waiter.join().unwrap().map(drop)
    });
}

#[test]
fn out_of_memory_empties_the_cache_and_leaves_the_next_call_working() {
    with_mock(|device| {
        let stream = Stream::new(&device)?;
        mock::set("device_capacity", 10_000);
        drop(Bytes::new_on(8192, &stream)?);
        let exact = Bytes::new_on(9_999, &stream)?;
        assert_fails(Bytes::new(2, &device), ErrorKind::OutOfMemory, "CUDA_ERROR_OUT_OF_MEMORY");
        drop(exact);
        Bytes::new(10_000, &device).map(drop)
    });
}

#[test]
fn a_tenants_waiter_is_not_left_behind_the_block_that_it_waited_for() {
    with_mock(|device| {
        let (stream, kind, tenant) =
            (Stream::new(&device)?, device.memory_kind(), Budget::root().child("tenant"));
        Budget::root().set_limit_for(kind, Some(1024));
        tenant.set_limit_for(kind, Some(1024));
        let held = in_budget(&tenant, || Bytes::new_on(1024, &stream))?;
        std::thread::scope(|threads| {
            let waiter =
                threads.spawn(|| tenant.reserve_timeout(kind, 1024, Duration::from_secs(60)));
            while tenant.usage(kind).waiters() == 0 {
                std::thread::yield_now();
            }
            drop(held);
            waiter.join().unwrap().map(drop)
        })
    });
}

#[test]
fn a_release_into_a_full_cache_does_not_wait_for_the_device() {
    with_mock(|device| {
        set_cache_limit(1024);
        let stream = Stream::new(&device)?;
        mock::mock_pause(1)?;
        drop([Bytes::new_on(1024, &stream)?, Bytes::new_on(1024, &stream)?]);
        assert_eq!(Budget::root().usage(device.memory_kind()).pending_bytes(), 1024);
        mock::mock_pause(0)
    });
}
