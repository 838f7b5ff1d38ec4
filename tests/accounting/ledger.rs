//! Cases that are easy to get wrong in the ledger itself.

use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use natptr::ErrorKind;
use natptr::prelude::*;
use natptr::report::Report;

use crate::support::*;

const HOST: MemoryKind = MemoryKind::Host;

fn poll<F: Future>(future: std::pin::Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

#[test]
fn a_waiter_that_its_own_budget_holds_back_does_not_hold_up_the_parent() {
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

    // No other test's deadline may wake the timer's thread.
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

#[test]
fn the_report_says_that_the_c_heap_is_not_charged() {
    let report = Report::take();
    assert_eq!(report.c_heap_bytes(), None);
    assert!(report.to_string().contains("not charged    C heap"), "{report}");
}
