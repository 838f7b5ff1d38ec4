//! Which pages have memory of their own, and taking that memory away.

#![allow(unsafe_code)]

use once_cell::race::OnceBool;

use super::own_file::OwnFile;
use crate::os::posix::mapping::{
    PAGES_AT_ONCE, absent_pages, map_table, page_size, sum_pages, unmap,
};

/// Has eight bytes of flags for each page of the process.
static PAGE_MAP: OwnFile = OwnFile::new("/proc/self/pagemap");
/// Present alone is not enough: a page that was only read is the kernel's shared page of zeros.
const PRESENT_AND_OWN: u64 = 1 << 63 | 1 << 56;
const SWAPPED: u64 = 1 << 62;

/// Gives the kernel the whole pages among `len` bytes back. They read as zeros afterwards.
///
/// # Safety
/// The bytes are the caller's own, and their contents are no longer needed.
pub(crate) unsafe fn discard(start: *mut u8, len: usize) {
    let page = page_size();
    let skipped = start.addr().next_multiple_of(page) - start.addr();
    let whole_pages = len.saturating_sub(skipped) / page * page;
    // SAFETY: these pages lie within the bytes that the caller gives up.
    unsafe { libc::madvise(start.wrapping_add(skipped).cast(), whole_pages, libc::MADV_DONTNEED) };
}

/// The bytes in the whole pages of a range that have no memory of their own yet. Any range may be
/// asked about, mapped or not.
pub(crate) fn unwritten_bytes(address: usize, len: usize) -> u64 {
    // A process that has changed its user may not read its own page map.
    sum_pages(address, len, |start, pages| {
        by_page_map(start / page_size(), pages).or_else(|| absent_pages(start, pages, 1))
    })
}

/// Whether [`unwritten_bytes`] finds any. gVisor has no page map, and its `mincore` calls each page resident.
pub(crate) fn sees_unwritten_pages() -> bool {
    static SEES: OnceBool = OnceBool::new();
    let try_out = || {
        let page = map_table(page_size()).ok_or(())?;
        let unwritten = unwritten_bytes(page.addr().get(), page_size());
        // SAFETY: the page was mapped just now, and is not used.
        unsafe { unmap(page, page_size()) };
        Ok::<_, ()>(unwritten > 0)
    };
    SEES.get_or_try_init(try_out).unwrap_or(true)
}

fn by_page_map(first: usize, pages: usize) -> Option<usize> {
    let flags = &mut [0_u64; PAGES_AT_ONCE][..pages];
    let read = PAGE_MAP.read_at(bytemuck::cast_slice_mut(flags), 8 * first as u64).ok()?;
    let is_unwritten =
        |&&page: &&u64| page & PRESENT_AND_OWN != PRESENT_AND_OWN && page & SWAPPED == 0;
    (read == 8 * pages).then(|| flags.iter().filter(is_unwritten).count())
}
