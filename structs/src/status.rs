//! Turns each API's status into a `Result` whose error names the function, status and cause.

use std::ffi::CStr;

use pointer_core::ffi::Status;
use pointer_core::{Error, ErrorKind, Result};

#[cold]
fn failure(
    function: &str,
    code: i64,
    name: Option<&str>,
    text: Option<&CStr>,
    no_memory: bool,
) -> Error {
    let text = text.map(CStr::to_string_lossy).unwrap_or_default();
    let error = Error::status(function, code, name.unwrap_or("an unknown status"), &text);
    if no_memory { error.with_kind(ErrorKind::OutOfMemory) } else { error }
}

/// Implements `Status` for an enum in which all but zero is a failure.
macro_rules! zero_is_success {
    ($status:ty, no_memory: $no_memory:path, text: $text:path) => {
        impl Status for $status {
            type Success = ();

            #[inline]
            fn check(self, function: &'static str) -> Result<()> {
                if self.0 == 0 {
                    return Ok(());
                }
                Err(failure(
                    function,
                    self.0.into(),
                    self.name(),
                    $text(self).ok(),
                    self == $no_memory,
                ))
            }
        }
    };
}

#[cfg(feature = "cuda")]
mod cuda {
    #![allow(unsafe_code)]

    use std::ffi::c_char;

    use super::*;
    use crate::generated::cuda::{
        CUDA_ERROR_OUT_OF_MEMORY, CUresult, cudaError, cudaErrorMemoryAllocation,
        cudaGetErrorString,
    };
    use crate::loader::LIBCUDA;

    pointer_core::c_library! {
        unsafe extern LIBCUDA {
            // The generated twin checks its status, which would lead back here without end.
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

    zero_is_success!(CUresult, no_memory: CUDA_ERROR_OUT_OF_MEMORY, text: driver_text);
    zero_is_success!(cudaError, no_memory: cudaErrorMemoryAllocation, text: cudaGetErrorString);
}

#[cfg(feature = "nvml")]
mod nvml {
    use super::*;
    use crate::generated::nvml::{NVML_ERROR_MEMORY, nvmlErrorString, nvmlReturn_t};

    zero_is_success!(nvmlReturn_t, no_memory: NVML_ERROR_MEMORY, text: nvmlErrorString);
}

#[cfg(feature = "nvrtc")]
mod nvrtc {
    use super::*;
    use crate::generated::nvrtc::{NVRTC_ERROR_OUT_OF_MEMORY, nvrtcResult};

    /// NVRTC's own text only repeats the name.
    fn no_text(_: nvrtcResult) -> Result<&'static CStr> {
        Ok(c"")
    }

    zero_is_success!(nvrtcResult, no_memory: NVRTC_ERROR_OUT_OF_MEMORY, text: no_text);
}

#[cfg(feature = "npp")]
mod npp {
    use super::*;
    use crate::generated::npp::{
        EARLIER_NUMBERS, NPP_MEMORY_ALLOCATION_ERR, NPP_NO_MEMORY_ERROR, NppStatus, RENUMBERED_IN,
    };
    use crate::version::Api;

    /// The constant that the loaded library means by `status`.
    #[cold]
    fn renumbered(status: NppStatus) -> NppStatus {
        let moved = EARLIER_NUMBERS.iter().find(|(earlier, _)| *earlier == status.0);
        let applies = |_: &_| Api::Npp.version().is_ok_and(|loaded| loaded < RENUMBERED_IN);
        moved.filter(applies).map_or(status, |(_, now)| *now)
    }

    /// A positive status is a warning: the call succeeds and returns it.
    impl Status for NppStatus {
        type Success = Self;

        #[inline]
        fn check(self, function: &'static str) -> Result<Self> {
            if self.0 >= 0 {
                return Ok(self);
            }
            let status = renumbered(self);
            let no_memory = [NPP_NO_MEMORY_ERROR, NPP_MEMORY_ALLOCATION_ERR].contains(&status);
            Err(failure(function, status.0.into(), status.name(), None, no_memory))
        }
    }
}
