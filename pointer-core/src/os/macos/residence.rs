//! Which pages have memory of their own.

#![allow(unsafe_code)]

use crate::os::posix::mapping::{absent_pages, sum_pages};

/// `MINCORE_INCORE` and `MINCORE_PAGED_OUT`. The footprint counts both kinds of page.
const COUNTED: u8 = 0x01 | 0x20;

/// The bytes in the whole pages of a range that have no memory of their own yet.
pub(crate) fn unwritten_bytes(address: usize, len: usize) -> u64 {
    sum_pages(address, len, |start, pages| absent_pages(start, pages, COUNTED))
}

/// Does nothing: only the allocator may take pages out of a heap allocation here.
///
/// # Safety
/// None. The function is `unsafe` because Linux's is.
pub(crate) unsafe fn discard(_start: *mut u8, _len: usize) {}
