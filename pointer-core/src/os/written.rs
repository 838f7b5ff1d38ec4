//! The kernel gives a page its memory only when the page is first written.

#![allow(unsafe_code)]

use std::ptr::NonNull;

use super::platform::residence::discard;
pub(crate) use super::platform::residence::unwritten_bytes;

const SMALLEST_PAGE: usize = 4096;
/// The most that [`move_and_discard`] holds twice.
pub(crate) const MOVED_AT_ONCE: usize = 2 << 20;

/// Makes the kernel give memory to all pages of an allocation, by writing a zero to each.
///
/// # Safety
/// `memory` has `len` bytes that are zeros or hold nothing yet, and no other thread uses them.
#[inline]
pub(crate) unsafe fn touch_zeros(memory: NonNull<u8>, len: usize) {
    for offset in (0..len).step_by(SMALLEST_PAGE).chain(len.checked_sub(1)) {
        // SAFETY: the offset is within the allocation, where a zero changes nothing.
        unsafe { memory.add(offset).write_volatile(0) };
    }
}

pub(crate) fn sees_unwritten_pages() -> bool {
    #[cfg(target_os = "linux")]
    return super::platform::residence::sees_unwritten_pages();
    #[cfg(not(target_os = "linux"))]
    true
}

/// Where the kernel does not tell which pages were written, writes them all, and says so.
///
/// # Safety
/// `memory` has `len` bytes that no other thread uses. They keep their values.
pub(crate) unsafe fn touch_if_unseen(memory: NonNull<u8>, len: usize) -> bool {
    let is_unseen = !sees_unwritten_pages();
    if is_unseen {
        for offset in (0..len).step_by(SMALLEST_PAGE) {
            // SAFETY: the offset is within the allocation, and the byte may be uninitialised.
            unsafe {
                let byte = memory.add(offset).cast::<std::mem::MaybeUninit<u8>>();
                byte.write_volatile(byte.read_volatile());
            }
        }
    }
    is_unseen
}

/// Copies `len` bytes, and on Linux gives the source's pages back as it goes.
///
/// # Safety
/// Both ranges are the caller's own and do not overlap. The source's contents are not used again.
#[cold]
pub(crate) unsafe fn move_and_discard(from: *mut u8, to: *mut u8, len: usize) {
    for done in (0..len).step_by(MOVED_AT_ONCE) {
        let step = MOVED_AT_ONCE.min(len - done);
        // SAFETY: the step lies within both ranges, and its source bytes are not needed again.
        unsafe {
            to.add(done).copy_from_nonoverlapping(from.add(done), step);
            discard(from.add(done), step);
        }
    }
}

#[cfg(all(test, target_os = "linux", not(loom), not(miri)))]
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
