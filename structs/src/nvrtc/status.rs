//! NVRTC's statuses as errors.

use std::ffi::CStr;

use pointer_core::Result;

use super::sys::{NVRTC_ERROR_OUT_OF_MEMORY, nvrtcResult};
use crate::loader::status::zero_is_success;

/// NVRTC's own text only repeats the name.
fn no_text(_: nvrtcResult) -> Result<&'static CStr> {
    Ok(c"")
}

zero_is_success!(nvrtcResult, no_memory: NVRTC_ERROR_OUT_OF_MEMORY, text: no_text);
