//! Asking CUPTI for its version.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ptr::NonNull;

use crate::loader::queries::{Answer, ask_number};
use crate::loader::version::{Version, v};

/// The CUDA release for a serial number, which is what CUPTI reports before CUDA 13. CUDA 12.1 has
/// the same serial number as 12.0.
fn release_of(serial: i32) -> Version {
    match serial {
        ..18 => v(11, 0, 0),
        18..=26 => v(12, serial - 18, 0),
        _ => v(12, 9, 0),
    }
}

/// The release of CUDA that the library came with.
///
/// # Safety
/// `function` is `cuptiGetVersion`.
pub(super) unsafe fn ask(function: NonNull<c_void>) -> Answer {
    // SAFETY: the query has had this signature in every version.
    let version = unsafe { ask_number::<10000, 100>(function) }?;
    Ok(if version.major == 0 { release_of(version.patch) } else { version })
}
