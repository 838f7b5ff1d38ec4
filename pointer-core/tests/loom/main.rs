//! Loom's models of the shipped code, through its public API. `.ci/soundness loom` runs them.
//!
//! Loom cannot see a payload, so a `Shadow` stands in for it: each guard and each deallocator
//! touches one, and loom fails if two such touches are not ordered.

#![cfg(loom)]
#![allow(unsafe_code)]

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use loom::cell::UnsafeCell;
use loom::sync::Notify;
use loom::thread;
use pointer_core::*;

const HOST: MemoryKind = MemoryKind::Host;

/// Explores every schedule with up to `preemptions` preemptions, and checks that nothing leaks.
fn model(preemptions: usize, body: fn()) {
    check_settings().unwrap();
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = 100_000;
    builder.check(move || {
        // This also makes the ledger and the wallets, whose making would order the threads.
        drop(Budget::root().reserve(HOST, 1));
        body();
        let usage = Budget::root().usage(HOST);
        assert_eq!((usage.used_bytes(), usage.pending_bytes(), usage.count()), (0, 0, 0));
        assert_eq!(fault_count(), 0);
    });
}

/// Runs the two on different threads.
fn race<A: 'static, B>(first: impl FnOnce() -> A + 'static, second: impl FnOnce() -> B) -> (A, B) {
    let thread = thread::spawn(first);
    let second = second();
    (thread.join().unwrap(), second)
}

/// `std`'s `Arc` and atomic, which loom does not see, so that they order nothing.
#[derive(Clone)]
struct Shadow(Arc<(UnsafeCell<()>, AtomicUsize)>);

// SAFETY: the cell holds nothing, and loom runs its threads one at a time.
unsafe impl Send for Shadow {}

impl Shadow {
    fn read(&self) {
        self.0.0.with(|_| assert_eq!(self.frees(), 0));
    }

    fn write(&self) {
        self.0.0.with_mut(|_| assert_eq!(self.frees(), 0));
    }

    fn frees(&self) -> usize {
        self.0.1.load(Relaxed)
    }
}

fn shadowed() -> (LongPointer, Shadow) {
    #[allow(clippy::arc_with_non_send_sync, reason = "see `Shadow`")]
    let shadow = Shadow(Arc::new((UnsafeCell::new(()), AtomicUsize::new(0))));
    let (mut word, freed) = (vec![0_i64], shadow.clone());
    let mut bare = LongPointer::from_ptr(word.as_mut_ptr());
    bare.set_capacity(1);
    let free = CustomDeallocator::new(move || {
        freed.write();
        drop((word, freed.0.1.fetch_add(1, Relaxed)));
    });
    // SAFETY: the word lives in the deallocator, which does not touch it.
    (unsafe { bare.with_deallocator(free) }.unwrap(), shadow)
}

/// Races two users of one shadowed allocation, which must be freed exactly once in the end.
fn race_on_shadowed<R: 'static>(
    first: fn(LongPointer, &Shadow) -> R,
    second: fn(LongPointer, &Shadow) -> R,
) -> (R, R) {
    let (pointer, shadow) = shadowed();
    let (alias, other) = (pointer.clone(), shadow.clone());
    let outcomes = race(move || first(alias, &other), || second(pointer, &shadow));
    assert_eq!(shadow.frees(), 1);
    outcomes
}

fn read(pointer: LongPointer, shadow: &Shadow) -> bool {
    pointer.read().map(|_guard| shadow.read()).is_ok()
}

fn write(pointer: LongPointer, shadow: &Shadow) -> bool {
    pointer.write().map(|_guard| shadow.write()).is_ok()
}

fn release(pointer: LongPointer, _: &Shadow) -> bool {
    pointer.release_reference()
}

fn limited(parent: &Budget, limit: u64) -> Budget {
    let budget = parent.child("limited");
    budget.set_limit(Some(limit));
    budget
}

mod hot_blocks;

mod state_word {
    use super::*;

