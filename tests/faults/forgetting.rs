//! Guards and scopes that are forgotten, or ended out of order.

use std::mem::forget;

use natptr::prelude::*;
use natptr::{ErrorKind, Result};

use crate::support::used_and_pending;

#[test]
fn a_forgotten_guard_keeps_the_bytes_until_the_last_handle_goes() -> Result<()> {
    let budget = Budget::root().child("forgotten");
    for (len, is_released) in [(8, false), (8, true), (4096, false), (4096, true)] {
        let mut pointer = BytePointer::new_in(len as usize, &budget)?;
        forget(pointer.write()?);
        assert_eq!(pointer.get(0).unwrap_err().kind(), ErrorKind::Borrowed);
        if is_released {
            pointer.deallocate();
        }
        assert_eq!(used_and_pending(&budget), (len, if is_released { len } else { 0 }));
        drop(pointer);
        assert_eq!(used_and_pending(&budget), (0, 0));
    }
    Ok(())
}

#[test]
fn a_forgotten_owned_guard_stays_counted() -> Result<()> {
    let budget = Budget::root().child("forgotten");
    let mut pointer = BytePointer::new_in(4096, &budget)?;
    forget(pointer.read_owned()?);
    pointer.deallocate();
    drop(pointer);
    assert_eq!(used_and_pending(&budget), (4096, 4096));
    assert_eq!(budget.check_leaks().unwrap_err().kind(), ErrorKind::Leaked);
    Ok(())
}

#[test]
fn forgotten_guards_cannot_overflow_their_count() -> Result<()> {
    let pointer = BytePointer::new(1)?;
    let error = (0..1 << 21).find_map(|_| pointer.read().map(forget).err()).unwrap();
    assert_eq!(error.kind(), ErrorKind::Borrowed);
    assert_eq!(pointer.write().unwrap_err().kind(), ErrorKind::Borrowed);
    assert_eq!((pointer.reference_count(), pointer.get(0)?), (0, 0));
    Ok(())
}

#[test]
fn a_forgotten_scope_stays_open_and_can_be_closed() -> Result<()> {
    let budget = Budget::root().child("forgotten");
    forget(PointerScope::open());
    let pointer = BytePointer::new_in(10, &budget)?;
    assert_eq!(pointer.reference_count(), 1);
    PointerScope::inner().unwrap().close();
    assert!(pointer.is_null() && PointerScope::inner().is_none());
    budget.check_leaks()
}

#[test]
fn a_budget_that_is_never_left_stays_alive() -> Result<()> {
    forget(Budget::root().child("entered").enter());
    let _pointer = BytePointer::new(10)?;
    assert_eq!((Budget::current().name(), Budget::current().used_bytes()), ("entered", 10));
    Ok(())
}

#[test]
fn scopes_close_in_any_order() -> Result<()> {
    let budget = Budget::root().child("scopes");
    let _entered = budget.enter();
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let open = |_| Ok((Some(PointerScope::open()), vec![BytePointer::new(1)?]));
        let mut levels = (0..3).map(open).collect::<Result<Vec<_>>>()?;
        for closed in order {
            levels[closed].0 = None;
            if let Some((_, members)) = levels.iter_mut().rfind(|(scope, _)| scope.is_some()) {
                members.push(BytePointer::new(1)?);
            }
            for (scope, members) in &levels {
                assert!(members.iter().all(|member| member.is_null() == scope.is_none()));
            }
        }
        assert!(PointerScope::inner().is_none());
        budget.check_leaks()?;
    }
    Ok(())
}

#[test]
fn a_panic_closes_scopes_and_guards() -> Result<()> {
    let budget = Budget::root().child("unwound");
    let outer = BytePointer::new(1)?;
    let outcome = std::panic::catch_unwind(|| {
        let (_entered, _scope, _guard) = (budget.enter(), PointerScope::open(), outer.write());
        forget(BytePointer::new(100));
        panic!("on purpose");
    });
    assert!(outcome.is_err() && PointerScope::inner().is_none());
    assert_eq!((Budget::current(), outer.get(0)?), (Budget::root(), 0));
    budget.check_leaks()
}
