//! The statuses of the driver and the runtime as errors.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};

use pointer_core::Result;

use super::files::LIBCUDA;
use super::sys::{
    CUDA_ERROR_OUT_OF_MEMORY, CUresult, cudaError, cudaErrorMemoryAllocation, cudaGetErrorString,
};
use super::trouble::note_status;
use crate::loader::status::zero_is_success;

pointer_core::c_library! {
    unsafe extern LIBCUDA {
        // The generated function of this name checks its own status. A failure would then ask for
        // its text here again, without end.
        unsafe fn cuGetErrorString(error: CUresult, text: *mut *const c_char) -> CUresult;
    }
}

fn driver_text(status: CUresult) -> Result<&'static CStr> {
    let mut text = std::ptr::null::<c_char>();
    let place = &raw mut text;
    // SAFETY: the driver stores null or one of its string constants, and is never unloaded.
    unsafe {
        cuGetErrorString(status, place)?;
        Ok(if text.is_null() { c"" } else { CStr::from_ptr(text) })
    }
}

zero_is_success!(CUresult, no_memory: CUDA_ERROR_OUT_OF_MEMORY, text: driver_text, seen: note_status);
zero_is_success!(cudaError, no_memory: cudaErrorMemoryAllocation, text: cudaGetErrorString, seen: note_status);
