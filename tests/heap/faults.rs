//! The allocator at awkward moments: as threads end, across a `fork`, and inside the library's own
//! calls of user code.

use std::cell::RefCell;
#[cfg(unix)]
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;

use natptr::prelude::*;
use natptr::report::Snapshot;

#[cfg(unix)]
use crate::process::in_forked_child;
use crate::support::*;

#[test]
fn a_thread_may_allocate_and_free_while_it_ends() {
    struct AtExit(Budget, Vec<u8>, Arc<Mutex<Vec<u8>>>);

    impl Drop for AtExit {
        fn drop(&mut self) {
            *self.2.lock().unwrap() = inside(&self.0, || bytes(self.1.len() as u64));
        }
    }

    thread_local!(static AT_EXIT: RefCell<Option<AtExit>> = const { RefCell::new(None) });
    let (budget, kept) = (tenant(), Arc::new(Mutex::new(Vec::new())));
    for _ in 0..100 {
        let (budget, kept) = (budget.clone(), Arc::clone(&kept));
        let work = move || {
            // Destructors run newest first, so this one runs after the library's own.
            AT_EXIT.set(None);
            std::mem::forget(budget.enter());
            AT_EXIT.set(Some(AtExit(budget, bytes(123), kept)));
        };
        thread::spawn(work).join().unwrap();
    }
    let [rust, _] = heaps(&budget);
    assert!(rust <= cost(123) && kept.lock().unwrap().len() == 123, "{rust}");
    drop(kept);
    assert_eq!(budget.used_bytes(), 0);
}

#[test]
#[cfg(unix)]
fn frees_after_the_last_thread_local_destructor_are_refunded() {
    unsafe extern "C" fn free_box(allocation: *mut libc::c_void) {
        // SAFETY: the key's value is a box that nobody else has.
        drop(unsafe { Box::from_raw(allocation.cast::<[u8; 100]>()) });
    }

    let (budget, mut key) = (tenant(), 0);
    // SAFETY: `key` is a place for the new key.
    assert_eq!(unsafe { libc::pthread_key_create(&mut key, Some(free_box)) }, 0);
    let allocation = inside(&budget, || Box::new([0_u8; 100]));
    // SAFETY: the key exists, and takes over the box.
    let leave = move || unsafe { libc::pthread_setspecific(key, Box::into_raw(allocation).cast()) };
    assert_eq!((thread::spawn(leave).join().unwrap(), budget.used_bytes()), (0, 0));
}

#[test]
#[cfg(unix)]
fn the_child_of_a_fork_works_whatever_other_threads_were_doing() {
    fn use_everything(parent: &Budget) -> natptr::Result<()> {
        let budget = limited(parent, 10_000);
        let allocations = inside(&budget, || [100, 5000, 100_000].map(bytes));
        assert_eq!(
            (heaps(&budget)[0], budget.check().is_err()),
            (cost(100) + cost(5000) + 100_000, true)
        );
        drop(allocations);
        assert_eq!(Snapshot::of(&budget).usage(MemoryKind::Host).used_bytes(), 0);
        budget.close()
    }

    alone(|| {
        #[cfg(feature = "stacks")]
        natptr::set_stack_sampling(Some(4096));
        let (parent, is_done) = (tenant(), AtomicBool::new(false));
        thread::scope(|threads| {
            for _ in 0..2 {
                threads.spawn(|| {
                    while !is_done.load(Relaxed) {
                        use_everything(&parent).unwrap();
                    }
                });
            }
            let fork = |_| in_forked_child(|| use_everything(&parent));
            let outcome = threads.spawn(move || (0..100).for_each(fork)).join();
            is_done.store(true, Relaxed);
            outcome.unwrap();
        });
    });
}

#[test]
fn a_reclaimer_may_allocate_check_and_take_a_snapshot() {
    let budget = limited(&Budget::root(), MIB);
    let cache = Arc::new(Mutex::new(inside(&budget, || bytes(2 * MIB))));
    let (own, spilled) = (budget.clone(), Arc::clone(&cache));
    let _reclaimer = budget.add_reclaimer(move |_| {
        let smaller = bytes(1000);
        assert!(own.check().is_err() && !Snapshot::of(&own).call_sites().is_empty());
        std::mem::replace(&mut *spilled.lock().unwrap(), smaller).len() as u64
    });
    inside(&budget, || budget.check()).unwrap();
    assert_eq!((heaps(&budget)[0], natptr::fault_count()), (cost(1000), 0));
}

#[cfg(feature = "tracing")]
#[test]
fn a_subscriber_may_allocate_and_check_in_the_overdrawn_budget() {
    struct Log(Budget, Arc<Mutex<String>>);

    impl std::io::Write for Log {
        fn write(&mut self, text: &[u8]) -> std::io::Result<usize> {
            assert!(self.0.check().is_err() && bytes(MIB).len() > text.len());
            self.1.lock().unwrap().push_str(&String::from_utf8_lossy(text));
            Ok(text.len())
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }

    alone(|| {
        let (budget, text) = (limited(&Budget::root(), MIB), Arc::new(Mutex::new(String::new())));
        let (own, log) = (budget.clone(), Arc::clone(&text));
        tracing_subscriber::fmt().with_writer(move || Log(own.clone(), Arc::clone(&log))).init();
        let allocation = inside(&budget, || bytes(2 * MIB));
        inside(&budget, || budget.check()).unwrap_err();
        assert_eq!(text.lock().unwrap().matches("refused").count(), 1);
        drop(allocation);
        budget.check().unwrap();
        assert_eq!(natptr::fault_count(), 0);
    });
}
