//! cuDNN's statuses as errors.

#![allow(unsafe_code)]

use std::ffi::CStr;

use pointer_core::ffi::Status;
use pointer_core::{Error, Result};

use super::sys::*;
use crate::loader::status::failure;

const MOST_TEXT_BYTES: usize = 1024;

impl Status for cudnnStatus_t {
    type Success = ();

    #[inline]
    fn check(self, function: &'static str) -> Result<()> {
        if self == CUDNN_STATUS_SUCCESS { Ok(()) } else { Err(error_of(function, self)) }
    }
}

#[cold]
fn error_of(function: &str, status: cudnnStatus_t) -> Error {
    // cuDNN 9 renumbered the statuses. The constants have the new numbers, so an older library's
    // status is translated first.
    let moved = EARLIER_NUMBERS.iter().find(|(earlier, _)| *earlier == status.0);
    let applies = |_: &_| CUDNN.version().is_ok_and(|loaded| loaded < RENUMBERED_IN);
    let status = moved.filter(applies).map_or(status, |(_, now)| *now);

    // `cudnnGetErrorString` only repeats the status's name, so the last error's text is used. cuDNN
    // 8 has no `cudnnGetLastErrorString`, and there the text stays empty.
    let mut text = [0u8; MOST_TEXT_BYTES];
    // SAFETY: the buffer has the size that is given.
    _ = unsafe { cudnnGetLastErrorString(&mut text[..], MOST_TEXT_BYTES) };
    let no_memory = matches!(
        status,
        CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED
            | CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED
    );
    let text = CStr::from_bytes_until_nul(&text).ok();
    failure(function, status.0.into(), status.name(), text, no_memory)
}
