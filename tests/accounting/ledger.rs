//! Cases that are easy to get wrong in the ledger itself.

use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use natptr::ErrorKind;
use natptr::prelude::*;
use natptr::report::{Report, Snapshot};

use crate::support::*;

const HOST: MemoryKind = MemoryKind::Host;

fn poll<F: Future>(future: std::pin::Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

#[test]
fn a_waiter_that_its_own_budget_holds_back_does_not_block_the_parent() {
    let parent = limited("parent", 1000);
    let (a, b) = (parent.child("a"), parent.child("b"));
    a.set_limit(Some(500));
    let held_by_b = hold(&b, 900);
    let mut a_waits = pin!(a.reserve_async(HOST, 500, LONG));
    assert!(poll(a_waits.as_mut()).is_pending());
    let held_by_a = hold(&a, 1);
    let mut b_waits = pin!(b.reserve_async(HOST, 200, LONG));
    assert!(poll(b_waits.as_mut()).is_pending());

    drop(held_by_b);
    assert!(matches!(poll(b_waits), Poll::Ready(Ok(_))));
    assert!(poll(a_waits.as_mut()).is_pending());
    drop(held_by_a);
    assert!(matches!(poll(a_waits), Poll::Ready(Ok(_))));
}

#[test]
fn a_short_wait_that_begins_after_a_long_one_ends_first() {
    struct Signal(mpsc::Sender<()>);

    impl Wake for Signal {
        fn wake(self: Arc<Self>) {
            _ = self.0.send(());
        }
    }

    // No other test's alarm may wake the timer's thread.
    alone(|| {
        let budget = limited("full", 10);
        let _held = hold(&budget, 10);
        let mut long = pin!(budget.reserve_async(HOST, 1, Duration::from_secs(3600)));
        assert!(poll(long.as_mut()).is_pending());
        // The timer's thread goes to sleep meanwhile.
        std::thread::sleep(Duration::from_millis(200));

        let (sender, woken) = mpsc::channel();
        let waker = Waker::from(Arc::new(Signal(sender)));
        let mut short = pin!(budget.reserve_async(HOST, 1, Duration::from_millis(50)));
        let outcome = loop {
            match short.as_mut().poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(outcome) => break outcome,
                Poll::Pending => woken.recv_timeout(LONG).unwrap(),
            }
        };
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::TimedOut);
        assert!(poll(long).is_pending());
    });
}

#[test]
fn untrack_refunds_the_spare_capacity_of_an_adopted_vector() {
    let budget = Budget::root().child("adopted");
    let _entered = budget.enter();
    let mut values = Vec::<i32>::with_capacity(1000);
    values.push(7);
    let mut pointer = IntPointer::from_vec(values).unwrap();
    assert_eq!((budget.used_bytes(), pointer.capacity()), (4000, 1));
    pointer.untrack();
    assert_eq!((budget.used_bytes(), budget.usage(HOST).count()), (0, 0));
    pointer.deallocate();
    assert_eq!((budget.used_bytes(), budget.usage(HOST).count()), (0, 0));
}

#[test]
fn a_refusal_runs_no_reclaimer_of_another_tenant() {
    let parent = Budget::root().child("parent");
    let calls = Arc::new(AtomicU64::new(0));
    let with_reclaimer = |number| {
        let (tenant, calls) = (parent.child("tenant"), Arc::clone(&calls));
        let reclaim = move |_: &natptr::Pressure| {
            calls.fetch_add(number, Relaxed);
            0
        };
        (tenant.add_reclaimer(reclaim), tenant)
    };
    let tenants: Vec<_> = (1..=100).map(with_reclaimer).collect();
    tenants[41].1.set_limit(Some(10));
    let _held = hold(&tenants[41].1, 10);
    refusal(tenants[41].1.reserve(HOST, 1));
    assert_eq!(calls.load(Relaxed), 42);
}

fn heap_bytes() -> u64 {
    Report::take().rust_heap_bytes().unwrap()
}

#[test]
fn a_long_name_is_not_repeated_for_each_budget_below_it() {
    alone(|| {
        let name = "n".repeat(100_000);
        let tenant = Budget::root().child(&name);
        assert_ne!(tenant.path(), Budget::root().child(name.clone() + "!").path());
        let empty = Snapshot::of(&tenant);
        let _held: Vec<_> = (0..10_000).map(|at| hold(&tenant.child(at.to_string()), 1)).collect();

        let before = heap_bytes();
        let snapshot = Snapshot::of(&tenant);
        let (difference, table) = (snapshot.since(&empty), snapshot.to_string());
        assert!(heap_bytes() - before < 30 * MIB);
        assert_eq!((snapshot.budgets()[0].name(), difference.budgets().len()), (&*name, 10_001));
        assert_eq!(table.lines().count(), 10_002);
    });
}

#[cfg(feature = "json")]
#[test]
fn a_long_path_in_a_saved_snapshot_is_kept_once() {
    alone(|| {
        let usage = (0..10_000).map(|ordinal| {
            format!(
                r#"{{"kind":"device{ordinal}","used_bytes":1,"pending_bytes":0,"cached_bytes":0,
                "peak_bytes":1,"count":1,"refusals":0,"waiters":0}}"#
            )
        });
        let (path, usage) = ("p".repeat(100_000), usage.collect::<Vec<_>>().join(","));
        let saved = format!(
            r#"{{"format":"natptr","version":1,"taken_at_unix_ms":0,"call_sites":[],
            "budgets":[{{"id":0,"name":"n","path":"{path}","usage":[{usage}]}}]}}"#
        );
        let (empty, before) = (Snapshot::of(&Budget::root().child("empty")), heap_bytes());
        let snapshot = Snapshot::from_json(&saved).unwrap();
        let difference = snapshot.since(&empty);
        assert!(heap_bytes() - before < 10 * MIB);
        assert_eq!(
            (difference.budgets().len(), difference.budgets()[0].budget()),
            (10_000, &*path)
        );
        assert!((difference.to_string().len() as u64) < 50 * MIB);
    });
}

#[test]
fn the_report_says_that_the_c_heap_is_not_charged() {
    let report = Report::take();
    assert_eq!(report.c_heap_bytes(), None);
    assert!(report.to_string().contains("not charged    C heap"), "{report}");
}
