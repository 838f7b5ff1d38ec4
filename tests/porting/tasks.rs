//! Scopes that follow an async task. The tests are the executor.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};
use std::thread;

use natptr::Result;
use natptr::prelude::*;

fn poll<F: Future>(task: Pin<&mut F>) -> Option<F::Output> {
    match task.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    }
}

async fn pause() {
    let mut has_paused = false;
    poll_fn(
        |_| if std::mem::replace(&mut has_paused, true) { Poll::Ready(()) } else { Poll::Pending },
    )
    .await;
}

/// Allocates before and after a pause. Only the second pointer is retained.
async fn work(value: i32) -> Result<(IntPointer, IntPointer)> {
    let scratch = IntPointer::from_slice(&[value])?;
    pause().await;
    let result = IntPointer::from_slice(&[scratch.get(0)? * 10])?;
    result.retain_reference();
    Ok((scratch, result))
}

#[test]
fn two_tasks_on_one_thread_keep_their_pointers_apart() -> Result<()> {
    let (mut first, mut second) = (pin!(work(1).in_scope()), pin!(work(2).in_scope()));
    assert!(poll(first.as_mut()).is_none() && poll(second.as_mut()).is_none());
    let between = IntPointer::new(1)?;
    assert_eq!((PointerScope::inner(), between.reference_count()), (None, 0));

    for (task, expected) in [(first, 10), (second, 20)] {
        let (scratch, result) = poll(task).unwrap()?;
        assert!(scratch.is_null());
        assert_eq!((result.get(0)?, result.reference_count()), (expected, 1));
    }
    assert!(!between.is_null());
    Ok(())
}

#[test]
fn a_scope_and_a_budget_follow_their_task_across_threads() -> Result<()> {
    let budget = Budget::root().child("task");
    let mut task = Box::pin(work(3).in_scope().in_budget(&budget));
    thread::scope(|threads| _ = threads.spawn(|| assert!(poll(task.as_mut()).is_none())));
    assert_eq!(budget.used_bytes(), 4);

    let finish = move || {
        let _of_the_thread = PointerScope::open();
        poll(task.as_mut()).unwrap()
    };
    let (scratch, result) = thread::spawn(finish).join().unwrap()??;
    assert_eq!((scratch.is_null(), result.get(0)?, budget.used_bytes()), (true, 30, 4));
    Ok(())
}

#[test]
fn a_scope_opened_inside_a_task_is_suspended_with_it() -> Result<()> {
    let task = async {
        let inner = PointerScope::open();
        pause().await;
        let held = IntPointer::new(1)?;
        assert_eq!(PointerScope::iter().count(), 2);
        drop(inner);
        Result::<_>::Ok(held.is_null())
    };
    let mut task = pin!(task.in_scope());
    assert!(poll(task.as_mut()).is_none());
    assert_eq!(PointerScope::inner(), None);
    assert!(poll(task).unwrap()?);
    Ok(())
}

#[test]
fn a_task_scope_takes_only_its_types() -> Result<()> {
    let task = async { Result::<_>::Ok((IntPointer::new(1)?, FloatPointer::new(1)?)) };
    let (taken, passed) = poll(pin!(task.in_scope_for(&[IntPointer::class()]))).unwrap()?;
    assert_eq!((taken.is_null(), passed.reference_count()), (true, 0));
    Ok(())
}

#[test]
fn a_task_that_is_cancelled_or_panics_releases_its_pointers() {
    for is_cancelled in [true, false] {
        let mut leaked = IntPointer::null();
        let task = async {
            leaked = IntPointer::new(1).unwrap();
            pause().await;
            panic!("the task fails");
        };
        let mut task = Box::pin(task.in_scope());
        assert!(poll(task.as_mut()).is_none());
        assert!(is_cancelled || catch_unwind(AssertUnwindSafe(|| poll(task.as_mut()))).is_err());
        assert_eq!(PointerScope::inner(), None);
        drop(task);
        assert_eq!((leaked.is_null(), leaked.capacity()), (true, 1));
    }
}
