//! Threads that race at a limit.

use std::sync::Barrier;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use natptr::MemoryKind::Host;
use natptr::prelude::*;

use crate::support::*;

const THREADS: u64 = 8;

/// How many of `native` steps to run. Under QEMU, all of them would take ten minutes.
fn steps(native: u64) -> u64 {
    if std::env::var_os("NATPTR_TEST_EMULATOR").is_some() { native / 20 } else { native }
}

/// Runs `body` on all threads at once, each with its number and its own budget below `budget`.
fn race<R: Send>(budget: &Budget, body: impl Fn(u64, &Budget) -> R + Sync) -> Vec<R> {
    let start = Barrier::new(THREADS as usize);
    let run = |number| {
        start.wait();
        body(number, &budget.child("thread"))
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|number| scope.spawn(move || run(number))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn racing_threads_fill_a_limit_to_the_byte() {
    for _ in 0..10 {
        let budget = limited("filled", 64 * 20_000);
        let held = race(&budget, |_, own| {
            std::iter::from_fn(|| BytePointer::new_in(64, own).ok()).collect::<Vec<_>>()
        });
        assert_eq!(held.iter().map(Vec::len).sum::<usize>(), 20_000);
    }
}

#[test]
fn nothing_that_fits_is_refused() {
    const SHARE: u64 = 64 << 10;
    let budget = limited("exactly enough", THREADS * SHARE);
    let all_full = Barrier::new(THREADS as usize);
    let refusals = race(&budget, |number, own| {
        let mut refusals = 0;
        for round in 0..400 {
            let size = SHARE >> ((number + round) % 8);
            let share: Vec<_> = (0..SHARE / size).map(|_| own.reserve(Host, size)).collect();
            refusals += share.iter().filter(|outcome| outcome.is_err()).count();
            // Now and then the last free byte is needed, whichever thread has it as credit.
            if round % 4 == 0 {
                all_full.wait();
            }
        }
        refusals
    });
    assert_eq!(refusals, [0; THREADS as usize]);
    let usage = budget.usage(Host);
    assert_eq!((usage.used_bytes(), usage.peak_bytes()), (0, THREADS * SHARE));
}

#[test]
fn a_contested_limit_is_never_exceeded_and_every_refusal_is_due() {
    const LIMIT: u64 = 256 << 10;
    let budget = limited("contested", LIMIT);
    // Raised after a charge and lowered before its refund, so never above the truth.
    let live = AtomicU64::new(0);
    let refusals = race(&budget, |number, own| {
        let (mut held, mut refusals) = (Vec::new(), 0);
        for step in 0..steps(20_000) {
            let size = 1 + (step * 7919 + number * 104_729) % 8192;
            match BytePointer::new_in(size as usize, own) {
                Ok(pointer) => {
                    assert!(live.fetch_add(size, SeqCst) + size <= LIMIT);
                    held.push((size, pointer));
                }
                Err(error) => {
                    let used = error.refusal().unwrap().used_bytes();
                    assert!(used <= LIMIT && used + size > LIMIT, "{error}");
                    refusals += 1;
                    for (size, _pointer) in held.drain(held.len() / 2..) {
                        live.fetch_sub(size, SeqCst);
                    }
                }
            }
        }
        live.fetch_sub(held.iter().map(|(size, _)| size).sum(), SeqCst);
        refusals
    });
    let usage = budget.usage(Host);
    assert!(usage.refusals() > 0 && usage.peak_bytes() <= LIMIT);
    assert_eq!(
        (usage.used_bytes(), usage.count(), usage.refusals()),
        (0, 0, refusals.iter().sum())
    );
}

#[test]
fn a_snapshot_adds_up_while_threads_allocate() {
    let budget = Budget::root().child("watched");
    race(&budget, |number, own| {
        for step in 0..steps(2000) {
            let _held = (hold(own, 64), hold(&own.child("request"), 64));
            if step % 8 == number {
                let snapshot = natptr::report::Snapshot::of(&budget);
                let by_site: u64 = snapshot.call_sites().iter().map(|site| site.bytes()).sum();
                let usage = snapshot.usage(Host);
                assert_eq!((by_site, 64 * usage.count()), (usage.used_bytes(), usage.used_bytes()));
            }
        }
    });
}
