//! Which pages the physical bytes leave out.

#![allow(unsafe_code)]

/// Always 0: the physical bytes are committed memory here, which includes pages not yet written.
pub(crate) fn unwritten_bytes(_address: usize, _len: usize) -> u64 {
    0
}

/// Does nothing: only the allocator may take pages out of a heap allocation here.
///
/// # Safety
/// None. The function is `unsafe` because Linux's is.
pub(crate) unsafe fn discard(_start: *mut u8, _len: usize) {}
