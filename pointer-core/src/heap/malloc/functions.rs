//! C's allocation functions, charged. [`charge_malloc!`](crate::charge_malloc) exports them.
//!
//! `free` is not told an allocation's size, so natptr asks the allocator for the usable size. In a
//! small allocation, the last four usable bytes are the tag.
//!
//! # Safety
//! Each function has the contract of C's function of the same name.

#![allow(unsafe_code, missing_docs, clippy::missing_safety_doc)]

use std::ffi::c_int;
use std::ptr::null_mut;

use super::next;
use crate::base::refusal::Heap;
use crate::budget::admission::physical::unwritten;
use crate::budget::meter;
use crate::heap::overflow::{self, Wanted};
use crate::heap::tag_map::LARGE;
use crate::heap::tags::{TAG_BYTES, TagPlace, size_with_tag};
use crate::os::heap::ALIGN;
use crate::os::own_call::is_own_call;
use crate::os::{file_heap, page_size};

#[inline]
pub unsafe fn malloc(size: usize) -> *mut u8 {
    // SAFETY: `malloc` accepts any size.
    unsafe { allocate(size, ALIGN, false, |size| next::malloc(size)) }
}

#[inline]
pub unsafe fn calloc(count: usize, size: usize) -> *mut u8 {
    // SAFETY: `calloc` accepts any size, and refuses the largest.
    unsafe { allocate(count.saturating_mul(size), ALIGN, true, |size| next::calloc(1, size)) }
}

#[inline]
pub unsafe fn aligned_alloc(align: usize, size: usize) -> *mut u8 {
    // Some allocators insist that the size is a multiple of the alignment. Adding the tag's bytes
    // spoils that, so round up again.
    let rounded = |size: usize| size.checked_next_multiple_of(align).unwrap_or(size);
    // SAFETY: the allocator judges the alignment.
    unsafe { allocate(size, align, false, |size| next::aligned_alloc(align, rounded(size))) }
}

#[inline]
pub unsafe fn memalign(align: usize, size: usize) -> *mut u8 {
    // SAFETY: the allocator judges the alignment.
    unsafe { allocate(size, align, false, |size| next::memalign(align, size)) }
}

#[inline]
pub unsafe fn posix_memalign(result: *mut *mut u8, align: usize, size: usize) -> c_int {
    let mut status = libc::ENOMEM;
    // SAFETY: the allocator judges the alignment, and the caller gave a place for the result.
    unsafe {
        let memory = allocate(size, align, false, |size| {
            let mut memory = null_mut();
            status = next::posix_memalign(&mut memory, align, size);
            memory
        });
        if status == 0 || !memory.is_null() {
            result.write(memory);
            return 0;
        }
    }
    status
}

pub unsafe fn valloc(size: usize) -> *mut u8 {
    // SAFETY: the page size is a power of two.
    unsafe { memalign(page_size(), size) }
}

pub unsafe fn pvalloc(size: usize) -> *mut u8 {
    // SAFETY: `valloc` accepts any size, and refuses the largest.
    unsafe { valloc(size.checked_next_multiple_of(page_size()).unwrap_or(usize::MAX)) }
}

#[inline]
pub unsafe fn realloc(memory: *mut u8, size: usize) -> *mut u8 {
    // SAFETY: the caller gives up memory from this allocator, or null.
    unsafe {
        if is_own_call() {
            return next::realloc(memory, size);
        }
        let Some(old) = place(memory) else { return malloc(size) };
        if size == 0 {
            free(memory);
            return null_mut();
        }
        if meter::refuses(size.saturating_sub(old.size)) {
            return refusal();
        }
        let in_ram = || next::realloc(memory, size_with_tag(size));
        charged(old.refund_if_resized(|| match overflow::may_resize(memory, old.size, size) {
            true => in_ram(),
            false => {
                // The next allocator may copy an allocation of any size.
                let wanted =
                    Wanted::new(size, ALIGN, false).adding(if size > old.size { size } else { 0 });
                let (new_in_ram, free) =
                    (|| next::malloc(size_with_tag(size)), || next::free(memory));
                overflow::resize((memory, usable_size(memory)), wanted, in_ram, new_in_ram, free)
            }
        }))
    }
}

pub unsafe fn reallocarray(memory: *mut u8, count: usize, size: usize) -> *mut u8 {
    // SAFETY: the caller gives up memory from this allocator, or null. If the product saturates,
    // `realloc` refuses that size.
    unsafe { realloc(memory, count.saturating_mul(size)) }
}

#[inline]
pub unsafe fn free(memory: *mut u8) {
    #[inline(never)]
    unsafe fn refund_and_free(memory: *mut u8) {
        // SAFETY: the caller of `free` gives up memory from this allocator, or null.
        unsafe {
            if file_heap::contains(memory) {
                return keeping_errno(|| file_heap::free(place_in_file(memory).refund()));
            }
            let Some(place) = place_in_ram(memory) else { return next::free(memory) };
            let memory = place.refund();
            if place.size >= unwritten::SMALLEST {
                keeping_errno(|| _ = overflow::forget(memory, place.size));
            }
            next::free(memory);
        }
    }
    // SAFETY: the caller gives up memory from this allocator, or null.
    unsafe { if is_own_call() { next::free(memory) } else { refund_and_free(memory) } }
}