    #[test]
    fn a_write_guard_excludes_other_guards() {
        model(3, || assert_ne!(race_on_shadowed(write, write), (false, false)));
        model(3, || assert_ne!(race_on_shadowed(write, read), (false, false)));
        model(3, || assert_eq!(race_on_shadowed(read, read), (true, true)));
    }

    #[test]
    fn a_release_frees_only_after_the_guard() {
        model(3, || assert!(race_on_shadowed(write, release).1));
        model(3, || assert!(race_on_shadowed(read, release).1));
    }

    #[test]
    fn exactly_one_of_two_releases_wins() {
        model(3, || {
            let (first, second) = race_on_shadowed(release, release);
            assert_ne!(first, second);
        });
    }

    #[test]
    fn no_retain_is_lost() {
        model(3, || {
            let pointer = LongPointer::new(1).unwrap();
            let alias = pointer.clone();
            let both = |pointer: &LongPointer| pointer.retain_reference().fill(1).is_ok();
            assert_eq!(race(move || both(&alias), || both(&pointer)), (true, true));
            assert_eq!(pointer.reference_count(), 2);
        });
    }

    #[test]
    fn opposite_copies_do_not_deadlock() {
        model(3, || {
            let mut pointers = [1, 2].map(|value| LongPointer::from_slice(&[value]).unwrap());
            // A copy latches the lower block first, and `malloc` may return the blocks in either
            // order. Loom replays schedules, so each thread must do the same in every run.
            pointers.sort_by_key(LongPointer::address);
            let [one, two] = pointers;
            let (from, to) = (one.clone(), two.clone());
            race(move || _ = to.copy_from(&from).unwrap(), || one.copy_from(&two).unwrap());
            assert_eq!(one.get(0).unwrap(), two.get(0).unwrap());
        });
    }

    #[test]
    fn a_move_and_a_release_refund_the_right_budget() {
        model(3, || {
            let (pointer, budget) = (LongPointer::new(1).unwrap(), Budget::root().child("to"));
            let alias = pointer.clone();
            race(move || alias.close(), || pointer.move_to(&budget).is_ok());
            assert_eq!(budget.used_bytes(), 0);
        });
    }
}

mod handle_count {
    use super::*;

    #[test]
    fn the_last_handle_frees_after_every_use() {
        // No latch orders these reads, so the count alone must.
        fn look(pointer: LongPointer, shadow: &Shadow) {
            let copy = pointer.clone();
            drop(pointer);
            shadow.read();
            drop(copy);
        }
        model(4, || _ = race_on_shadowed(look, look));
    }

    #[test]
    fn following_a_field_keeps_its_target_through_an_overwrite() {
        model(3, || {
            let (table, (target, shadow)) = (PointerPointer::new(1).unwrap(), shadowed());
            let alias = table.put(0, &target).unwrap().clone();
            drop(target);
            race(move || alias.zero().is_ok(), || read(table.get_as(0).unwrap(), &shadow));
            assert_eq!(shadow.frees(), 1);
        });
    }

    #[test]
    fn a_scope_releases_what_another_thread_attaches() {
        model(3, || {
            let (scope, (pointer, shadow)) = (PointerScope::open().handle(), shadowed());
            let (handle, alias) = (scope.clone(), pointer.clone());
            race(move || _ = handle.attach(&alias).unwrap(), || scope.close());
            scope.close();
            assert_eq!((pointer.is_null(), shadow.frees()), (true, 1));
        });
    }
}

mod credit {
    use super::*;

    /// Leaves the calling thread with credit, and then asks for `bytes`.
    fn with_credit(budget: &Budget, bytes: u64) -> Result<Reservation> {
        drop(budget.reserve(HOST, 10));
        budget.reserve(HOST, bytes)
    }

    #[test]
    fn what_fits_is_never_refused() {
        model(2, || {
            let budget = limited(&Budget::root(), 100);
            let other = budget.child("other");
            let both = race(move || with_credit(&other, 10), || with_credit(&budget, 90));
            assert!(both.0.is_ok() && both.1.is_ok());
            assert_eq!(budget.used_bytes(), 100);
        });
    }

