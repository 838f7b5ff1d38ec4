//! The tree of budgets: limits, figures, entering, moving, reserving and ending.

use natptr::ErrorKind;
use natptr::MemoryKind::{Device, Host, Pinned};
use natptr::prelude::*;

use crate::support::*;

#[test]
fn a_charge_counts_in_every_ancestor_and_must_fit_each() {
    let process = limited("top", 1000);
    let (tenant, other) = (process.child("tenant"), process.child("other"));
    let request = tenant.child("request");
    tenant.set_limit(Some(600));
    let _held = (BytePointer::new_in(500, &request).unwrap(), hold(&other, 450));

    assert_eq!([&request, &tenant, &other, &process].map(Budget::used_bytes), [500, 500, 450, 950]);
    assert_eq!(refusal(BytePointer::new_in(101, &request)).budget(), "process/top/tenant");
    assert_eq!(refusal(BytePointer::new_in(51, &request)).budget(), "process/top");
    assert!(BytePointer::new_in(50, &request).is_ok());
    assert_eq!([&request, &other, &process].map(|b| b.usage(Host).refusals()), [2, 0, 2]);
}

#[test]
fn each_kind_of_memory_has_its_own_limit() {
    let budget = Budget::root().child("kinds");
    let limits = [(Host, 10), (Pinned, 20), (Device(0), 30), (Device(1), 40)];
    let held = limits.map(|(kind, limit)| {
        budget.set_limit_for(kind, Some(limit));
        budget.reserve(kind, limit).unwrap()
    });
    for ((kind, limit), reservation) in limits.into_iter().zip(held) {
        let refusal = refusal(budget.reserve(kind, 1));
        assert_eq!((refusal.kind(), refusal.used_bytes(), refusal.limit()), (kind, limit, limit));
        assert_eq!(reservation.kind(), kind);
    }
    assert!(budget.reserve(Device(2), MIB).is_ok());
}

#[test]
fn a_limit_that_changes_applies_to_the_next_allocation() {
    let budget = Budget::root().child("changing");
    let _first = BytePointer::new_in(MIB as usize, &budget).unwrap();
    // This leaves the thread with credit, which the new limit must void.
    drop(BytePointer::new_in(4096, &budget));

    budget.set_limit(Some(MIB));
    assert_eq!(refusal(BytePointer::new_in(1, &budget)).limit(), MIB);
    budget.set_limit(Some(MIB + 1));
    assert!(BytePointer::new_in(1, &budget).is_ok());
    budget.set_limit(Some(10));
    assert_eq!(refusal(BytePointer::new_in(1, &budget)).used_bytes(), MIB);
    budget.set_limit(None);
    assert!(BytePointer::new_in(MIB as usize, &budget).is_ok());
}

#[test]
fn used_pending_and_count_are_exact() {
    let budget = Budget::root().child("figures");
    let figures = || {
        let usage = budget.usage(Host);
        (usage.used_bytes(), usage.pending_bytes(), usage.count())
    };
    let _small = BytePointer::new_in(7, &budget).unwrap();
    let mut large = BytePointer::new_in(1000, &budget).unwrap();
    assert_eq!(figures(), (1007, 0, 2));
    let guard = large.read_owned().unwrap();
    large.deallocate();
    assert_eq!(figures(), (1007, 1000, 2));
    drop(guard);
    assert_eq!(figures(), (7, 0, 1));
}

#[test]
fn the_peak_is_within_its_stated_precision() {
    for (size, count) in [(1, 10), (64, 1000), (1000, 10_000), (MIB, 3)] {
        let budget = Budget::root().child("peak");
        for _ in 0..3 {
            drop((0..count).map(|_| hold(&budget, size)).collect::<Vec<_>>());
        }
        let excess = budget.usage(Host).peak_bytes().checked_sub(size * count).unwrap();
        assert!(excess <= (size * count / 16).min(128 << 10), "{excess} over {count} x {size}");
    }
}

#[test]
fn a_thread_enters_budgets_and_a_named_one_wins() {
    let [outer, inner, named] = ["outer", "inner", "named"].map(|name| Budget::root().child(name));
    let in_outer = outer.enter();
    let in_inner = inner.enter();
    let _first = (BytePointer::new(1).unwrap(), BytePointer::new_in(10, &named).unwrap());
    assert_eq!(std::thread::spawn(Budget::current).join().unwrap(), Budget::root());
    drop(in_inner);
    let _second = BytePointer::new(100).unwrap();
    drop(in_outer);
    let _third = BytePointer::new(1000).unwrap();
    assert_eq!([&inner, &named, &outer].map(Budget::used_bytes), [1, 10, 100]);
}

#[test]
fn tasks_on_one_thread_keep_their_own_budgets() {
    async fn allocate_in_turns(size: usize) -> Vec<BytePointer> {
        let mut pointers = Vec::new();
        for _ in 0..3 {
            pointers.push(BytePointer::new(size).unwrap());
            tokio::task::yield_now().await;
        }
        pointers
    }
    let budgets = ["first", "second"].map(|name| Budget::root().child(name));
    let _held = runtime().block_on(async {
        let first = tokio::spawn(allocate_in_turns(1).in_budget(&budgets[0]));
        let second = tokio::spawn(allocate_in_turns(100).in_budget(&budgets[1]));
        tokio::task::yield_now().await;
        assert_eq!(Budget::current(), Budget::root());
        (first.await.unwrap(), second.await.unwrap())
    });
    assert_eq!(budgets.each_ref().map(Budget::used_bytes), [3, 300]);
}

