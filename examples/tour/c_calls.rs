//! Calling a C library, and reading a struct that C owns.
//!
//! These few declarations are written out. For a real library, natptr-bindgen writes them.

#![allow(unsafe_code)]

use natptr::prelude::*;
use natptr::{ErrorKind, c_library, c_struct};

use crate::proof::{Proof, check, refused};

c_struct! {
    /// Only the first member, which is the same on every platform.
    struct lconv { decimal_point: *const c_char }
    type Compare = fn(left: *const i32, right: *const i32) -> i32;
}

c_library! {
    static LIBC = ["libc.so.6", "libc.dylib", "ucrtbase.dll"];

    #[trusted]
    unsafe extern LIBC {
        unsafe fn localeconv() -> *mut struct lconv;
        unsafe fn qsort(base: *mut c_void, count: usize, size: usize, compare: fn Compare);
    }
}

pub fn prove() -> Proof {
    // SAFETY: C keeps the struct and its strings until the locale changes, which the tour never does.
    let point = unsafe { localeconv()? }.decimal_point()?.get_string()?;
    check(point == ".", format!("localeconv().decimal_point() is {point:?}, in one expression"))?;

    let values = IntPointer::from_slice(&[3, 1, 2])?;
    // SAFETY: `qsort` passes pointers to two of the values.
    let ascending = Compare::new(0, |left, right| unsafe { (*left).cmp(&*right) as i32 })?;
    // SAFETY: the count and the size are those of `values`.
    let sort = || unsafe { qsort(&values, 3, 4, &ascending) };
    sort()?;
    check(values.to_vec()? == [1, 2, 3], "qsort calls a Rust closure")?;
    values.close();
    refused(sort(), ErrorKind::Released, "passing freed memory to C")
}
