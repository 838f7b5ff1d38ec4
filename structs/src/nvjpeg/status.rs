//! nvJPEG's statuses as errors. The library has no text for them.

use pointer_core::ffi::Status;
use pointer_core::{Error, Result};

use super::allocators::take_refusal;
use super::sys::{NVJPEG_STATUS_ALLOCATOR_FAILURE, NVJPEG_STATUS_SUCCESS, nvjpegStatus_t};
use crate::loader::status::failure;

impl Status for nvjpegStatus_t {
    type Success = ();

    #[inline]
    fn check(self, function: &'static str) -> Result<()> {
        // The saved refusal is taken even on success. If nvJPEG has coped with a refusal, a later
        // failure must not be blamed on it.
        match (self, take_refusal()) {
            (NVJPEG_STATUS_SUCCESS, _) => Ok(()),
            (status, refusal) => Err(error_of(function, status, refusal)),
        }
    }
}

#[cold]
fn error_of(function: &str, status: nvjpegStatus_t, refusal: Option<Error>) -> Error {
    let no_memory = status == NVJPEG_STATUS_ALLOCATOR_FAILURE;
    let error = failure(function, status.0.into(), status.name(), None, no_memory);
    match refusal {
        Some(refusal) => refusal.context(error),
        None => error,
    }
}
