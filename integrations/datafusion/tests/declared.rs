//! The pool in a program without `BudgetAllocator`, where all figures are exact.

mod common;

use std::sync::Mutex;
use std::thread;

use datafusion::common::DataFusionError;
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use natptr::report::Snapshot;
use natptr::{Budget, ErrorKind, MemoryKind};
use natptr_datafusion::BudgetPool;

use self::common::{MIB, consumer, refusal, shared, tenant_and_pool};

fn spiller(pool: &BudgetPool, name: &str) -> MemoryReservation {
    MemoryConsumer::new(name).with_can_spill(true).register(&shared(pool))
}

/// Grows each reservation in turn by a MiB until all are refused, and returns their MiB.
fn grow_until_refused<const N: usize>(reservations: [&MemoryReservation; N]) -> [usize; N] {
    while reservations.iter().filter(|it| it.try_grow(MIB).is_ok()).count() > 0 {}
    reservations.map(|it| it.size() / MIB)
}

fn figures(budget: &Budget) -> Vec<String> {
    let snapshot = Snapshot::of(budget);
    let budgets = snapshot.budgets().iter();
    let mut figures: Vec<_> = budgets
        .map(|it| format!("{} {}", it.path(), it.usage(MemoryKind::Host).used_bytes()))
        .collect();
    figures.sort();
    figures
}

#[test]
fn each_consumer_has_a_budget_while_it_lives() {
    let (tenant, pool) = tenant_and_pool(1000);
    let (join, window) = (consumer(&pool, "join"), consumer(&pool, "window"));
    join.try_grow(300).unwrap();
    window.grow(200);
    drop(join.split(50));
    assert_eq!(
        figures(pool.budget()),
        [
            "process/tenant/query 450",
            "process/tenant/query/join 250",
            "process/tenant/query/window 200"
        ]
    );
    assert_eq!(pool.to_string(), "natptr(budget: \"process/tenant/query\", declared: 450 bytes)");

    drop((join, window, pool));
    assert_eq!(figures(&tenant), ["process/tenant 0"]);
}

#[test]
fn queries_share_their_tenants_limit_to_the_byte() {
    let (tenant, pool) = tenant_and_pool(1000);
    let first = consumer(&pool, "first");
    let second = consumer(&BudgetPool::new(&tenant, "other"), "second");
    first.try_grow(600).unwrap();
    second.try_grow(400).unwrap();

    let message = refusal(first.try_grow(1));
    assert!(message.starts_with("first cannot grow: refused 1 "), "{message}");
    assert!(message.contains("budget \"process/tenant\" uses 1000 bytes of 1000"), "{message}");
    assert!(message.ends_with("600 bytes, 600 by first"), "{message}");
    assert_eq!((pool.reserved(), tenant.used_bytes()), (600, 1000));
}

#[test]
fn the_memory_limit_is_the_lowest_on_the_way_up() {
    let (_tenant, pool) = tenant_and_pool(1000);
    pool.budget().set_limit(Some(2000));
    assert!(matches!(pool.memory_limit(), MemoryLimit::Finite(1000)));
    pool.budget().set_limit(Some(500));
    assert!(matches!(pool.memory_limit(), MemoryLimit::Finite(500)));
}

#[test]
fn growth_beyond_the_limit_is_owed_until_there_is_room() {
    let (tenant, pool) = tenant_and_pool(1000);
    let (forced, other) = (consumer(&pool, "forced"), consumer(&pool, "other"));
    other.try_grow(600).unwrap();
    forced.grow(700);
    assert_eq!((pool.reserved(), tenant.used_bytes()), (1300, 1000));

    other.shrink(200);
    assert_eq!((pool.reserved(), tenant.used_bytes()), (1100, 1000));
    refusal(other.try_grow(1));

    other.free();
    assert_eq!((pool.reserved(), tenant.used_bytes()), (700, 700));
    drop(forced);
    assert_eq!((pool.reserved(), tenant.used_bytes()), (0, 0));
}

