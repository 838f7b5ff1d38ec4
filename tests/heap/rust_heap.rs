//! Each allocation of the Rust heap is charged once, and refunded to the budget that paid for it.

use std::alloc::{Layout, alloc, alloc_zeroed, dealloc, realloc};
use std::collections::VecDeque;
use std::hint::black_box;
use std::sync::{Barrier, Mutex};
use std::thread;

use natptr::prelude::*;
use natptr::report::Snapshot;

use crate::support::*;

#[test]
fn allocations_of_any_size_and_alignment_are_charged_exactly_and_stay_whole() {
    let budget = tenant();
    let sizes = [1, 3, 8, 24, 64, 508, 511, 512, 4095, 4096, 4097, 65_536, 3 << 20];
    for (align, size) in [1, 16, 64, 4096, 1 << 16].into_iter().flat_map(|a| sizes.map(|s| (a, s)))
    {
        for new_size in sizes {
            let [old, new] = [size, new_size].map(|it| Layout::from_size_align(it, align).unwrap());
            // SAFETY: each allocation is used within its layout, and freed once.
            unsafe {
                let allocation = inside(&budget, || alloc_zeroed(old));
                assert_eq!((allocation.addr() % align, *allocation.add(size - 1)), (0, 0));
                assert_eq!(heaps(&budget), [cost(size as u64), 0]);
                allocation.write_bytes(0xff, size);

                let allocation = inside(&budget, || realloc(allocation, old, new_size));
                assert_eq!(
                    (allocation.addr() % align, *allocation.add(size.min(new_size) - 1)),
                    (0, 0xff)
                );
                assert_eq!(heaps(&budget), [cost(new_size as u64), 0]);
                allocation.write_bytes(0xff, new_size);
                dealloc(allocation, new);
            }
            assert_eq!(budget.used_bytes(), 0);
        }
    }
}

#[test]
fn a_failed_allocation_or_resize_changes_nothing() {
    let budget = tenant();
    let (small, huge) = (Layout::new::<[u8; 100]>(), Layout::array::<u8>(1 << 60).unwrap());
    // SAFETY: an allocation that could not be resized is still valid.
    unsafe {
        assert!(inside(&budget, || alloc(huge)).is_null());
        let allocation = inside(&budget, || alloc(small));
        assert!(black_box(realloc(allocation, small, huge.size())).is_null());
        assert_eq!(budget.used_bytes(), cost(100));
        dealloc(allocation, small);
    }
    assert_eq!(budget.used_bytes(), 0);
}

#[test]
fn the_payer_is_refunded_whoever_frees() {
    let (payer, other) = (tenant(), tenant());
    let allocations = inside(&payer, || [10, 5000, MIB].map(bytes));
    let kept = inside(&other, || bytes(777));
    assert_eq!(payer.used_bytes(), cost(10) + cost(5000) + MIB);
    let freer = other.clone();
    thread::spawn(move || inside(&freer, || drop(allocations))).join().unwrap();
    assert_eq!((payer.used_bytes(), other.used_bytes()), (0, cost(kept.len() as u64)));
}

#[test]
fn a_resized_allocation_passes_to_the_current_budget() {
    let (first, second) = (tenant(), tenant());
    let mut allocation = inside(&first, || bytes(100));
    inside(&second, || allocation.reserve_exact(900));
    assert_eq!((first.used_bytes(), second.used_bytes()), (0, cost(1000)));
}

#[test]
fn an_allocation_that_outlives_its_budget_counts_in_the_nearest_ancestor() {
    let tenant = tenant();
    let allocation = inside(&tenant.child("session").child("request"), || bytes(1234));
    assert_eq!((tenant.used_bytes(), Snapshot::of(&tenant).budgets().len()), (cost(1234), 1));
    // New budgets must not inherit the allocation's refund.
    let later: Vec<_> = (0..100).map(|_| tenant.child("later")).collect();
    let kept = inside(&later[0], || bytes(50));
    drop(allocation);
    assert_eq!((tenant.used_bytes(), later[0].used_bytes()), (cost(50), cost(kept.len() as u64)));
}

#[test]
fn pointers_are_charged_once_and_the_totals_keep_their_meaning() {
    alone(|| {
        let budget = tenant();
        let held = inside(&budget, || (BytePointer::new(1 << 20).unwrap(), bytes(2 * MIB)));
        let usage = budget.usage(MemoryKind::Host);
        assert_eq!((usage.pointer_bytes(), usage.count()), (MIB, 1));
        assert!((3 * MIB..3 * MIB + 4096).contains(&usage.used_bytes()), "{usage:?}");
        assert_eq!((natptr::total_bytes(), natptr::total_count()), (MIB, 1));

        let adopted = inside(&budget, || BytePointer::from_vec(held.1).unwrap());
        assert_eq!(natptr::total_bytes(), 3 * MIB);
        assert!(budget.used_bytes() < 3 * MIB + 4096);
        drop((held.0, adopted));
        // The thread keeps the record of an adopted block, to use it again.
        assert!(budget.used_bytes() < 300);
        budget.close().unwrap();
    });
}