#[test]
fn a_budget_disappears_with_its_last_handle_and_byte() {
    let top = Budget::root().child("ending");
    let request = top.child("tenant").child("request");
    let body = BytePointer::new_in(100, &request).unwrap();
    drop(request);
    assert_eq!(paths(&top).len(), 3);
    std::thread::spawn(|| drop(body)).join().unwrap();
    assert_eq!(paths(&top), ["process/ending"]);

    let request = top.child("request");
    drop(BytePointer::new_in(100, &request));
    assert_eq!(paths(&top).len(), 2);
    drop(request);
    assert_eq!(paths(&top), ["process/ending"]);
}

#[test]
fn child_always_makes_a_budget_and_get_or_create_finds_its_own() {
    let top = Budget::root().child("names");
    let (first, second, tenant) = (top.child("x"), top.child("x"), top.get_or_create("x"));
    assert!(first != second && first != tenant && second != tenant);
    assert_eq!(top.get_or_create("x"), tenant);
    assert_eq!(tenant.parent(), Some(top));
}

#[test]
fn an_idle_tenant_is_kept_while_it_has_a_limit() {
    let top = Budget::root().child("idle");
    top.get_or_create("unlimited");
    for name in ["closed", "lifted", "kept"] {
        top.get_or_create(name).set_limit(Some(5));
    }
    top.get_or_create("closed").close().unwrap();
    top.get_or_create("lifted").set_limit(None);
    assert_eq!(paths(&top), ["process/idle", "process/idle/kept"]);
    assert_eq!(top.get_or_create("kept").limit(), Some(5));
    assert_eq!(top.get_or_create("closed").limit(), None);
}

#[test]
fn tenants_end_with_a_parent_that_nobody_can_reach() {
    let top = Budget::root().child("orphans");
    top.child("job").get_or_create("tenant").get_or_create("user").set_limit(Some(5));
    assert_eq!(paths(&top), ["process/orphans"]);
}

#[test]
fn closing_names_the_leak_and_refuses_later_charges() {
    let tenant = Budget::root().child("closing");
    let request = tenant.child("request");
    let leak = BytePointer::new_in(300, &request).unwrap();
    let error = tenant.close().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Leaked);
    assert!(error.to_string().contains("300 bytes") && error.to_string().contains("request"));
    assert_eq!(BytePointer::new_in(1, &request).unwrap_err().kind(), natptr::ErrorKind::Closed);
    drop(leak);
    assert!(request.reserve(Host, 1).is_err());
    tenant.check_leaks().unwrap();
    assert!(Budget::root().close().is_err());
}

#[test]
fn a_live_allocation_moves_or_stays_where_it_was() {
    let top = limited("moving", 100);
    let (request, cache) = (top.child("request"), top.child("cache"));
    let pointer = BytePointer::new_in(100, &request).unwrap();
    pointer.put(0, 7).unwrap();

    cache.set_limit(Some(99));
    assert_eq!(refusal(pointer.move_to(&cache)).budget(), "process/moving/cache");
    assert_eq!([&request, &cache].map(Budget::used_bytes), [100, 0]);
    cache.set_limit(Some(100));
    // The common ancestor is full, and needs no room for this.
    pointer.move_to(&cache).unwrap();
    assert_eq!([&request, &cache, &top].map(Budget::used_bytes), [0, 100, 100]);
    assert_eq!(pointer.get(0).unwrap(), 7);
    drop(pointer);
    top.check_leaks().unwrap();
}

#[test]
fn a_reservation_grows_shrinks_and_moves() {
    let (budget, other) = (limited("reserving", 100), limited("other", 100));
    let mut reservation = hold(&budget, 60);
    reservation.grow(40).unwrap();
    assert_eq!(refusal(reservation.grow(1)).used_bytes(), 100);
    reservation.shrink(70).unwrap();
    assert_eq!(reservation.shrink(31).unwrap_err().kind(), ErrorKind::InvalidArgument);
    assert_eq!((reservation.bytes(), budget.used_bytes(), budget.usage(Host).count()), (30, 30, 1));

    reservation.move_to(&other).unwrap();
    reservation.resize(90).unwrap();
    assert_eq!([&budget, &other].map(Budget::used_bytes), [0, 90]);
    assert!(reservation.grow(u64::MAX).is_err());
    drop(reservation);
    assert_eq!((other.used_bytes(), other.usage(Host).count()), (0, 0));
}

#[test]
fn a_budget_past_the_depth_limit_refuses() {
    let deepest = (0..Budget::MAX_DEPTH).fold(Budget::root(), |budget, _| budget.child("level"));
    assert!(BytePointer::new_in(1, &deepest).is_ok());
    for levels in [1, 100_000] {
        let too_deep = (0..levels).fold(deepest.clone(), |budget, _| budget.child("level"));
        let error = BytePointer::new_in(1, &too_deep).unwrap_err();
        assert!(error.to_string().contains("more than 16 levels"), "{error}");
    }
    assert_eq!(paths(&deepest).len(), 1);
}
