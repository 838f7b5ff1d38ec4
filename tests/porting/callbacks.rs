//! Callbacks that panic, run out, or are released under C's feet; and the zlib example.

#[path = "../../examples/zlib.rs"]
#[allow(dead_code, reason = "its `main` reads the totals of the whole process")]
mod zlib;

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use natptr::prelude::*;
use natptr::{ErrorKind, Result, c_library, c_struct};

use self::zlib::{Direction, transcode};
use crate::{failure, own_budget};

c_struct! {
    pub type Constant = fn() -> usize;
    pub type Lookup = fn(user: *mut c_void) -> usize;
    pub type Compare = fn(left: *const c_void, right: *const c_void) -> i32;
}

c_library! {
    static LIBC = ["libc.so.6"];

    unsafe extern LIBC {
        unsafe fn qsort(base: *mut c_void, count: usize, size: usize, compare: fn Compare);
    }
}

/// The pool of trampolines and the list of faults belong to the process.
fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn faults() -> Vec<String> {
    natptr::take_faults().iter().map(ToString::to_string).collect()
}

#[test]
fn a_panic_gives_c_the_fallback() -> Result<()> {
    let _alone = alone();
    for (fallback, expected) in [(-1, [1, 2]), (1, [2, 1])] {
        let values = IntPointer::from_slice(&[1, 2])?;
        unsafe { qsort(&values, 2, 4, &Compare::new(fallback, |_, _| panic!("no order"))?)? };
        assert_eq!(values.to_vec()?, expected);
        assert_eq!(faults(), ["a callback panicked: no order"]);
    }
    Ok(())
}

#[test]
fn an_exhausted_pool_is_an_error_until_a_callback_is_released() -> Result<()> {
    let _alone = alone();
    let (budget, _entered) = own_budget();
    let pool: Vec<_> = (0..128).map(|n| Constant::new(0, move || n)).collect::<Result<_>>()?;
    for (n, callback) in pool.iter().enumerate() {
        assert_eq!(unsafe { callback.call()? }, n);
    }
    let captured = Arc::new(5);
    let refused = Arc::clone(&captured);
    assert_eq!(failure(Constant::new(0, move || *refused)), ErrorKind::OutOfMemory);
    assert_eq!(Arc::strong_count(&captured), 1);

    let unlimited = Lookup::with_user_data::<0>(0, |_| 6)?;
    assert_eq!(unsafe { unlimited.call(unlimited.user_data()?.as_ptr()?.cast())? }, 6);
    pool[40].close();
    assert_eq!(unsafe { Constant::new(0, || 7)?.call()? }, 7);
    assert_eq!(failure(unsafe { pool[40].call() }), ErrorKind::Released);
    drop((pool, unlimited));
    budget.check_leaks()
}

#[test]
fn a_call_after_the_release_finds_nothing() -> Result<()> {
    let _alone = alone();
    let scope = PointerScope::open();
    let kept_by_c = Constant::from_address(Constant::new(9, || 1)?.address());
    assert_eq!(unsafe { kept_by_c.call()? }, 1);
    drop(scope);
    assert_eq!(unsafe { kept_by_c.call()? }, 0);
    assert_eq!(faults(), ["C called a callback that was released"]);
    Ok(())
}

#[test]
fn a_callback_may_release_itself() -> Result<()> {
    let _alone = alone();
    let itself = Arc::new(OnceLock::<Constant>::new());
    let captured = Arc::clone(&itself);
    let callback = Constant::new(0, move || {
        captured.get().unwrap().close();
        Arc::strong_count(&captured)
    })?;
    assert_eq!(unsafe { itself.get_or_init(|| callback).call()? }, 2);
    assert_eq!(Arc::strong_count(&itself), 1);
    Ok(())
}

#[test]
fn zlib_round_trips_with_nothing_left_charged() -> Result<()> {
    let _alone = alone();
    let (budget, _entered) = own_budget();
    let state = budget.child("zlib");
    for len in [0, 1, 100_000u32] {
        let data: Vec<u8> = (0..len).flat_map(|n| (n / 3).to_le_bytes()).collect();
        let packed = transcode(Direction::Deflate, &data, &state)?;
        assert!(transcode(Direction::Inflate, &packed, &state)? == data);
    }
    assert!(state.usage(MemoryKind::Host).peak_bytes() > 256 << 10);
    budget.check_leaks()
}

#[test]
fn zlib_failures_leave_nothing_charged() -> Result<()> {
    let _alone = alone();
    let (budget, _entered) = own_budget();
    let state = budget.child("zlib");
    let corrupt = transcode(Direction::Inflate, b"not zlib", &state).unwrap_err();
    assert_eq!(corrupt.to_string(), "inflate failed with Z_DATA_ERROR (-3)");
    state.set_limit(Some(100 << 10));
    let refused = transcode(Direction::Deflate, b"abc", &state).unwrap_err();
    assert_eq!(refused.to_string(), "deflateInit_ failed with Z_MEM_ERROR (-4)");
    budget.check_leaks()
}