#[test]
fn overhead_always_counts_in_the_heap_and_for_pointers_where_it_is_asked_for() {
    let (plain, strict) = (tenant(), tenant());
    strict.set_count_overhead(true);
    let below = strict.child("below");
    let allocate = || (bytes(1), BytePointer::new(1).unwrap());
    let allocations = [inside(&plain, allocate), inside(&below, allocate)];
    assert_eq!(plain.used_bytes(), 32 + 1);
    assert_eq!(heaps(&below), [32, 0]);
    assert!(below.usage(MemoryKind::Host).pointer_bytes() >= 64);

    strict.set_count_overhead(false);
    plain.set_count_overhead(true);
    drop(allocations);
    assert_eq!((plain.used_bytes(), strict.used_bytes()), (0, 0));
}

#[test]
fn data_made_of_tiny_allocations_is_charged_what_it_takes() {
    alone(|| {
        let (budget, before) = (tenant(), natptr::physical_bytes().unwrap());
        let _words: Vec<_> =
            inside(&budget, || (0..1_000_000).map(|at| Box::new([at; 3])).collect());
        let share =
            budget.used_bytes() as f64 / (natptr::physical_bytes().unwrap() - before) as f64;
        // A preloaded allocator takes less than glibc's, by which the charge goes.
        let most = if std::env::var_os("LD_PRELOAD").is_some() { 1.8 } else { 1.1 };
        assert!((0.9..most).contains(&share), "{share}");
    });
}

/// Runs `look` while each of many threads has done its `work`, and waits with what that gave.
fn beside_parked<T>(count: usize, work: impl Fn() -> T + Sync, look: impl FnOnce()) {
    let step = Barrier::new(count + 1);
    thread::scope(|threads| {
        for _ in 0..count {
            let park = || drop((work(), step.wait(), step.wait()));
            thread::Builder::new().stack_size(128 << 10).spawn_scoped(threads, park).unwrap();
        }
        step.wait();
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(look));
        step.wait();
        outcome.unwrap();
    });
}

#[test]
fn what_parked_threads_hold_is_shown_and_overdraws() {
    let budget = limited(&Budget::root(), 8 * MIB);
    budget.check().unwrap();
    let hold = || (budget.enter(), [(); 60].map(|()| bytes(1000)));
    beside_parked(1000, hold, || {
        assert!(budget.check().is_err());
        assert_eq!(heaps(&budget)[0], 1000 * 60 * cost(1000));
    });
}

#[test]
fn what_parked_threads_have_freed_or_may_still_take_fails_no_check() {
    let budget = limited(&Budget::root(), MIB);
    let held = Mutex::new(inside(&budget, || [(); 80].map(|()| bytes(16_000))).into_iter());
    let free_one = || {
        drop(held.lock().unwrap().next());
        (budget.enter(), bytes(1))
    };
    beside_parked(80, free_one, || {
        budget.check().unwrap();
        drop(BytePointer::new_in(1_000_000, &budget).unwrap());
        assert_eq!(heaps(&budget)[0], 80 * cost(1));
    });
}

/// `REQUESTS=40000000` goes past the number of ids that a tag can hold.
#[test]
fn requests_that_each_leave_a_little_for_good_use_up_no_accounts() {
    alone(|| {
        let requests = std::env::var("REQUESTS").map_or(200_000, |text| text.parse().unwrap());
        let (tenant, before) = (tenant(), Budget::root().used_bytes());
        for _ in 0..requests / 2 {
            let request = tenant.child("request");
            [request.child("part"), request]
                .iter()
                .for_each(|it| std::mem::forget(inside(it, || bytes(8))));
        }
        assert_eq!(tenant.used_bytes(), requests * cost(8));
        let records = Budget::root().used_bytes() - before - tenant.used_bytes();
        assert!(records < 3 * MIB, "{records}");
        for budget in [limited(&tenant, MIB), limited(&Budget::root(), MIB)] {
            let _held = inside(&budget, || bytes(2 * MIB));
            assert_eq!((budget.used_bytes(), budget.check().is_err()), (2 * MIB, true));
        }
    });
}

/// `REQUESTS=10000000` gives the long run of docs/performance.md.
#[test]
fn requests_that_each_leave_a_block_in_a_cache_take_no_more_memory_over_time() {
    const CACHED: usize = 10_000;
    alone(|| {
        let requests = std::env::var("REQUESTS").map_or(400_000, |text| text.parse().unwrap());
        let (tenant, mut cache) = (tenant(), VecDeque::with_capacity(CACHED + 1));
        let mut serve = |count: usize| {
            for _ in 0..count {
                cache.push_back(inside(&tenant.child("request"), || bytes(100)));
                if cache.len() > CACHED {
                    cache.pop_front();
                }
            }
            assert_eq!(tenant.used_bytes(), cost(100) * CACHED as u64);
            (Budget::root().used_bytes(), natptr::physical_bytes().unwrap())
        };
        let (early, late) = (serve(requests / 10), serve(requests - requests / 10));
        println!("used and physical bytes: {early:?} after a tenth, {late:?} at the end");
        assert!(late.0 <= early.0 + (16 << 10) && late.1 <= early.1 + MIB, "{early:?} {late:?}");
        drop(cache);
        assert_eq!(tenant.used_bytes(), 0);
    });
}