#[inline]
pub unsafe fn free_sized(memory: *mut u8, _size: usize) {
    // SAFETY: the caller gives up memory from this allocator, or null.
    unsafe { free(memory) }
}

#[inline]
pub unsafe fn free_aligned_sized(memory: *mut u8, _align: usize, _size: usize) {
    // SAFETY: the caller gives up memory from this allocator, or null.
    unsafe { free(memory) }
}

#[inline]
pub unsafe fn malloc_usable_size(memory: *mut u8) -> usize {
    // SAFETY: the caller has memory from this allocator, or null.
    unsafe {
        let usable = usable_size(memory);
        match place(memory) {
            // The memory of an own call has no tag, and all its bytes are its user's.
            Some(place) if place.size < usable && place.read().heap_account().is_some() => {
                place.size
            }
            _ => usable,
        }
    }
}

/// # Safety
/// `get` returns null, or new memory from the next allocator with at least the size it is given.
#[inline(always)]
unsafe fn allocate(
    size: usize,
    align: usize,
    is_zeroed: bool,
    get: impl FnOnce(usize) -> *mut u8,
) -> *mut u8 {
    // Kept out of line, so that an own call costs only a test and a jump.
    #[inline(never)]
    unsafe fn get_and_charge(
        size: usize,
        align: usize,
        is_zeroed: bool,
        get: impl FnOnce(usize) -> *mut u8,
    ) -> *mut u8 {
        // SAFETY: the caller of `allocate` guarantees that `get` returns null or a new allocation
        // of the size that it is given, and that size includes the tag.
        unsafe {
            if meter::refuses(size) {
                refusal()
            } else if overflow::is_granted(size) {
                let memory = get(size_with_tag(size));
                place_in_ram(memory).map_or(memory, TagPlace::charge)
            } else {
                get_anywhere(size, align, is_zeroed, get)
            }
        }
    }
    #[cold]
    #[inline(never)]
    unsafe fn get_anywhere(
        size: usize,
        align: usize,
        is_zeroed: bool,
        get: impl FnOnce(usize) -> *mut u8,
    ) -> *mut u8 {
        let in_ram = || get(size_with_tag(size));
        // The next allocator judges an alignment that is out of the ordinary.
        let memory = match align.is_power_of_two() && align >= size_of::<usize>() {
            true => overflow::allocate(Wanted::new(size, align, is_zeroed), |_| (), in_ram),
            false => in_ram(),
        };
        // SAFETY: an allocation in the file has space for a tag, as has one from `get`.
        unsafe { charged(memory) }
    }
    // SAFETY: `get_and_charge` requires of `get` what the caller of this function guarantees.
    if is_own_call() { get(size) } else { unsafe { get_and_charge(size, align, is_zeroed, get) } }
}

/// # Safety
/// `memory` is null, or live memory from the next allocator or the overflow file.
#[inline(always)]
unsafe fn usable_size(memory: *mut u8) -> usize {
    // SAFETY: each is asked about its own memory.
    unsafe {
        match file_heap::contains(memory) {
            true => file_heap::usable_size(memory),
            false => next::malloc_usable_size(memory),
        }
    }
}

/// # Safety
/// `memory` is null, or new memory with space for a tag.
#[inline(always)]
unsafe fn charged(memory: *mut u8) -> *mut u8 {
    // SAFETY: the caller guarantees null or a new allocation, which no other thread knows of yet.
    unsafe { place(memory) }.map_or(memory, TagPlace::charge)
}

/// `None` for null.
///
/// # Safety
/// `memory` is null, or live memory from this allocator that this thread may resize or free.
#[inline(always)]
unsafe fn place(memory: *mut u8) -> Option<TagPlace> {
    // SAFETY: each is given its own memory.
    unsafe {
        if file_heap::contains(memory) { Some(place_in_file(memory)) } else { place_in_ram(memory) }
    }
}

/// # Safety
/// As for [`place`], with null or memory from the next allocator.
#[inline(always)]
unsafe fn place_in_ram(memory: *mut u8) -> Option<TagPlace> {
    // SAFETY: the caller guarantees a live allocation, which the next allocator made and can
    // measure. All its usable bytes belong to it, and a small allocation's last four are the tag's.
    unsafe {
        let usable = if memory.is_null() { 0 } else { next::malloc_usable_size(memory) };
        let size = if usable < LARGE { usable.saturating_sub(TAG_BYTES) } else { usable };
        (size > 0).then(|| TagPlace::new(Heap::C, memory, size, usable < LARGE))
    }
}

/// # Safety
/// As for [`place`], with memory from the overflow file.
#[inline(always)]
unsafe fn place_in_file(memory: *mut u8) -> TagPlace {
    // SAFETY: the last four bytes of such an allocation are the tag's.
    unsafe { TagPlace::new(Heap::C, memory, file_heap::usable_size(memory) - TAG_BYTES, true) }
}

/// C's `free` leaves `errno` as it was, and the locks and calls behind the overflow do not.
#[cold]
#[inline(never)]
fn keeping_errno(free: impl FnOnce()) {
    // SAFETY: this is the address of the calling thread's `errno`.
    unsafe {
        let errno = libc::__errno_location().read();
        free();
        libc::__errno_location().write(errno);
    }
}

#[cold]
fn refusal() -> *mut u8 {
    // SAFETY: this is the address of the calling thread's `errno`.
    unsafe { libc::__errno_location().write(libc::ENOMEM) };
    null_mut()
}
