//! NVML's file, and its version.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ptr::NonNull;

use pointer_core::ffi::Library;

use crate::loader::version::{Api, Version, v};
use crate::loader::{locations, nvidia};

/// NVML, `libnvidia-ml.so.1`. `NATPTR_NVML_LIBRARY` can give its path.
pub static LIBNVML: Library = nvidia("libnvidia-ml", &["libnvidia-ml.so.1"], "NATPTR_NVML_LIBRARY")
    .search_in(locations::driver);

pub(crate) static NVML: Api =
    Api { name: "NVML", library: &LIBNVML, query: "nvmlSystemGetNVMLVersion", ask };

/// # Safety
/// `function` is `nvmlSystemGetNVMLVersion`.
unsafe fn ask(function: NonNull<c_void>) -> Result<Version, c_int> {
    // SAFETY: the query has had this signature in every version.
    let query: extern "C" fn(&mut [u8; 80], u32) -> c_int =
        unsafe { std::mem::transmute(function) };
    let mut text = [0; 80];
    match query(&mut text, 80) {
        0 => toolkit_of_nvml(&String::from_utf8_lossy(&text)).ok_or(-1),
        status => Err(status),
    }
}

/// The toolkit whose `nvml.h` describes the NVML that calls itself, say, `12.535.54.03`.
///
/// NVML's CUDA version would not do: it is that of libcuda, which a container may have replaced.
fn toolkit_of_nvml(text: &str) -> Option<Version> {
    /// The first driver branch of each CUDA 12.x.
    const BRANCHES: [i32; 10] = [525, 530, 535, 545, 550, 555, 560, 565, 570, 575];
    let mut numbers = text.split('.').map(str::parse::<i32>);
    let (major, branch) = (numbers.next()?.ok()?, numbers.next()?.ok()?);
    let minor = BRANCHES.iter().rposition(|&first| major == 12 && first <= branch).unwrap_or(0);
    Some(v(major, minor as i32, 0))
}
