//! cuFile's statuses as errors. The library exports no text for them.

use std::io;

use pointer_core::ffi::Status;
use pointer_core::{Error, Result};

use super::sys::*;
use crate::loader::status::failure;

#[cold]
fn error_of(function: &str, status: CUfileOpError) -> Error {
    failure(function, status.0.into(), status.name(), None, status == CU_FILE_NOMEM_ERROR)
}

impl Status for CUfileError_t_raw {
    type Success = ();

    #[inline]
    fn check(self, function: &'static str) -> Result<()> {
        match self.err {
            CU_FILE_SUCCESS => Ok(()),
            // `cu_err` has a meaning only with this status.
            CU_FILE_CUDA_DRIVER_ERROR => {
                self.cu_err.check(function).and_then(|()| Err(error_of(function, self.err)))
            }
            status => Err(error_of(function, status)),
        }
    }
}

/// What a read or a write returns: a count of bytes, -1 with `errno` set, or a negated status.
impl Status for Status1<i64> {
    type Success = i64;

    #[inline]
    fn check(self, function: &'static str) -> Result<i64> {
        match self.0 {
            count @ 0.. => Ok(count),
            -1 => {
                let cause = io::Error::last_os_error().to_string();
                Err(Error::status(function, -1, "an error of the system", &cause))
            }
            status => Err(error_of(function, CUfileOpError(status.unsigned_abs() as u32))),
        }
    }
}
