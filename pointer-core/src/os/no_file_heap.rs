//! Stands in for the heap in a file, on a platform or in a build without one. It holds nothing.

#![allow(unsafe_code)]

use std::io;
use std::path::Path;
use std::ptr::NonNull;

#[inline(always)]
pub(crate) fn contains(_: *mut u8) -> bool {
    false
}

pub(crate) fn open(_: &Path, _: u64) -> io::Result<()> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "only Linux has overflow"))
}

pub(crate) fn bytes() -> Option<u64> {
    None
}

pub(crate) fn live_bytes() -> u64 {
    0
}

pub(crate) fn tidy() {}

pub(crate) fn allocate(_: usize, _: usize, _: bool) -> Option<NonNull<u8>> {
    None
}

pub(crate) unsafe fn usable_size(_: *mut u8) -> usize {
    0
}

pub(crate) unsafe fn free(_: *mut u8) {}
