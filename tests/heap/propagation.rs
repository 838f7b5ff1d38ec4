//! Work keeps its budget on other threads, each way with one call.

use natptr::in_current_budget;
use natptr::prelude::*;

use crate::support::*;

/// Checks that the mebibyte which `spawn` has allocated elsewhere is charged to the spawner.
#[track_caller]
fn assert_is_charged<T>(spawn: impl FnOnce() -> T) {
    let budget = tenant();
    let _kept = inside(&budget, spawn);
    assert!((MIB..MIB + 100_000).contains(&budget.used_bytes()), "{}", budget.used_bytes());
}

#[test]
fn through_threads_and_tokio() {
    let runtime = runtime();
    assert_is_charged(|| std::thread::spawn(in_current_budget(|| bytes(MIB))).join());
    assert_is_charged(|| {
        runtime.block_on(runtime.spawn_blocking(in_current_budget(|| bytes(MIB))))
    });
    let halves = async {
        let first = bytes(MIB / 2);
        tokio::task::yield_now().await;
        (first, bytes(MIB / 2))
    };
    assert_is_charged(|| runtime.block_on(runtime.spawn(halves.in_current_budget())));
}

#[test]
fn tasks_that_share_a_thread_pay_only_for_their_own_allocations() {
    let (runtime, budgets) = (runtime(), [tenant(), tenant(), tenant()]);
    let work = |size| async move {
        let mut allocations = [const { Vec::new() }; 20];
        for allocation in &mut allocations {
            *allocation = bytes(size);
            tokio::task::yield_now().await;
        }
        allocations
    };
    let tasks = [0, 1, 2].map(|at| runtime.spawn(work(10_000 << at).in_budget(&budgets[at])));
    let _kept = tasks.map(|task| runtime.block_on(task).unwrap());
    // The executor's list of tasks that yielded belongs to whichever task yields first.
    assert_eq!(budgets.map(|budget| budget.used_bytes() / 1000), [200, 400, 800]);
}

#[cfg(feature = "rayon")]
#[test]
fn through_rayon() {
    use rayon::prelude::*;

    let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
    let (items, allocation) = (|| (0..256).into_par_iter(), |_| bytes(MIB / 256));
    rayon::join(|| (), || ());
    assert_is_charged(|| items().in_current_budget().map(allocation).collect::<Vec<_>>());
    assert_is_charged(|| items().map(allocation).in_current_budget().collect::<Vec<_>>());
    assert_is_charged(|| {
        (0..256).par_bridge().in_current_budget().map(allocation).collect::<Vec<_>>()
    });
    assert_is_charged(|| {
        items().map(allocation).in_current_budget().zip(items()).collect::<Vec<_>>()
    });
    assert_is_charged(|| pool.install(in_current_budget(|| bytes(MIB))));
    assert!(rayon::broadcast(|_| Budget::current()).iter().all(|it| *it == Budget::root()));
}
