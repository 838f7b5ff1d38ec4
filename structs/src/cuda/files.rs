//! The files of the driver and the runtime, and their versions.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ptr::NonNull;

use pointer_core::ffi::Library;

use crate::loader::version::{Api, Version, v};
use crate::loader::{locations, nvidia, toolkit};

/// The driver, `libcuda.so.1`. `NATPTR_CUDA_LIBRARY` can give its path.
pub static LIBCUDA: Library =
    nvidia("libcuda", &["libcuda.so.1"], "NATPTR_CUDA_LIBRARY").search_in(locations::driver);

/// The runtime, `libcudart.so.13` or `.12`. `NATPTR_CUDART_LIBRARY` can give its path.
pub static LIBCUDART: Library = toolkit!("libcudart", "NATPTR_CUDART_LIBRARY")
    .search_first_in(|| locations::chosen_toolkit("cuda_runtime"))
    .search_in(|| locations::toolkit("cuda_runtime"))
    .accept_if(|library| RUNTIME.check_major(library));

pub(crate) static DRIVER: Api =
    Api { name: "CUDA driver", library: &LIBCUDA, query: "cuDriverGetVersion", ask };
pub(crate) static RUNTIME: Api =
    Api { name: "CUDA runtime", library: &LIBCUDART, query: "cudaRuntimeGetVersion", ask };

/// # Safety
/// `function` is one of the two version queries.
unsafe fn ask(function: NonNull<c_void>) -> Result<Version, c_int> {
    // SAFETY: the query has had this signature in every version.
    let query: extern "C" fn(&mut c_int) -> c_int = unsafe { std::mem::transmute(function) };
    let mut number = 0;
    match query(&mut number) {
        0 => Ok(v(number / 1000, number % 1000 / 10, 0)),
        status => Err(status),
    }
}