#[test]
fn the_largest_sizes_lose_no_bytes() {
    let (tenant, pool) = tenant_and_pool(1000);
    let [small, first, second] = ["small", "first", "second"].map(|name| consumer(&pool, name));
    small.try_grow(10).unwrap();
    refusal(small.try_grow(usize::MAX));
    first.grow(usize::MAX);
    second.grow(usize::MAX);
    assert_eq!((pool.reserved(), tenant.used_bytes()), (usize::MAX, 1000));

    drop((first, second));
    assert_eq!((pool.reserved(), tenant.used_bytes()), (10, 10));
}

#[test]
fn a_closed_budget_is_not_a_reason_to_spill() {
    let (tenant, pool) = tenant_and_pool(1000);
    let reservation = consumer(&pool, "late");
    tenant.close().unwrap();
    let Err(DataFusionError::External(error)) = reservation.try_grow(1) else { panic!() };
    assert_eq!(error.downcast_ref::<natptr::Error>().unwrap().kind(), ErrorKind::Closed);

    reservation.grow(5);
    assert_eq!(pool.reserved(), 5);
}

#[test]
fn a_spiller_leaves_as_much_as_it_takes() {
    let (_tenant, pool) = tenant_and_pool(60 * MIB);
    let sorter = spiller(&pool, "sorter");
    assert_eq!(grow_until_refused([&sorter]), [30]);
    let message = refusal(sorter.try_grow(MIB));
    assert!(message.contains("for spilling, but budget \"process/tenant\""), "{message}");

    // Its other reservations cannot spill, so they may use that room.
    sorter.new_empty().try_grow(30 * MIB).unwrap();
}

#[test]
fn spillers_share_half_of_the_budget() {
    let (_tenant, pool) = tenant_and_pool(60 * MIB);
    let spillers = ["a", "b", "c"].map(|name| spiller(&pool, name));
    assert_eq!(grow_until_refused(spillers.each_ref()), [10, 10, 10]);
}

#[test]
fn a_merge_yields_only_once_its_sorter_is_gone() {
    let (_tenant, pool) = tenant_and_pool(60 * MIB);
    let sorter = spiller(&pool, "ExternalSorter[0]");
    let merge = consumer(&pool, "ExternalSorterMerge[0]");
    assert_eq!(grow_until_refused([&merge]), [60]);

    merge.free();
    drop(sorter);
    assert_eq!(grow_until_refused([&merge]), [26]);
}

#[test]
fn a_reclaimer_may_drop_a_reservation_of_the_pool_that_is_growing() {
    let (tenant, pool) = tenant_and_pool(1000);
    let cached = consumer(&pool, "cache");
    cached.try_grow(800).unwrap();
    let cached = Mutex::new(Some(cached));
    let _reclaimer = tenant
        .add_reclaimer(move |_| cached.lock().unwrap().take().map_or(0, |it| it.free() as u64));

    let join = consumer(&pool, "join");
    join.try_grow(900).unwrap();
    assert_eq!((pool.reserved(), tenant.used_bytes()), (900, 900));
}

#[test]
fn many_small_growths_make_few_reservations() {
    let (tenant, pool) = tenant_and_pool(MIB);
    let reservation = consumer(&pool, "top");
    (0..MIB / 64).for_each(|_| reservation.try_grow(64).unwrap());
    let usage = tenant.usage(MemoryKind::Host);
    assert_eq!((usage.used_bytes(), usage.count()), (MIB as u64, 16));
}

#[test]
fn racing_consumers_keep_the_figures_exact() {
    let (tenant, pool) = tenant_and_pool(MIB);
    let common = consumer(&pool, "common");
    let race = |seed: usize| {
        let own = consumer(&pool, "own");
        for step in 0..5000 {
            let (part, bytes) = (common.new_empty(), (step * seed * 7919) % (MIB / 2));
            part.grow(bytes / 2);
            _ = own.try_resize(bytes);
        }
        own.resize(1000);
        own
    };
    let kept = thread::scope(|scope| {
        [1, 2, 3, 4].map(|seed| scope.spawn(move || race(seed))).map(|it| it.join().unwrap())
    });
    // A thread may have ended while it still owed bytes, which the next call reserves.
    common.grow(0);
    assert_eq!((pool.reserved(), tenant.used_bytes()), (4000, 4000));
    drop(kept);
    assert_eq!(tenant.used_bytes(), 0);
}
