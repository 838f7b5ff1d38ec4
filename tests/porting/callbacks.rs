//! Callbacks that panic or are released under C's feet; and the zlib example.

#[path = "../../examples/zlib.rs"]
#[allow(dead_code, reason = "its `main` reads the totals of the whole process")]
mod zlib;

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use natptr::prelude::*;
use natptr::{Result, c_library, c_struct};

use self::zlib::{Direction, transcode};
use crate::own_budget;

c_struct! {
    pub type Constant = fn() -> usize;
    pub type Lookup = fn(user: *mut c_void) -> usize;
    pub type Compare = fn(left: *const c_void, right: *const c_void) -> i32;
}

c_library! {
    static LIBC = ["libc.so.6", "libc.dylib", "msvcrt.dll"];

    unsafe extern LIBC {
        unsafe fn qsort(base: *mut c_void, count: usize, size: usize, compare: fn Compare);
    }
}

/// The list of faults belongs to the process.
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
    let mut orders = Vec::new();
    for fallback in [-1, 1] {
        let values = IntPointer::from_slice(&[1, 2])?;
        unsafe { qsort(&values, 2, 4, &Compare::new(fallback, |_, _| panic!("no order"))?)? };
        orders.push(values.to_vec()?);
        assert_eq!(faults(), ["a callback panicked: no order"]);
    }
    // Which fallback swaps the two values depends on the order in which qsort passes them.
    orders.sort();
    assert_eq!(orders, [[1, 2], [2, 1]]);
    Ok(())
}

#[test]
fn a_released_callbacks_address_never_leads_to_another_closure() -> Result<()> {
    type Busy =
        FunctionPointer<unsafe extern "C" fn(f64, i64, i64, i64, i64, i64, i64, i64, f32) -> f64>;
    let _alone = alone();
    let (budget, _entered) = own_budget();
    let call = |function: &Busy| unsafe { function.call(0.5, 1, 2, 3, 4, 5, 6, 7, 0.25) };
    let mut kept_by_c = Vec::new();
    for round in 0..3000 {
        let sum = move |x, a, b, c, d, e, f, g, y| {
            f64::from(round) + x + (a + b + c + d + e + f + g) as f64 + f64::from(y)
        };
        let callback = Busy::new(f64::from(-round % 3), sum)?;
        assert_eq!(call(&callback)?, f64::from(round) + 28.75);
        kept_by_c.push(Busy::from_address(callback.address()));
    }
    let _newer = Busy::new(9.0, |_, _, _, _, _, _, _, _, _| 9.0)?;
    for round in [1, 127, 128, 2999] {
        assert_eq!(call(&kept_by_c[round as usize])?, f64::from(-round % 3));
        assert_eq!(faults(), ["C called a callback that was released"]);
    }

    let with_data = Lookup::with_user_data::<0>(4, |_| 6)?;
    let (stale, token) =
        (Lookup::from_address(with_data.address()), with_data.user_data()?.as_ptr()?.cast());
    assert_eq!(unsafe { stale.call(token)? }, 6);
    drop((with_data, _newer));
    assert_eq!((unsafe { stale.call(token)? }, faults().len()), (4, 1));
    budget.check_leaks()
}

#[test]
fn a_call_after_the_release_finds_nothing() -> Result<()> {
    let _alone = alone();
    let scope = PointerScope::open();
    let kept_by_c = Constant::from_address(Constant::new(9, || 1)?.address());
    assert_eq!(unsafe { kept_by_c.call()? }, 1);
    drop(scope);
    assert_eq!(unsafe { kept_by_c.call()? }, 9);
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
