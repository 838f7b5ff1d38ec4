//! The trimming of the system's allocator.

#![allow(unsafe_code)]

use std::ffi::c_void;

use crate::os::figures::HeapFigures;

unsafe extern "C" {
    fn malloc_zone_pressure_relief(zone: *mut c_void, goal: usize) -> usize;
}

/// Gives the free pages back, and says whether there were any.
pub(crate) fn trim() -> bool {
    // SAFETY: a null zone means all zones, and a goal of 0 means as much as possible.
    unsafe { malloc_zone_pressure_relief(std::ptr::null_mut(), 0) > 0 }
}

/// The system's allocator gives no figures that compare with glibc's.
pub(crate) fn heap_figures() -> Option<HeapFigures> {
    None
}

pub(crate) fn retained_bytes(_: HeapFigures, _unwritten: u64) -> Option<u64> {
    None
}
