//! The kernel gives a page its memory only when the page is first written.

#![allow(unsafe_code)]

use std::ptr::NonNull;

use super::own_file::OwnFile;
use super::process::page_size;

const SMALLEST_PAGE: usize = 4096;
const PAGES_AT_ONCE: usize = 1024;

/// Has eight bytes of flags for each page of the process.
static PAGE_MAP: OwnFile = OwnFile::new("/proc/self/pagemap");
/// A page that was only read is present too, but it is the kernel's one shared page of zeros.
const PRESENT_AND_OWN: u64 = 1 << 63 | 1 << 56;
const SWAPPED: u64 = 1 << 62;

/// Makes the kernel give memory to all pages of a block.
///
/// # Safety
/// `block` has `len` zeros, which no other thread uses.
#[inline]
pub(crate) unsafe fn touch_zeros(block: NonNull<u8>, len: usize) {
    for offset in (0..len).step_by(SMALLEST_PAGE).chain(len.checked_sub(1)) {
        // SAFETY: the caller's promise.
        unsafe { block.add(offset).write_volatile(0) };
    }
}

/// The bytes in the whole pages of a range that have no memory of their own yet. Any range may be
/// asked about, mapped or not.
pub(crate) fn unwritten_bytes(address: usize, len: usize) -> u64 {
    let page = page_size();
    let (first, end) = (address.div_ceil(page), address.saturating_add(len) / page);
    let unwritten_from = |start: usize| {
        let pages = PAGES_AT_ONCE.min(end - start);
        // A process that has changed its user may not read its own page map.
        by_page_map(start, pages).or_else(|| by_residence(start * page, pages, page)).unwrap_or(0)
    };
    (first..end).step_by(PAGES_AT_ONCE).map(unwritten_from).sum::<usize>() as u64 * page as u64
}

fn by_page_map(first: usize, pages: usize) -> Option<usize> {
    let flags = &mut [0_u64; PAGES_AT_ONCE][..pages];
    let read = PAGE_MAP.read_at(bytemuck::cast_slice_mut(flags), 8 * first as u64).ok()?;
    let is_unwritten =
        |&&page: &&u64| page & PRESENT_AND_OWN != PRESENT_AND_OWN && page & SWAPPED == 0;
    (read == 8 * pages).then(|| flags.iter().filter(is_unwritten).count())
}

fn by_residence(address: usize, pages: usize, page: usize) -> Option<usize> {
    let (start, flags) =
        (std::ptr::without_provenance_mut(address), &mut [0; PAGES_AT_ONCE][..pages]);
    // SAFETY: `mincore` touches no page of the range, and writes one byte for each to `flags`.
    let status = unsafe { libc::mincore(start, pages * page, flags.as_mut_ptr()) };
    (status == 0).then(|| flags.iter().filter(|&&page| page & 1 == 0).count())
}
