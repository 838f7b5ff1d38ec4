//! Leases and watches, which share an allocation with another runtime.

use std::sync::Arc;

use pointer_core::extend::{Lease, Watch};
use pointer_core::{Budget, BytePointer, ErrorKind, Result};

/// One payload lies inside its header's allocation, and the other on the heap.
const SIZES: [usize; 2] = [8, 4096];

#[test]
fn a_watch_finds_the_allocation_and_does_not_keep_it() -> Result<()> {
    for size in SIZES {
        let budget = Budget::root().child("watched");
        let pointer = BytePointer::new_in(size, &budget)?;
        let watch = Watch::new(&pointer.get_pointer(3)?)?;
        let found = watch.upgrade().unwrap();
        assert_eq!((found.address(), found.capacity()), (pointer.address(), size));
        std::mem::forget(found.write()?);
        assert_eq!(pointer.get(0).unwrap_err().kind(), ErrorKind::Borrowed);
        assert!(!watch.has_ended());

        drop((pointer, found));
        assert!(watch.has_ended() && watch.upgrade().is_none());
        assert_eq!(budget.used_bytes(), 0);
    }
    Ok(())
}

#[test]
fn an_allocation_outlives_its_watches() -> Result<()> {
    let budget = Budget::root().child("watched");
    let pointer = BytePointer::new_in(8, &budget)?;
    let watches: Vec<_> = std::iter::from_fn(|| Watch::new(&pointer).ok()).collect();
    assert_eq!(watches.len(), 254);
    drop(watches);
    assert_eq!(pointer.put(0, 7)?.get(0)?, 7);
    drop(pointer);
    assert_eq!(budget.used_bytes(), 0);
    Ok(())
}

#[test]
fn a_lease_reopens_released_bytes_for_one_user_at_a_time() -> Result<()> {
    for size in SIZES {
        let budget = Budget::root().child("leased");
        let pointer = BytePointer::new_in(size, &budget)?;
        let (lease, watch) = (Lease::new(pointer.put(1, 7)?)?, Watch::new(&pointer)?);
        assert!(watch.is_on(&lease));
        assert_eq!(lease.addresses(), pointer.address()..pointer.address() + size);
        assert_eq!(lease.pointer(), pointer);
        assert_eq!(lease.key(), Lease::new(&pointer.get_pointer(1)?)?.key());
        assert!(!lease.addresses().contains(&lease.key()));
        let refusal = || lease.reopen(()).unwrap_err().kind();
        assert_eq!(refusal(), ErrorKind::InvalidArgument);

        let guard = pointer.read()?;
        pointer.close();
        assert_eq!(refusal(), ErrorKind::Borrowed);
        drop(guard);
        assert!(watch.upgrade().is_none() && !watch.has_ended());

        let companion = Arc::new(());
        let reopened = lease.reopen(companion.clone())?;
        assert_eq!(refusal(), ErrorKind::Borrowed);
        drop(lease);
        assert!(pointer.is_null());
        assert_eq!((reopened.get(1)?, budget.used_bytes()), (7, size as u64));
        assert_eq!(Arc::strong_count(&companion), 2);

        reopened.close();
        assert_eq!((budget.used_bytes(), Arc::strong_count(&companion)), (0, 1));
        assert!(watch.has_ended());
    }
    Ok(())
}
