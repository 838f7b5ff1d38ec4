//! Free memory under the limits of budgets.

use std::time::Duration;

use natptr::cuda::*;
use natptr::prelude::*;
use natptr::{ErrorKind, Result};

use crate::mock::{self, *};

#[test]
fn holes_count_against_the_roots_limit() {
    with_mock(|device| {
        mock::set("is_hollow", 1);
        mock::set("device_capacity", 16 << 30);
        let (stream, limit) = (Stream::new(&device)?, 4096 * MIB);
        Budget::root().set_limit_for(device.memory_kind(), Some(limit as u64));
        let mut small: Vec<_> =
            (0..4096).map(|_| Bytes::new_on(MIB, &stream)).collect::<Result<_>>()?;
        let mut large = Vec::new();
        for round in 0..4096usize {
            drop(small.swap_remove(round.wrapping_mul(2_654_435_761) % small.len()));
            if round % 64 == 63 {
                large.extend(std::iter::from_fn(|| Bytes::new_on(64 * MIB, &stream).ok()));
            }
        }
        assert!(large.len() >= 63 && mock::get("peak_device_bytes") == limit as i64);
        Ok(())
    });
}

#[test]
fn tiny_blocks_pay_for_their_rounding_when_overhead_counts() {
    with_mock(|device| {
        let (stream, tenant) = (Stream::new(&device)?, Budget::root().child("tenant"));
        tenant.set_count_overhead(true);
        tenant.set_limit_for(device.memory_kind(), Some(51_200));
        tenant.set_limit_for(MemoryKind::Pinned, Some(51_200));
        let _entered = tenant.enter();
        fn count<T>(allocate: impl Fn() -> Result<T>) -> usize {
            std::iter::from_fn(|| allocate().ok()).take(1000).collect::<Vec<_>>().len()
        }
        for len in [0, 1] {
            assert_eq!(count(|| Bytes::new_on(len, &stream)), 100);
            assert_eq!(count(|| device.pinned::<u8>(len)), 100);
            assert_eq!(count(|| Bytes::new(len, &device)), 100);
        }
        Ok(())
    });
}

#[test]
fn an_untracked_block_counts_again_when_it_comes_back() {
    with_mock(|device| {
        let block = device.pinned::<u8>(2 * MIB)?;
        block.untrack();
        block.close();
        assert_eq!(used_and_cached(MemoryKind::Pinned), (0, 2 * MIB as u64));
        Ok(())
    });
}

#[test]
fn a_waiter_neither_waits_for_a_busy_stream_nor_is_left_behind_it() {
    with_mock(|device| {
        let (busy, store, kind) =
            (Stream::new(&device)?, Store::load(&device)?, device.memory_kind());
        Budget::root().set_limit_for(kind, Some(2 * MIB as u64));
        store.occupy(&busy)?;
        drop(Bytes::new_on(2 * MIB, &busy)?);
        let wait =
            move |millis| Budget::root().reserve_timeout(kind, 1, Duration::from_millis(millis));
        assert_fails(wait(10), ErrorKind::TimedOut, "");
        let waiter = std::thread::spawn(move || wait(60_000));
        eventually(|| Budget::root().usage(kind).waiters() > 0);
        mock_open_gates()?;
        waiter.join().unwrap().map(drop)
    });
}

#[test]
fn a_plain_allocations_pages_count_against_the_roots_limit() {
    with_mock(|device| {
        Budget::root().set_limit_for(device.memory_kind(), Some(20 * MIB as u64));
        let blocks: Vec<_> = std::iter::from_fn(|| Bytes::new(MIB + 1, &device).ok()).collect();
        assert_eq!((blocks.len(), mock::get("device_bytes")), (10, 20 * MIB as i64));
        Ok(())
    });
}

#[test]
fn a_busy_streams_memory_is_waited_for_only_in_place_of_a_refusal() {
    with_mock(|device| {
        let (busy, other, store) =
            (Stream::new(&device)?, Stream::new(&device)?, Store::load(&device)?);
        Budget::root().set_limit_for(device.memory_kind(), Some(8 * MIB as u64));
        store.occupy(&busy)?;
        drop(Bytes::new_on(8 * MIB, &busy)?);
        let _last_chance = Budget::root().add_reclaimer(|_| {
            assert_eq!(mock::get("device_bytes"), 8 * MIB as i64, "the memory is still in use");
            std::thread::spawn(|| {
                (std::thread::sleep(Duration::from_millis(50)), mock_open_gates())
            });
            0
        });
        let block = Bytes::new_on(8 * MIB, &other)?;
        assert!(busy.is_idle()?);
        assert_eq!((block.capacity(), mock::get("peak_device_bytes")), (8 * MIB, 8 * MIB as i64));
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
fn a_cached_span_does_not_get_past_a_limit() {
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
        assert_eq!(used_and_cached(kind), (0, 2 * MIB as u64));
        Budget::root().set_limit_for(kind, Some(1000));
        assert_fails(Bytes::new_on(1024, &stream), ErrorKind::LimitExceeded, "1000 allowed");
        assert_eq!(mock::get("device_bytes"), 0);
        Ok(())
    });
}

#[test]
fn a_cached_span_gives_way_while_a_tenant_that_wants_it_reclaims() {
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
fn a_tenants_waiter_is_not_left_behind_the_span_that_it_waited_for() {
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
