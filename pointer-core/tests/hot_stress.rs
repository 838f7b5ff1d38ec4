//! Threads that keep a block hot, while another guards, copies and releases it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use pointer_core::__internal::{Prepared, prepare_const};
use pointer_core::indexer::{Index, LongIndexer};
use pointer_core::*;

const ROUNDS: usize = 40;
/// Enough calls to turn a block hot, unless many coolings have just been in vain.
const CALLS_TO_HEAT: usize = 70_000;
/// Only a write guard ever stores this, and takes it back before it ends.
const HALF_DONE: i64 = -1;

/// Counts in the thread's own element until the block is released, and returns the count.
fn count_up(indexer: &LongIndexer, thread: usize, calls: &AtomicUsize) -> i64 {
    let mut count = 0;
    loop {
        let seen = indexer.get([1, thread]).inspect(|&seen| assert_eq!(seen, count));
        match seen.and_then(|_| indexer.put([1, thread], count + 1)) {
            Ok(_) => count += 1,
            Err(error) if error.kind() == ErrorKind::Released => return count,
            Err(error) => assert_eq!(error.kind(), ErrorKind::Borrowed),
        }
        if count % 64 == 0 {
            calls.fetch_add(128, Relaxed);
        }
    }
}

/// Stands for a C function that is given the pointer again and again, and reads through it.
#[allow(unsafe_code)]
fn call_until_released(pointer: &LongPointer, calls: &AtomicUsize) {
    for count in 1_usize.. {
        let Ok(mut prepared) = prepare_const::<i64>(pointer, 8, "call") else { return };
        if count % 1024 == 0 {
            calls.fetch_add(1024, Relaxed);
            thread::yield_now();
        }
        // SAFETY: the prepared argument keeps the memory, and nobody writes it.
        assert_eq!(unsafe { prepared.address().cast::<i64>().read_volatile() }, 7);
    }
}

fn disturb(pointer: &LongPointer, round: usize) {
    match round % 4 {
        0 => {
            let mut guard = pointer.write().unwrap();
            let counts = guard.to_vec();
            guard.fill(HALF_DONE);
            thread::yield_now();
            guard.copy_from_slice(&counts);
        }
        1 => {
            let guard = pointer.read().unwrap();
            let counts = guard.to_vec();
            thread::yield_now();
            assert_eq!(std::hint::black_box(&*guard), counts);
        }
        2 => _ = pointer.copy_from(pointer).unwrap(),
        _ => assert!(pointer.shared().unwrap().get(0).is_ok()),
    }
}

#[test]
fn no_access_slips_past_a_guard_or_a_release() {
    let budget = Budget::root().child("elements");
    for round in 0..ROUNDS {
        let (mut pointer, calls) =
            (LongPointer::new_in(2 * 512, &budget).unwrap(), AtomicUsize::new(0));
        let indexer = LongIndexer::create_with(&pointer, Index::new(&[2, 512]).unwrap()).unwrap();
        let wait_until_hot = || {
            let until = calls.load(Relaxed) + CALLS_TO_HEAT;
            while calls.load(Relaxed) < until {
                thread::yield_now();
            }
        };
        // Each round has new threads, which take over the slots of the last round's.
        let counts = thread::scope(|threads| {
            let (indexer, calls) = (&indexer, &calls);
            let counters = [0, 1, 2].map(|at| threads.spawn(move || count_up(indexer, at, calls)));
            wait_until_hot();
            disturb(&pointer, round);
            wait_until_hot();
            pointer.deallocate();
            assert_eq!(budget.used_bytes(), 0);
            counters.map(|counter| counter.join().unwrap())
        });
        assert!(counts.iter().sum::<i64>() > 0);
    }
}

#[test]
fn a_release_frees_after_the_last_call_and_not_before() {
    let budget = Budget::root().child("calls");
    for _ in 0..ROUNDS / 4 {
        let (pointer, calls) = (LongPointer::new_in(512, &budget).unwrap(), AtomicUsize::new(0));
        pointer.put(0, 7).unwrap();
        thread::scope(|threads| {
            let callers = [(); 3].map(|()| threads.spawn(|| call_until_released(&pointer, &calls)));
            while calls.load(Relaxed) < 2 * CALLS_TO_HEAT {
                thread::yield_now();
            }
            pointer.clone().deallocate();
            // ThreadSanitizer sees a join, but not the wait at the end of the scope.
            callers.into_iter().for_each(|caller| caller.join().unwrap());
        });
        assert_eq!(budget.used_bytes(), 0);
    }
}
