//! The child of a `fork` can allocate, and can use the pointers that were idle.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use natptr::prelude::*;
use natptr::{CustomDeallocator, Result};

use crate::process::in_forked_child;
use crate::support::{adopted, isolated, limited, totals};

/// Takes each of the process-wide locks at least once.
fn use_everything() -> Result<()> {
    let budget = limited(1 << 20);
    let _entered = budget.enter();
    let pointers = (0..70).map(|_| BytePointer::new(300)).collect::<Result<Vec<_>>>()?;
    assert_eq!(budget.used_bytes(), 21_000);
    drop((pointers, adopted(8, CustomDeallocator::blocking(|| ()))?));
    FunctionPointer::<unsafe extern "C" fn()>::new((), || ())?;
    natptr::physical_bytes()?;
    assert_eq!(natptr::fault_count(), 0);
    budget.check_leaks()
}

#[test]
fn the_child_works_whatever_other_threads_were_doing() {
    isolated(|| {
        let idle = IntPointer::from_slice(&[1, 2, 3])?;
        let is_done = AtomicBool::new(false);
        thread::scope(|threads| {
            for _ in 0..2 {
                threads.spawn(|| {
                    while !is_done.load(Relaxed) {
                        use_everything().unwrap();
                    }
                });
            }
            let forks = threads.spawn(|| {
                for _ in 0..100 {
                    in_forked_child(|| {
                        assert_eq!(idle.put(0, 9)?.to_vec()?, [9, 2, 3]);
                        use_everything()
                    });
                }
            });
            let outcome = forks.join();
            is_done.store(true, Relaxed);
            outcome.unwrap();
        });
        assert_eq!((idle.get(0)?, totals()), (1, (12, 1)));
        Ok(())
    });
}

#[test]
fn the_child_works_when_the_fork_meets_the_first_use() {
    isolated(|| {
        // This process never uses the library, so each round starts from nothing.
        for round in 0..300 {
            in_forked_child(|| {
                let has_started = AtomicBool::new(false);
                thread::scope(|threads| {
                    threads.spawn(|| {
                        has_started.store(true, Relaxed);
                        (0..round * 10).for_each(|_| std::hint::spin_loop());
                        natptr::check_settings().and_then(|()| BytePointer::new(300)).unwrap();
                    });
                    while !has_started.load(Relaxed) {
                        thread::yield_now();
                    }
                    in_forked_child(|| BytePointer::new(300).map(drop));
                });
                Ok(())
            });
        }
        Ok(())
    });
}

#[test]
fn the_child_reads_its_own_physical_bytes() {
    isolated(|| {
        natptr::physical_bytes()?;
        in_forked_child(|| {
            let before = natptr::physical_bytes()?;
            let touched = BytePointer::new(32 << 20)?;
            touched.fill(1)?;
            assert!(natptr::physical_bytes()? > before + (24 << 20));
            Ok(())
        });
        Ok(())
    });
}

#[test]
fn nothing_is_set_aside_for_the_parents_waiters() {
    isolated(|| {
        let budget = limited(100);
        let full = BytePointer::new_in(100, &budget)?;
        thread::scope(|threads| {
            let waiter =
                threads.spawn(|| budget.reserve_timeout(MemoryKind::Host, 100, Duration::MAX));
            while budget.usage(MemoryKind::Host).waiters() == 0 {
                thread::yield_now();
            }
            in_forked_child(|| {
                full.close();
                BytePointer::new_in(100, &budget).map(drop)
            });
            full.close();
            waiter.join().unwrap().map(drop)
        })
    });
}