    #[test]
    fn the_limit_is_never_passed() {
        model(2, || {
            let budget = limited(&Budget::root(), 100);
            let other = budget.clone();
            let both = race(move || with_credit(&other, 10), || with_credit(&budget, 91));
            assert!(both.0.is_err() || both.1.is_err());
            assert!(budget.usage(HOST).peak_bytes() <= 100);
        });
    }

    #[test]
    fn a_lowered_limit_voids_credit() {
        model(2, || {
            let budget = limited(&Budget::root(), 100);
            let other = budget.clone();
            race(move || other.set_limit(Some(5)), || drop(with_credit(&budget, 10)));
            assert!(budget.reserve(HOST, 10).is_err());
        });
    }

    #[test]
    fn a_budget_goes_with_its_last_handle_and_byte() {
        model(2, || {
            let budget = Budget::root().get_or_create("tenant");
            let paid = [1, 2].map(|bytes| budget.reserve(HOST, bytes).unwrap());
            race(move || drop(paid), || drop(budget));
            assert_eq!(Budget::root().get_or_create("tenant").usage(HOST).peak_bytes(), 0);
        });
    }
}

mod waiters {
    use super::*;

    /// Waits with no deadline, so that a lost wake-up is a deadlock, which loom reports.
    fn wait_for(budget: &Budget, bytes: u64) -> Result<Reservation> {
        struct Signal(Notify);

        impl Wake for Signal {
            fn wake(self: Arc<Self>) {
                self.0.notify();
            }
        }

        let signal = Arc::new(Signal(Notify::new()));
        let waker = Waker::from(Arc::clone(&signal));
        let mut wait = pin!(budget.reserve_async(HOST, bytes, Duration::MAX));
        loop {
            match wait.as_mut().poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(outcome) => return outcome,
                Poll::Pending => signal.0.wait(),
            }
        }
    }

    fn full_budget() -> (Budget, [Reservation; 2]) {
        let budget = limited(&Budget::root(), 100);
        let halves = [50, 50].map(|bytes| budget.reserve(HOST, bytes).unwrap());
        (budget, halves)
    }

    #[test]
    fn a_refund_always_reaches_the_waiter() {
        model(2, || {
            let (budget, halves) = full_budget();
            race(move || drop(halves), || drop(wait_for(&budget.child("below"), 100).unwrap()));
        });
    }

    #[test]
    fn two_waiters_are_served_in_turn() {
        model(1, || {
            let (budget, halves) = full_budget();
            let other = budget.clone();
            let waiter = thread::spawn(move || drop(wait_for(&other, 60).unwrap()));
            race(move || drop(halves), || drop(wait_for(&budget, 70).unwrap()));
            waiter.join().unwrap();
        });
    }

    #[test]
    fn freed_bytes_are_set_aside_once_the_usage_shows_the_waiter() {
        model(2, || {
            let (budget, [mut freed, _kept]) = full_budget();
            let mut wait = Box::pin(budget.reserve_async(HOST, 100, Duration::MAX));
            let _still_waiting = race(
                move || {
                    let mut context = Context::from_waker(Waker::noop());
                    assert!(wait.as_mut().poll(&mut context).is_pending());
                    wait
                },
                || {
                    if budget.usage(HOST).waiters() == 1 {
                        freed.shrink(50).unwrap();
                        assert!(budget.reserve(HOST, 50).is_err());
                    }
                },
            );
        });
    }

    #[test]
    fn a_cancelled_wait_keeps_nothing() {
        model(2, || {
            let (budget, halves) = full_budget();
            race(
                move || drop(halves),
                || {
                    let wait = pin!(budget.reserve_async(HOST, 100, Duration::MAX));
                    drop(wait.poll(&mut Context::from_waker(Waker::noop())));
                },
            );
            drop(budget.reserve(HOST, 100).unwrap());
        });
    }

    #[test]
    fn closing_the_budget_or_raising_its_limit_ends_the_wait() {
        model(2, || {
            let (budget, _halves) = full_budget();
            let other = budget.clone();
            race(move || other.close().is_err(), || wait_for(&budget, 1).unwrap_err());
        });
        model(2, || {
            let (budget, _halves) = full_budget();
            let other = budget.clone();
            race(move || other.set_limit(Some(101)), || drop(wait_for(&budget, 1).unwrap()));
        });
    }
}

