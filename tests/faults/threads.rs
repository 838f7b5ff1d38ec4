//! Threads that end, in the middle of things or by the thousand.

use std::cell::RefCell;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use natptr::prelude::*;
use natptr::{CustomDeallocator, Result};

use crate::support::{adopted, isolated, limited, totals};

fn use_everything(budget: &Budget) -> Result<()> {
    let (_entered, _scope) = (budget.enter(), PointerScope::open());
    for len in [8, 4096] {
        let pointer = BytePointer::new_in_timeout(len, budget, Duration::MAX)?;
        assert_eq!(pointer.put(0, 1)?.read()?[0], 1);
    }
    adopted(8, CustomDeallocator::blocking(|| ())).map(drop)
}

struct OnDrop(Option<Box<dyn FnOnce()>>);

impl Drop for OnDrop {
    fn drop(&mut self) {
        self.0.take().unwrap()();
    }
}

thread_local! {
    static AT_EXIT: RefCell<Vec<OnDrop>> = const { RefCell::new(Vec::new()) };
}

#[test]
fn everything_works_in_a_thread_local_destructor() {
    isolated(|| {
        // Destructors run newest first, so ours comes after the library's, then before, then alone.
        for (uses_before, uses_after) in [(false, true), (true, false), (false, false)] {
            let (sender, outcome) = mpsc::channel();
            let thread = thread::spawn(move || {
                let budget = limited(1 << 20);
                let use_if = |wanted: bool| wanted.then(|| use_everything(&budget).unwrap());
                use_if(uses_before);
                AT_EXIT.with(|_| ());
                use_if(uses_after);
                let held = uses_after.then(|| {
                    let (entered, scope) = (budget.enter(), PointerScope::open());
                    (BytePointer::new(4096).unwrap().write_owned(), scope, entered)
                });
                let at_exit = Box::new(move || {
                    drop(held);
                    sender.send(use_everything(&budget)).unwrap();
                });
                AT_EXIT.with_borrow_mut(|all| all.push(OnDrop(Some(at_exit))));
            });
            thread.join().unwrap();
            outcome.recv().unwrap()?;
            Budget::root().check_leaks()?;
        }
        assert_eq!((totals(), natptr::fault_count()), ((0, 0), 0));
        Ok(())
    });
}

#[test]
fn ten_thousand_short_lived_threads_leave_nothing_behind() {
    isolated(|| {
        const LIMIT: u64 = 8 << 20;
        let budget = limited(LIMIT);
        let run_threads = |count: usize| {
            for _ in 0..count / 200 {
                let spawn = |_| {
                    let budget = budget.clone();
                    thread::spawn(move || {
                        let (_entered, _scope) = (budget.enter(), PointerScope::open());
                        BytePointer::new(20_000).unwrap().retain_reference().clone()
                    })
                };
                let threads: Vec<_> = (0..200).map(spawn).collect();
                let made: Vec<_> = threads.into_iter().map(|one| one.join().unwrap()).collect();
                assert!(made.iter().all(|pointer| pointer.reference_count() == 1));
            }
            natptr::trim_memory();
            natptr::physical_bytes()
        };
        let (before, after) = (run_threads(1_000)?, run_threads(10_000)?);
        assert!(after < before + (4 << 20), "{before} physical bytes became {after}");
        // No credit went with the threads: the whole limit can still be had.
        drop(BytePointer::new_in(LIMIT as usize, &budget)?);
        assert_eq!(totals(), (0, 0));
        Ok(())
    });
}
