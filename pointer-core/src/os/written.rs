//! The kernel gives a page its memory only when the page is first written.

#![allow(unsafe_code)]

use std::ptr::NonNull;

use super::own_file::OwnFile;
use super::process::page_size;

const SMALLEST_PAGE: usize = 4096;
const PAGES_AT_ONCE: usize = 1024;
/// The most that [`move_and_discard`] holds twice.
pub(crate) const MOVED_AT_ONCE: usize = 2 << 20;

/// Has eight bytes of flags for each page of the process.
static PAGE_MAP: OwnFile = OwnFile::new("/proc/self/pagemap");
/// A page that was only read is present too, but it is the kernel's one shared page of zeros.
const PRESENT_AND_OWN: u64 = 1 << 63 | 1 << 56;
const SWAPPED: u64 = 1 << 62;

/// Makes the kernel give memory to all pages of a block, by writing a zero to each.
///
/// # Safety
/// `block` has `len` bytes that are zeros or hold nothing yet, and no other thread uses them.
#[inline]
pub(crate) unsafe fn touch_zeros(block: NonNull<u8>, len: usize) {
    for offset in (0..len).step_by(SMALLEST_PAGE).chain(len.checked_sub(1)) {
        // SAFETY: the caller's promise.
        unsafe { block.add(offset).write_volatile(0) };
    }
}

/// Gives the kernel the whole pages among `len` bytes back. They read as zeros afterwards.
///
/// # Safety
/// The bytes are the caller's own, and their contents are no longer needed.
pub(crate) unsafe fn discard(start: *mut u8, len: usize) {
    let page = page_size();
    let skipped = start.addr().next_multiple_of(page) - start.addr();
    let whole_pages = len.saturating_sub(skipped) / page * page;
    // SAFETY: the caller's promise. These pages lie within the bytes.
    unsafe { libc::madvise(start.wrapping_add(skipped).cast(), whole_pages, libc::MADV_DONTNEED) };
}

/// Copies `len` bytes, and gives the source's pages back as it goes.
///
/// # Safety
/// Both ranges are the caller's own and do not overlap. The source's contents are not used again.
#[cold]
pub(crate) unsafe fn move_and_discard(from: *mut u8, to: *mut u8, len: usize) {
    for done in (0..len).step_by(MOVED_AT_ONCE) {
        let step = MOVED_AT_ONCE.min(len - done);
        // SAFETY: the caller's promise.
        unsafe {
            to.add(done).copy_from_nonoverlapping(from.add(done), step);
            discard(from.add(done), step);
        }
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

#[cfg(all(test, not(loom), not(miri)))]
mod tests {
    use super::*;

    #[test]
    fn a_move_keeps_every_byte_and_gives_back_only_the_source() {
        const LEN: usize = 3 * MOVED_AT_ONCE + 12_345;
        let original: Vec<u8> = (0..LEN + 200).map(|at| (at % 251) as u8).collect();
        let (mut from, mut to) = (original.clone(), vec![0; LEN]);
        // SAFETY: both vectors have the bytes.
        unsafe { move_and_discard(from.as_mut_ptr().add(100), to.as_mut_ptr(), LEN) };
        assert!(unwritten_bytes(from.as_ptr().addr(), LEN) as usize > LEN - MOVED_AT_ONCE / 4);
        assert!(to == original[100..][..LEN]);
        assert!(from[..100] == original[..100] && from[LEN + 100..] == original[LEN + 100..]);
    }
}
