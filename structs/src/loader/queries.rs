//! The forms that a library's function for its version can have.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::mem::transmute;
use std::ptr::NonNull;

use super::version::{Version, v};

/// The version, or else the status of the query.
pub(crate) type Answer = Result<Version, c_int>;

/// For a version in one number, which is `major * MAJOR + minor * MINOR + patch`.
///
/// # Safety
/// `function` takes a pointer to an `int`, and returns a status.
pub(crate) unsafe fn ask_number<const MAJOR: c_int, const MINOR: c_int>(
    function: NonNull<c_void>,
) -> Answer {
    // SAFETY: the caller's promise.
    let query: extern "C" fn(&mut c_int) -> c_int = unsafe { transmute(function) };
    let mut number = 0;
    match query(&mut number) {
        0 => Ok(v(number / MAJOR, number % MAJOR / MINOR, number % MINOR)),
        status => Err(status),
    }
}

/// For a function that gives the major and the minor version.
///
/// # Safety
/// `function` takes two pointers to 32-bit integers, and returns a status.
#[allow(dead_code, reason = "only some features use it")]
pub(crate) unsafe fn ask_two_numbers(function: NonNull<c_void>) -> Answer {
    // SAFETY: the caller's promise.
    let query: extern "C" fn(&mut c_int, &mut c_int) -> c_int = unsafe { transmute(function) };
    let (mut major, mut minor) = (0, 0);
    match query(&mut major, &mut minor) {
        0 => Ok(v(major, minor, 0)),
        status => Err(status),
    }
}

/// For a function such as `cublasGetProperty`, which gives one part of the version at each call.
///
/// # Safety
/// `function` takes a `libraryPropertyType` and a pointer to an `int`, and returns a status.
#[allow(dead_code, reason = "only some features use it")]
pub(crate) unsafe fn ask_properties(function: NonNull<c_void>) -> Answer {
    // SAFETY: the caller's promise.
    let query: extern "C" fn(c_int, &mut c_int) -> c_int = unsafe { transmute(function) };
    let part = |property: c_int| {
        let mut number = 0;
        match query(property, &mut number) {
            0 => Ok(number),
            status => Err(status),
        }
    };
    Ok(v(part(0)?, part(1)?, part(2)?))
}
