//! Deallocators, reclaimers, callbacks and wakers that panic or re-enter.

use std::cell::RefCell;
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use natptr::prelude::*;
use natptr::{CustomDeallocator, EnteredBudget, ErrorKind, Reclaimer, Reserve, Result};

use crate::support::{
    adopted, isolated, limited, stall_deallocator_thread, totals, used_and_pending,
};

/// Checks that there were `count` faults, all of them panics of `what`.
#[track_caller]
fn expect_panics(what: &str, count: usize) {
    let faults = natptr::take_faults();
    assert_eq!(faults.len(), count, "{faults:?}");
    for fault in faults {
        assert_eq!(fault.kind(), ErrorKind::Panicked);
        assert!(fault.to_string().contains(what), "{fault}");
    }
}

struct PanicsOnDrop;

impl Drop for PanicsOnDrop {
    fn drop(&mut self) {
        panic!("on purpose");
    }
}

#[test]
fn a_deallocator_that_panics_is_reported_and_refunded() {
    isolated(|| {
        let doomed = || adopted(100, CustomDeallocator::new(|| panic!("on purpose")));
        drop(doomed()?);
        doomed()?.close();
        drop(doomed()?.read_owned().inspect(|_| assert_eq!(totals(), (100, 1)))?);
        drop(adopted(100, CustomDeallocator::blocking(|| panic!("on purpose")))?);
        drop(adopted(100, CustomDeallocator::new(|| std::panic::panic_any(PanicsOnDrop)))?);
        natptr::deallocate_references();
        expect_panics("a deallocator", 5);

        let scope = PointerScope::open();
        let members = [BytePointer::new(1)?, doomed()?, BytePointer::new(1)?];
        let unwound = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            let _closed_while_unwinding = scope;
            panic!("on purpose");
        }));
        assert!(unwound.is_err() && members.iter().all(Pointer::is_null));
        expect_panics("a deallocator", 1);

        natptr::set_max_bytes(Some(99));
        assert_eq!(doomed().unwrap_err().kind(), ErrorKind::LimitExceeded);
        expect_panics("a deallocator", 1);
        assert_eq!(totals(), (0, 0));
        Ok(())
    });
}

#[test]
fn a_deallocator_may_use_its_own_pointer_scope_and_budget() {
    isolated(|| {
        for may_block in [false, true] {
            let scope = PointerScope::open();
            let (own, handle) = (Arc::new(OnceLock::<BytePointer>::new()), scope.handle());
            let (seen, has_run) = (Arc::clone(&own), Arc::new(OnceLock::new()));
            let mark = Arc::clone(&has_run);
            let reenter = move || {
                let mut own = seen.get().unwrap().clone();
                assert_eq!(own.get(0).unwrap_err().kind(), ErrorKind::Released);
                own.deallocate();
                handle.attach(&BytePointer::new(5000).unwrap()).unwrap().close();
                assert_eq!(natptr::total_bytes(), 100, "the refund follows the free");
                natptr::deallocate_references();
                mark.set(()).unwrap();
            };
            let make = if may_block { CustomDeallocator::blocking } else { CustomDeallocator::new };
            own.set(adopted(100, make(reenter))?).unwrap();
            drop(scope);
            natptr::deallocate_references();
            expect_panics("", 0);
            assert_eq!((has_run.get(), totals()), (Some(&()), (0, 0)));
        }
        Ok(())
    });
}

#[test]
fn many_queued_frees_that_each_drain_the_queue_need_no_deep_stack() {
    isolated(|| {
        let stalled = stall_deallocator_thread(1)?;
        for _ in 0..50_000 {
            drop(adopted(1, CustomDeallocator::blocking(natptr::deallocate_references))?);
        }
        drop(stalled);
        natptr::deallocate_references();
        assert_eq!(totals(), (0, 0));
        Ok(())
    });
}

#[test]
fn a_reclaimer_that_panics_does_not_stop_the_next() {
    isolated(|| {
        let budget = limited(100);
        let cached = BytePointer::new_in(100, &budget)?;
        let _first = budget.add_reclaimer(|_| panic!("on purpose"));
        let _second = budget.add_reclaimer(move |_| 100 * u64::from(cached.release_reference()));
        let _pointer = BytePointer::new_in(60, &budget)?;
        expect_panics("a reclaimer", 1);
        assert_eq!(BytePointer::new_in(60, &budget).unwrap_err().kind(), ErrorKind::LimitExceeded);
        expect_panics("a reclaimer", 1);
        assert_eq!(totals(), (60, 1));
        Ok(())
    });
}

#[test]
fn a_reclaimer_that_allocates_starts_no_second_round() -> Result<()> {
    let budget = limited(100);
    let _full = BytePointer::new_in(100, &budget)?;
    let (own, refusals) = (budget.clone(), Arc::new(AtomicUsize::new(0)));
    let counted = Arc::clone(&refusals);
    let _reclaimer = budget.add_reclaimer(move |_| {
        drop(own.add_reclaimer(|_| 0));
        counted.fetch_add(BytePointer::new_in(1, &own).is_err().into(), Relaxed);
        0
    });
    assert_eq!(BytePointer::new_in(1, &budget).unwrap_err().kind(), ErrorKind::LimitExceeded);
    assert_eq!((refusals.load(Relaxed), budget.used_bytes()), (1, 100));
    Ok(())
}

