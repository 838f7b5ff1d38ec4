//! C's allocation functions, charged. [`charge_malloc!`](crate::charge_malloc) exports them.
//!
//! `free` is not told an allocation's size. For a small allocation its mark has that,
//! and for a large one natptr asks the allocator.
//!
//! # Safety
//! Each function has the contract of C's function of the same name.

#![allow(unsafe_code, missing_docs, clippy::missing_safety_doc)]

use std::ffi::c_int;
use std::ptr::null_mut;

use super::marks::Mark;
use crate::base::refusal::Heap;
use crate::budget::admission::physical::unwritten;
use crate::budget::meter;
use crate::budget::meter::tag::{TAG_BYTES, Tag};
use crate::heap::overflow::{self, Wanted};
use crate::heap::tag_map::LARGE;
use crate::heap::tags::{TagPlace, Tagged};
use crate::os::heap::{ALIGN, HEADER, footprint};
use crate::os::own_call::is_own_call;
use crate::os::{file_heap, is_vital_call, next_allocator as next, page_size};

#[inline]
pub unsafe fn malloc(size: usize) -> *mut u8 {
    // SAFETY: `malloc` accepts any size.
    unsafe { allocate(size, ALIGN, false, |size| next::malloc(size).cast()) }
}

#[inline]
pub unsafe fn calloc(count: usize, size: usize) -> *mut u8 {
    // SAFETY: `calloc` accepts any size, and refuses the largest.
    unsafe {
        allocate(count.saturating_mul(size), ALIGN, true, |size| next::calloc(1, size).cast())
    }
}

#[inline]
pub unsafe fn aligned_alloc(align: usize, size: usize) -> *mut u8 {
    // Some allocators insist that the size is a multiple of the alignment. Adding the tag's bytes
    // spoils that, so round up again.
    let rounded = |size: usize| size.checked_next_multiple_of(align).unwrap_or(size);
    // SAFETY: the allocator judges the alignment.
    unsafe { allocate(size, align, false, |size| next::aligned_alloc(align, rounded(size)).cast()) }
}

#[inline]
pub unsafe fn memalign(align: usize, size: usize) -> *mut u8 {
    // SAFETY: the allocator judges the alignment.
    unsafe { allocate(size, align, false, |size| next::memalign(align, size).cast()) }
}

