//! The trimming of the system's allocator.

#![allow(unsafe_code)]

use std::ffi::c_void;

unsafe extern "C" {
    fn malloc_zone_pressure_relief(zone: *mut c_void, goal: usize) -> usize;
}

/// Gives the free pages back, and says whether there were any.
pub(crate) fn trim() -> bool {
    // SAFETY: a null zone means all zones, and a goal of 0 means as much as possible.
    unsafe { malloc_zone_pressure_relief(std::ptr::null_mut(), 0) > 0 }
}