#[test]
fn a_snapshot_reads_a_holders_bytes_with_their_count() {
    model(2, || {
        let budget = Budget::root().child("watched");
        let (other, _held) = (budget.clone(), budget.reserve(HOST, 8).unwrap());
        let watched = extend::service::Observed::new(&budget);
        let read = || watched.without_loans(|| watched.holders().collect::<Vec<_>>());
        let (_more, seen) = race(move || other.reserve(HOST, 8).unwrap(), read);
        assert!(matches!((seen[0].bytes, seen[0].count), (8, 1) | (16, 2)));
    });
}

mod heap {
    use std::alloc::{GlobalAlloc, Layout, System};

    use pointer_core::heap::BudgetAllocator;

    use super::*;

    /// Not the global allocator, which loom itself needs.
    static HEAP: BudgetAllocator = BudgetAllocator::new(System);

    struct Allocation(*mut u8, Layout);

    fn allocate(budget: &Budget, bytes: usize) -> Allocation {
        let (layout, _entered) = (Layout::array::<u8>(bytes).unwrap(), budget.enter());
        // SAFETY: no size here is 0.
        Allocation(unsafe { HEAP.alloc(layout) }, layout)
    }

    impl Drop for Allocation {
        fn drop(&mut self) {
            // SAFETY: the memory came from this allocator, with this layout.
            unsafe { HEAP.dealloc(self.0, self.1) };
            // A modelled thread has no exit hook. Reading a figure hands its refunds in.
            Budget::root().usage(MemoryKind::Pinned);
        }
    }

    #[test]
    fn a_refund_reaches_the_ancestors_of_a_budget_that_is_ending() {
        model(3, || {
            let tenant = Budget::root().child("tenant");
            let request = tenant.child("request");
            let allocation = allocate(&request, 10);
            let replace = || {
                drop(request);
                let next = tenant.child("next");
                (allocate(&next, 7), next)
            };
            let (_, (_allocation, next)) = race(move || drop(allocation), replace);
            assert_eq!((tenant.used_bytes(), next.used_bytes()), (32, 32));
        });
    }

    #[test]
    fn a_recall_that_races_with_the_end_of_a_batch_takes_the_credit_once() {
        model(2, || {
            let budget = Budget::root().child("tenant");
            let other = budget.clone();
            let (_allocation, seen) = race(move || allocate(&other, 10), || budget.used_bytes());
            assert!(seen <= 32 + (64 << 10) && budget.used_bytes() == 32);
        });
    }

    #[test]
    fn a_check_that_races_with_an_overdraft_does_not_hide_it() {
        model(3, || {
            let budget = limited(&Budget::root(), 100);
            let other = budget.clone();
            let _allocation = race(move || allocate(&other, 101), || budget.check().is_ok());
            assert!(budget.check().is_err());
        });
    }

    #[test]
    fn an_allocation_and_a_reservation_that_do_not_both_fit_are_noticed() {
        model(2, || {
            let budget = limited(&Budget::root(), 100);
            budget.check().unwrap();
            let other = budget.clone();
            let (_allocation, paid) =
                race(move || allocate(&other, 60), || budget.reserve(HOST, 60));
            assert_eq!(budget.check().is_ok(), paid.is_err());
        });
    }
}

#[test]
fn a_watch_upgrades_or_not_while_the_last_handle_goes() {
    model(3, || {
        let (pointer, shadow) = shadowed();
        let (watch, seen) = (extend::Watch::new(&pointer).unwrap(), shadow.clone());
        race(move || watch.upgrade().map(|_found| seen.read()), || drop(pointer));
        assert_eq!(shadow.frees(), 1);
    });
}
