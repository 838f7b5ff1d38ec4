//! CUPTI's statuses as errors.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};

use pointer_core::Result;

use super::sys::{CUPTI_ERROR_OUT_OF_MEMORY, CUptiResult, LIBCUPTI};
use crate::loader::status::zero_is_success;

pointer_core::c_library! {
    unsafe extern LIBCUPTI {
        // The generated function of this name checks its own status. A failure would then ask for
        // its text here again, without end.
        unsafe fn cuptiGetErrorMessage(status: CUptiResult, text: *mut *const c_char) -> CUptiResult;
    }
}

fn text_of(status: CUptiResult) -> Result<&'static CStr> {
    let mut text = std::ptr::null::<c_char>();
    let place = &raw mut text;
    // SAFETY: CUPTI stores null or one of its string constants, and is never unloaded.
    unsafe {
        cuptiGetErrorMessage(status, place)?;
        Ok(if text.is_null() { c"" } else { CStr::from_ptr(text) })
    }
}

zero_is_success!(CUptiResult, no_memory: CUPTI_ERROR_OUT_OF_MEMORY, text: text_of);
