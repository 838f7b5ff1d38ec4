//! Waiting for room, in a thread and in a task.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use natptr::MemoryKind::Host;
use natptr::prelude::*;
use natptr::{ErrorKind, Reservation, Reserve, Result};

use crate::support::*;

fn poll(wait: &mut Reserve) -> Option<Result<Reservation>> {
    match Pin::new(wait).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(outcome) => Some(outcome),
        Poll::Pending => None,
    }
}

#[track_caller]
fn queued(budget: &Budget, bytes: u64) -> Reserve {
    let mut wait = budget.reserve_async(Host, bytes, LONG);
    assert!(poll(&mut wait).is_none());
    wait
}

#[test]
fn one_waiter_holds_up_nobody_and_small_requests_do_not_starve_it() {
    let (budget, elsewhere) = (limited("waited for", 1000), limited("elsewhere", 1000));
    let mut small: Vec<_> = (0..100).map(|_| BytePointer::new_in(10, &budget).unwrap()).collect();
    std::thread::scope(|threads| {
        let large = threads.spawn(|| BytePointer::new_in_timeout(800, &budget, LONG));
        wait_until(|| budget.usage(Host).waiters() == 1);
        for freed in 1..80 {
            small.pop();
            assert_eq!(refusal(BytePointer::new_in(10, &budget)).set_aside_bytes(), 10 * freed);
            assert!(BytePointer::new_in(1000, &elsewhere).is_ok());
        }
        small.pop();
        let large = large.join().unwrap().unwrap();
        assert_eq!((large.capacity(), budget.used_bytes()), (800, 1000));
    });
}

#[test]
fn waiters_are_served_in_order_of_arrival() {
    let budget = limited("queue", 100);
    let mut held = hold(&budget, 100);
    let (mut large, mut small) = (queued(&budget.child("a"), 60), queued(&budget.child("b"), 10));
    held.shrink(59).unwrap();
    assert!(poll(&mut large).is_none() && poll(&mut small).is_none());
    held.shrink(1).unwrap();
    let large = poll(&mut large).unwrap().unwrap();
    assert!(poll(&mut small).is_none());
    drop(large);
    assert_eq!(poll(&mut small).unwrap().unwrap().bytes(), 10);
}

#[test]
fn room_that_was_free_before_a_wait_stays_open_to_others() {
    let budget = limited("open", 100);
    let _held = hold(&budget, 70);
    let _wait = queued(&budget, 60);
    assert!(budget.reserve(Host, 30).is_ok());
}

#[test]
fn a_deadline_ends_a_wait_with_the_figures() {
    let budget = limited("deadline", 100);
    let _held = hold(&budget, 95);
    let timeout = Duration::from_millis(20);
    let start = Instant::now();
    let in_thread = BytePointer::new_in_timeout(10, &budget, timeout);
    let in_task = runtime().block_on(BytePointer::new_in_async(10, &budget, timeout));
    assert!(start.elapsed() >= 2 * timeout);
    for error in [in_thread.unwrap_err(), in_task.unwrap_err()] {
        assert_eq!(
            (error.kind(), error.refusal().unwrap().used_bytes()),
            (ErrorKind::TimedOut, 95)
        );
    }
    let usage = budget.usage(Host);
    assert_eq!((usage.waiters(), usage.refusals(), usage.used_bytes()), (0, 2, 95));
}

#[test]
fn an_async_waiter_is_woken_by_a_free() {
    let budget = limited("woken", 100);
    let held = hold(&budget, 100);
    let pointer = runtime().block_on(async {
        let waiter = tokio::spawn(BytePointer::new_in_async(100, &budget, Duration::MAX));
        while budget.usage(Host).waiters() == 0 {
            tokio::task::yield_now().await;
        }
        drop(held);
        waiter.await.unwrap().unwrap()
    });
    assert_eq!((pointer.capacity(), budget.used_bytes()), (100, 100));
}

#[test]
fn a_cancelled_wait_leaks_nothing() {
    // Before any bytes are set aside, with some, and after the wait was granted unseen.
    for freed in [0, 30, 100] {
        let budget = limited("cancelled", 100);
        let mut held = hold(&budget, 100);
        let wait = queued(&budget.child("request"), 60);
        held.shrink(freed).unwrap();
        drop(wait);
        assert_eq!((budget.used_bytes(), budget.usage(Host).waiters()), (100 - freed, 0));
        assert!(budget.reserve(Host, freed).is_ok());
        assert_eq!(paths(&budget).len(), 1);
    }
}

#[test]
fn a_cancelled_wait_passes_its_bytes_to_the_next() {
    let budget = limited("passed on", 100);
    let mut held = hold(&budget, 100);
    let (first, mut second) = (queued(&budget, 60), queued(&budget, 30));
    held.shrink(30).unwrap();
    drop(first);
    assert!(poll(&mut second).unwrap().is_ok());
}

#[test]
fn a_wait_follows_changes_of_the_budget() {
    let outcome_after = |change: fn(&Budget)| {
        let budget = limited("changing", 100);
        let _held = hold(&budget, 100);
        let mut wait = queued(&budget, 60);
        change(&budget);
        poll(&mut wait).unwrap().map(|granted| granted.bytes()).map_err(|error| error.kind())
    };
    assert_eq!(outcome_after(|budget| budget.set_limit(Some(160))), Ok(60));
    assert_eq!(outcome_after(|budget| budget.set_limit(Some(59))), Err(ErrorKind::LimitExceeded));
    assert_eq!(outcome_after(|budget| drop(budget.close())), Err(ErrorKind::Closed));
}

#[test]
fn a_request_above_the_limit_does_not_wait() {
    let error = limited("small", 100).reserve_timeout(Host, 101, Duration::MAX).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::LimitExceeded);
}