#[test]
fn a_reclaimer_may_remove_itself_even_if_its_drop_panics() {
    isolated(|| {
        let budget = limited(100);
        let cached = (BytePointer::new_in(100, &budget)?, PanicsOnDrop);
        let registration = Arc::new(Mutex::new(None::<Reclaimer>));
        let own = Arc::clone(&registration);
        *registration.lock().unwrap() = Some(budget.add_reclaimer(move |_| {
            let (pointer, _) = &cached;
            own.lock().unwrap().take();
            100 * u64::from(pointer.release_reference() && size_of_val(&cached) > 0)
        }));
        drop(BytePointer::new_in(60, &budget)?);
        expect_panics("a reclaimer", 1);
        assert_eq!(totals(), (0, 0));
        Ok(())
    });
}

#[test]
fn a_reclaimer_may_leave_the_budget_that_is_being_charged() -> Result<()> {
    thread_local! {
        static ENTERED: RefCell<Option<EnteredBudget>> = const { RefCell::new(None) };
    }
    let tenant = limited(100);
    let cached = BytePointer::new_in(100, &tenant)?;
    let _reclaimer = tenant.add_reclaimer(move |_| {
        ENTERED.take();
        100 * u64::from(cached.release_reference())
    });
    ENTERED.set(Some(tenant.child("request").enter()));
    let pointer = BytePointer::new(60)?;
    assert_eq!(tenant.used_bytes(), 60);
    drop(pointer);
    tenant.check_leaks()
}

type Callback = FunctionPointer<unsafe extern "C" fn(i32) -> i32>;

fn call(callback: &Callback, argument: i32) -> Result<i32> {
    // SAFETY: every callback here is a closure of this type.
    unsafe { callback.call(argument) }
}

#[test]
fn a_callback_that_panics_returns_its_fallback() {
    isolated(|| {
        let inverse = Callback::new(-1, |divisor| 100 / divisor)?;
        assert_eq!((call(&inverse, 0)?, call(&inverse, 4)?), (-1, 25));
        expect_panics("a callback", 1);
        drop(inverse);
        assert_eq!(totals(), (0, 0));
        Ok(())
    });
}

#[test]
fn a_callback_may_call_and_release_itself() -> Result<()> {
    let own = Arc::new(OnceLock::<Callback>::new());
    let seen = Arc::clone(&own);
    let factorial = Callback::new(-1, move |n| {
        let own = seen.get().unwrap();
        if n > 0 { n * call(own, n - 1).unwrap() } else { own.release_reference().into() }
    })?;
    own.set(factorial.clone()).unwrap();
    assert_eq!(call(&factorial, 5)?, 120);
    assert_eq!(call(&factorial, 5).unwrap_err().kind(), ErrorKind::Released);
    assert_eq!(Arc::strong_count(&own), 1, "the closure goes when its last call ends");
    Ok(())
}

/// Queues a wait for `bytes`, whose waker runs `on_wake`.
fn wait_with(budget: &Budget, bytes: u64, on_wake: impl Fn() + Send + Sync + 'static) -> Reserve {
    struct OnWake<F>(F);

    impl<F: Fn()> Wake for OnWake<F> {
        fn wake(self: Arc<Self>) {
            self.0();
        }
    }

    let mut wait = budget.reserve_async(MemoryKind::Host, bytes, Duration::MAX);
    let waker = Waker::from(Arc::new(OnWake(on_wake)));
    assert!(Pin::new(&mut wait).poll(&mut Context::from_waker(&waker)).is_pending());
    wait
}

#[test]
fn a_waker_that_panics_harms_neither_the_free_nor_the_next_waiter() {
    isolated(|| {
        let budget = limited(100);
        let full = BytePointer::new_in(100, &budget)?;
        let was_woken = Arc::new(OnceLock::new());
        let mark = Arc::clone(&was_woken);
        let first = wait_with(&budget, 50, || panic!("on purpose"));
        let second = wait_with(&budget, 50, move || mark.set(()).unwrap());
        drop(full);
        expect_panics("a waker", 1);
        assert_eq!((was_woken.get(), used_and_pending(&budget)), (Some(&()), (100, 0)));
        drop((first, second));
        assert_eq!(totals(), (0, 0));
        Ok(())
    });
}

#[test]
fn a_waker_may_use_the_pointer_whose_move_woke_it() {
    isolated(|| {
        let budget = limited(100);
        let moved = BytePointer::new_in(100, &budget)?;
        let alias = moved.clone();
        let _wait = wait_with(&budget, 50, move || _ = alias.put(0, 7).unwrap());
        moved.move_to(&Budget::root())?;
        assert_eq!((moved.get(0)?, budget.used_bytes(), totals()), (7, 50, (150, 2)));
        Ok(())
    });
}