#[inline]
pub unsafe fn posix_memalign(result: *mut *mut u8, align: usize, size: usize) -> c_int {
    let mut status = libc::ENOMEM;
    // SAFETY: the allocator judges the alignment, and the caller gave a place for the result.
    unsafe {
        let memory = allocate(size, align, false, |size| {
            let mut memory = null_mut();
            status = next::posix_memalign(&mut memory, align, size);
            memory.cast()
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

pub unsafe fn realloc(memory: *mut u8, size: usize) -> *mut u8 {
    // SAFETY: the caller gives up memory from this allocator, or null.
    unsafe {
        if is_own_call() || !next::is_taken_over() {
            return if next::find() {
                next::realloc(memory.cast(), size).cast()
            } else {
                null_mut()
            };
        } else if memory.is_null() {
            return malloc(size);
        } else if size == 0 {
            free(memory);
            return null_mut();
        }
        let kept = whole_size(memory);
        if meter::refuses(size.saturating_sub(kept), is_vital_call) {
            return refusal();
        }
        let in_ram = || next::realloc(memory.cast(), padded(size)).cast();
        let resize = || match overflow::may_resize(Heap::C, memory, kept, size) {
            true => in_ram(),
            false => {
                // The next allocator may copy an allocation of any size.
                let wanted =
                    Wanted::new(size, ALIGN, false).adding(if size > kept { size } else { 0 });
                let (new_in_ram, free) =
                    (|| next::malloc(padded(size)).cast(), || next::free(memory.cast()));
                overflow::resize((memory, kept), wanted, in_ram, new_in_ram, free)
            }
        };
        let resized = match marked(memory) {
            Some((mark, cost)) => {
                mark.clear();
                let resized = small(memory, cost).refund_if_resized(resize);
                if resized.is_null() {
                    mark.set(cost);
                }
                resized
            }
            None => unmarked(memory, kept).map_or_else(resize, |old| old.refund_if_resized(resize)),
        };
        charged(resized, size)
    }
}

pub unsafe fn reallocarray(memory: *mut u8, count: usize, size: usize) -> *mut u8 {
    // SAFETY: the caller gives up memory from this allocator, or null. If the product saturates,
    // `realloc` refuses that size.
    unsafe { realloc(memory, count.saturating_mul(size)) }
}

#[inline]
pub unsafe fn free(memory: *mut u8) {
    // SAFETY: the caller gives up memory from this allocator, or null, which has no mark.
    unsafe {
        if let Some((mark, cost)) = marked(memory)
            && small(memory, cost).refund_in_batch()
        {
            mark.clear();
            return next::free(memory.cast());
        }
        free_outside_batch(memory);
    }
}

/// It cannot unwind, so `free` can end with a jump to it.
#[cold]
#[inline(never)]
unsafe extern "C" fn free_outside_batch(memory: *mut u8) {
    if memory.is_null() || !(next::is_taken_over() || next::find()) {
        return;
    }
    // SAFETY: the caller of `free` gives up memory from this allocator.
    unsafe {
        if let Some((mark, cost)) = marked(memory) {
            mark.clear();
            small(memory, cost).refund();
        } else if next::is_taken_over() {
            let size = whole_size(memory);
            unmarked(memory, size).into_iter().for_each(Tagged::refund);
            if file_heap::contains(memory) {
                return keeping_errno(|| file_heap::free(memory));
            } else if size >= unwritten::SMALLEST {
                keeping_errno(|| _ = overflow::forget(memory, size));
            }
        }
        next::free(memory.cast());
    }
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

pub unsafe fn malloc_usable_size(memory: *mut u8) -> usize {
    // SAFETY: the caller has memory from this allocator, or null.
    let whole = if next::find() { unsafe { whole_size(memory) } } else { 0 };
    match marked(memory) {
        Some((_, cost)) => whole.min(cost - HEADER - TAG_BYTES),
        None if file_heap::contains(memory) => whole - TAG_BYTES,
        None => whole,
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
    // SAFETY: the caller vouches for `get`, and the size that it is given includes the tag.
    unsafe {
        // A batch is within the limits and the room, so nothing else needs a test.
        if size < LARGE
            && !is_own_call()
            && let cost = small_cost(size)
            && let Some(tag) = meter::charge_in_batch(Heap::C, cost as u64)
        {
            let memory = get(cost - HEADER);
            let Some(mark) = Mark::find(memory.addr()).filter(|_| !memory.is_null()) else {
                return mark_in_new_leaf(memory, cost, tag);
            };
            mark.set(cost);
            return small(memory, cost).write(tag);
        }
        allocate_outside_batch(size, align, is_zeroed, get)
    }
}

/// # Safety
/// `memory` is null, or a new small allocation for which `cost` was charged under `tag`.
#[cold]
#[inline(never)]
#[expect(improper_ctypes_definitions, reason = "the convention only says that it cannot unwind")]
unsafe extern "C" fn mark_in_new_leaf(memory: *mut u8, cost: usize, tag: Tag) -> *mut u8 {
    match (!memory.is_null()).then(|| Mark::make(memory.addr())).flatten() {
        Some(mark) => {
            mark.set(cost);
            // SAFETY: the caller guarantees the allocation.
            unsafe { small(memory, cost) }.write(tag);
        }
        None => meter::refund(tag, cost as u64),
    }
    memory
}

/// # Safety
/// As for [`allocate`].
#[cold]
#[inline(never)]
unsafe extern "C" fn allocate_outside_batch(
    size: usize,
    align: usize,
    is_zeroed: bool,
    get: impl FnOnce(usize) -> *mut u8,
) -> *mut u8 {
    if is_own_call() || !next::is_taken_over() {
        return if next::find() { get(size) } else { null_mut() };
    } else if meter::refuses(size, is_vital_call) {
        return refusal();
    }
    let in_ram = || get(padded(size));
    // The next allocator judges an alignment that is out of the ordinary.
    let is_ordinary = align.is_power_of_two() && align >= size_of::<usize>();
    let memory = match overflow::is_granted(Heap::C, size) || !is_ordinary {
        true => in_ram(),
        // SAFETY: the caller vouches for `get`.
        false => unsafe { overflow::allocate(Wanted::new(size, align, is_zeroed), |_| (), in_ram) },
    };
    // SAFETY: the result is null, or new memory of the padded size or in the file.
    unsafe { charged(memory, size) }
}

/// What glibc takes for a small allocation with its tag. natptr asks for all of that but the header.
#[inline(always)]
fn small_cost(size: usize) -> usize {
    footprint((size + TAG_BYTES) as u64) as usize
}

fn padded(size: usize) -> usize {
    if size < LARGE { small_cost(size) - HEADER } else { size }
}

#[inline(always)]
fn marked(memory: *mut u8) -> Option<(Mark, usize)> {
    let mark = Mark::find(memory.addr())?;
    Some((mark, mark.cost()?))
}

/// # Safety
/// `memory` is a live small allocation of that cost, which this thread may resize or free.
#[inline(always)]
unsafe fn small(memory: *mut u8, cost: usize) -> Tagged {
    // SAFETY: such an allocation has `cost - HEADER` bytes, and the last four are the tag's.
    unsafe {
        Tagged::new(Heap::C, memory, cost - HEADER - TAG_BYTES, cost as u64, TagPlace::AfterBytes)
    }
}

/// `None` for a small allocation in RAM, which without a mark has no tag.
///
/// # Safety
/// `memory` is a live allocation of this [`whole_size`], which this thread may resize or free.
#[inline(always)]
unsafe fn unmarked(memory: *mut u8, whole: usize) -> Option<Tagged> {
    let (size, place) = match file_heap::contains(memory) {
        true => (whole - TAG_BYTES, TagPlace::InFile),
        false => (Some(whole).filter(|&size| size >= LARGE)?, TagPlace::InMap),
    };
    // SAFETY: the last four bytes of an allocation in the file are the tag's.
    Some(unsafe { Tagged::new(Heap::C, memory, size, (whole + HEADER) as u64, place) })
}

/// The bytes that an allocation has, a tag's included.
///
/// # Safety
/// `memory` is null, or live memory from the next allocator or the overflow file.
#[inline(always)]
unsafe fn whole_size(memory: *mut u8) -> usize {
    // SAFETY: each is asked about its own memory.
    unsafe {
        match file_heap::contains(memory) {
            true => file_heap::usable_size(memory),
            false => next::malloc_usable_size(memory.cast()),
        }
    }
}

/// # Safety
/// `memory` is null, or new memory for `size` bytes: in the file, or else [`padded`].
#[inline(always)]
unsafe fn charged(memory: *mut u8, size: usize) -> *mut u8 {
    // SAFETY: the caller guarantees the allocation, which no other thread knows of yet.
    let tagged = unsafe {
        if memory.is_null() {
            None
        } else if size >= LARGE || file_heap::contains(memory) {
            unmarked(memory, whole_size(memory))
        } else {
            let mark = Mark::make(memory.addr()).inspect(|mark| mark.set(small_cost(size)));
            mark.map(|_| small(memory, small_cost(size)))
        }
    };
    tagged.map_or(memory, Tagged::charge)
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
