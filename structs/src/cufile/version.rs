//! Asking cuFile for its version.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ptr::NonNull;

use crate::loader::queries::Answer;
use crate::loader::version::v;

/// The layout of `CUfileError_t`. The generated code imports this module, so its type cannot be
/// used here.
#[repr(C)]
struct Outcome {
    status: c_int,
    driver_status: c_int,
}

/// # Safety
/// `function` is `cuFileGetVersion`.
pub(super) unsafe fn ask(function: NonNull<c_void>) -> Answer {
    // SAFETY: the query has had this signature in every version.
    let query: extern "C" fn(&mut c_int) -> Outcome = unsafe { std::mem::transmute(function) };
    let mut number = 0;
    match query(&mut number).status {
        0 => Ok(v(number / 1000, number % 1000 / 10, 0)),
        status => Err(status),
    }
}
