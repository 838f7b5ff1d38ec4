//! When the bytes go, and what becomes of a failure to free them.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use natptr::prelude::*;
use natptr::{
    CustomDeallocator, Deallocator, DeallocatorKind, Error, ErrorKind, NativeDeallocator, Result,
};

use crate::support::{adopted, isolated, totals, used_and_pending};

/// A pointer to 100 bytes in `budget`, and how often they have been freed.
fn counted(budget: &Budget) -> Result<(BytePointer, impl Fn() -> usize + use<>)> {
    let (_entered, frees) = (budget.enter(), Arc::new(AtomicUsize::new(0)));
    let seen = Arc::clone(&frees);
    let pointer = adopted(100, CustomDeallocator::new(move || _ = seen.fetch_add(1, Relaxed)))?;
    Ok((pointer, move || frees.load(Relaxed)))
}

#[test]
fn release_frees_inside_the_call_and_is_final() -> Result<()> {
    let budget = Budget::root().child("release");
    let (pointer, frees) = counted(&budget)?;
    let mut view = pointer.retain_reference().retain_reference().get_pointer(10)?;
    view.deallocate();
    assert_eq!((frees(), budget.used_bytes()), (1, 0));
    assert_eq!((pointer.retain_reference().reference_count(), pointer.address()), (-1, 0));
    assert_eq!(pointer.get(0).unwrap_err().kind(), ErrorKind::Released);
    assert!(!pointer.release_reference());
    drop((pointer, view));
    assert_eq!(frees(), 1);
    Ok(())
}

#[test]
fn the_last_handle_frees_whatever_the_count() -> Result<()> {
    let budget = Budget::root().child("release");
    let (pointer, frees) = counted(&budget)?;
    let buffer = pointer.retain_reference().as_buffer()?;
    drop(pointer);
    assert_eq!((frees(), buffer.get(99)?), (0, 0));
    drop(buffer);
    assert_eq!((frees(), budget.used_bytes()), (1, 0));
    Ok(())
}

#[test]
fn guarded_bytes_are_pending_until_the_last_guard_ends() -> Result<()> {
    let budget = Budget::root().child("release");
    let (pointer, frees) = counted(&budget)?;
    let (first, second) = (pointer.put(0, 7)?.read()?, pointer.read_owned()?);
    pointer.close();
    assert_eq!(pointer.read().unwrap_err().kind(), ErrorKind::Released);
    drop(first);
    assert_eq!((second[0], frees(), used_and_pending(&budget)), (7, 0, (100, 100)));
    std::thread::spawn(move || drop(second)).join().unwrap();
    assert_eq!((frees(), used_and_pending(&budget)), (1, (0, 0)));
    Ok(())
}

#[test]
fn untrack_refunds_and_only_an_explicit_release_then_frees() -> Result<()> {
    let budget = Budget::root().child("untrack");
    for is_released in [false, true] {
        let (pointer, frees) = counted(&budget)?;
        pointer.get_pointer(0)?.untrack();
        assert_eq!(budget.used_bytes(), 100, "a view cannot untrack");
        pointer.untrack();
        pointer.untrack();
        assert_eq!((pointer.get(0)?, budget.used_bytes()), (0, 0));
        if is_released {
            pointer.close();
        }
        drop(pointer);
        assert_eq!(frees(), usize::from(is_released));
    }
    budget.check_leaks()
}

#[test]
fn a_native_deallocator_is_called_once_with_its_owner() -> Result<()> {
    static OWNERS: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn record(owner: *mut c_void) {
        OWNERS.fetch_add(owner.addr(), Relaxed);
    }
    // SAFETY: `record` accepts any address.
    let native = unsafe { NativeDeallocator::new(record, std::ptr::without_provenance_mut(42)) };
    assert_eq!(native.owner_address(), 42);
    // SAFETY: with capacity 0, no bytes are wrapped.
    let handle = unsafe { BytePointer::from_address(1).with_deallocator(native)? };
    assert_eq!(handle.deallocator(), Some(DeallocatorKind::Native));
    assert_eq!(handle.get(0).unwrap_err().kind(), ErrorKind::OutOfBounds);
    assert_eq!(OWNERS.load(Relaxed), 0);
    handle.close();
    drop(handle);
    assert_eq!(OWNERS.load(Relaxed), 42);
    Ok(())
}

#[test]
fn a_failed_free_is_returned_if_it_can_be_and_else_kept() {
    struct Failing(i64);

    impl Deallocator for Failing {
        fn deallocate(self: Box<Self>) -> Result<()> {
            Err(Error::status("destroy", self.0, "BUSY", ""))
        }
    }

    isolated(|| {
        let mut pointer = adopted(100, Failing(-1))?;
        let error = pointer.try_deallocate().unwrap_err();
        assert_eq!((error.status_code(), pointer.is_null()), (Some(-1), true));
        assert!(error.to_string().starts_with("freeing 100 bytes of host memory"), "{error}");
        pointer.try_deallocate()?;
        assert_eq!(natptr::fault_count(), 0);

        (0..70).try_for_each(|code| adopted(100, Failing(code)).map(drop))?;
        assert!(natptr::take_faults().iter().map(Error::status_code).eq((6..70).map(Some)));
        assert_eq!((natptr::take_faults().len(), natptr::fault_count()), (0, 70));
        assert_eq!(totals(), (0, 0));
        Ok(())
    });
}
