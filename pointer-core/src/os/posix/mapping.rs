//! Pages straight from the kernel.

#![allow(unsafe_code)]

use std::ptr::{NonNull, null_mut};

pub(crate) fn page_size() -> usize {
    // SAFETY: `sysconf` accepts any name.
    usize::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }).unwrap_or(4096)
}

/// Zeroed pages, each of which takes memory only once it is written.
pub(crate) fn map_table(len: usize) -> Option<NonNull<u8>> {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: a new anonymous mapping overlaps nothing.
    let pages = unsafe { libc::mmap(null_mut(), len, access, flags, -1, 0) };
    if pages == libc::MAP_FAILED {
        return None;
    }
    // One huge page would make a few entries cost megabytes.
    #[cfg(target_os = "linux")]
    // SAFETY: the advice changes no contents.
    unsafe {
        libc::madvise(pages, len, libc::MADV_NOHUGEPAGE)
    };
    NonNull::new(pages.cast())
}

/// # Safety
/// `pages` came from [`map_table`] for `len` bytes, and is not used again.
pub(crate) unsafe fn unmap(pages: NonNull<u8>, len: usize) {
    // SAFETY: the caller gives the pages up.
    unsafe { libc::munmap(pages.as_ptr().cast(), len) };
}

/// Adds up the whole pages of a range that `count` finds, as bytes. `count` is given the address of
/// a first page and a number of pages, which is at most [`PAGES_AT_ONCE`].
pub(crate) fn sum_pages(
    address: usize,
    len: usize,
    count: impl Fn(usize, usize) -> Option<usize>,
) -> u64 {
    let page = page_size();
    let (first, end) = (address.div_ceil(page), address.saturating_add(len) / page);
    let from = |start: usize| count(start * page, PAGES_AT_ONCE.min(end - start)).unwrap_or(0);
    (first..end).step_by(PAGES_AT_ONCE).map(from).sum::<usize>() as u64 * page as u64
}

/// The most pages that one system call is asked about, so that its answer fits on the stack.
pub(crate) const PAGES_AT_ONCE: usize = 1024;

/// How many of `pages` pages at `address` the kernel reports without any of the flags in `present`.
pub(crate) fn absent_pages(address: usize, pages: usize, present: u8) -> Option<usize> {
    let (start, flags) =
        (std::ptr::without_provenance_mut(address), &mut [0_u8; PAGES_AT_ONCE][..pages]);
    // SAFETY: `mincore` touches no page of the range, and writes one byte for each to `flags`.
    let status = unsafe { libc::mincore(start, pages * page_size(), flags.as_mut_ptr().cast()) };
    (status == 0).then(|| flags.iter().filter(|&&page| page & present == 0).count())
}
