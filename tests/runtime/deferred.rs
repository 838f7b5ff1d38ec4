//! The deallocator thread.

use std::sync::mpsc;
use std::thread;

use natptr::prelude::*;
use natptr::{CustomDeallocator, Result};

use crate::support::{adopted, isolated, stall_deallocator_thread, totals, used_and_pending};

fn deallocator_threads() -> usize {
    let name = |task: std::fs::DirEntry| std::fs::read_to_string(task.path().join("comm")).ok();
    let tasks = std::fs::read_dir("/proc/self/task").unwrap().flatten();
    tasks.filter_map(name).filter(|name| name.trim() == "natptr-dealloc").count()
}

/// Releases a pointer with a blocking deallocator, and returns what tells where that ran.
fn release_blocking(len: usize) -> Result<mpsc::Receiver<thread::ThreadId>> {
    let (sender, ran_on) = mpsc::channel();
    let free = move || _ = sender.send(thread::current().id());
    adopted(len, CustomDeallocator::blocking(free))?.close();
    Ok(ran_on)
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "counts threads in /proc")]
fn one_thread_starts_at_the_first_blocking_free() {
    isolated(|| {
        adopted(8, CustomDeallocator::new(|| ()))?.close();
        natptr::deallocate_references();
        assert_eq!(deallocator_threads(), 0);
        let [first, second] = [8, 8].map(|len| release_blocking(len).unwrap().recv().unwrap());
        assert!(first == second && first != thread::current().id());
        assert_eq!(deallocator_threads(), 1);
        Ok(())
    });
}

#[test]
fn deferred_bytes_are_pending_until_deallocate_references_returns() {
    isolated(|| {
        let stalled = stall_deallocator_thread(1)?;
        // The queued free runs on the draining thread, and only that lets the running one end.
        adopted(20, CustomDeallocator::blocking(move || drop(stalled)))?.close();
        assert_eq!(used_and_pending(&Budget::root()), (21, 21));
        natptr::deallocate_references();
        assert_eq!(used_and_pending(&Budget::root()), (0, 0));
        Ok(())
    });
}

#[test]
fn deferred_frees_run_before_a_refusal() {
    isolated(|| {
        natptr::set_max_bytes(Some(100));
        let stalled = stall_deallocator_thread(50)?;
        adopted(50, CustomDeallocator::blocking(move || drop(stalled)))?.close();
        let _all = BytePointer::new(100)?;
        assert_eq!(totals(), (100, 1));
        Ok(())
    });
}

#[test]
fn interrupting_finishes_the_queue_and_later_frees_run_in_place() {
    isolated(|| {
        let stalled = stall_deallocator_thread(1)?;
        adopted(20, CustomDeallocator::blocking(move || drop(stalled)))?.close();
        natptr::interrupt_deallocator_thread();
        assert_eq!(totals(), (0, 0));
        assert_eq!(release_blocking(8)?.try_recv(), Ok(thread::current().id()));
        let mut failing = adopted(8, CustomDeallocator::blocking(|| panic!("on purpose")))?;
        assert!(failing.try_deallocate().is_err());
        while cfg!(target_os = "linux") && deallocator_threads() > 0 {
            thread::yield_now();
        }
        assert_eq!((totals(), natptr::fault_count()), ((0, 0), 0));
        Ok(())
    });
}

#[test]
fn the_targets_of_pointer_fields_outlive_a_deferred_free() {
    isolated(|| {
        let stalled = stall_deallocator_thread(0)?;
        let holder = adopted(8, CustomDeallocator::blocking(|| assert_eq!(totals().0, 108)))?;
        holder.cast::<PointerPointer>().put(0, &BytePointer::new(100)?)?.close();
        drop(stalled);
        natptr::deallocate_references();
        assert_eq!((totals(), natptr::fault_count()), ((0, 0), 0));
        Ok(())
    });
}
