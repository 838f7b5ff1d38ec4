//! Small allocations of the Rust heap that a thread has freed, and keeps for its next ones.
//!
//! That wins back the time that charging takes. C's allocations are not kept, since glibc could then no
//! longer catch a double free.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr::null_mut;

use super::next_allocator;

/// Allocations whose costs have the same quotient by this are interchangeable.
const STEP: usize = 16;
const CLASSES: usize = 64;
/// The most that a thread keeps. glibc's own cache for a thread can have over ten times as much.
const MOST_BYTES: usize = 16 << 10;

struct Recycled {
    /// Lists that are linked through the first word of each allocation.
    first: [Cell<*mut u8>; CLASSES],
    space: Cell<usize>,
}

thread_local! {
    static RECYCLED: Recycled =
        const { Recycled { first: [const { Cell::new(null_mut()) }; CLASSES], space: Cell::new(0) } };
}

/// Lets this thread keep allocations, until it calls [`stop`]. Without the charged `malloc`, a tool
/// such as valgrind may be watching each `free`.
pub(crate) fn start() {
    RECYCLED.with(|it| it.space.set(if next_allocator::is_taken_over() { MOST_BYTES } else { 0 }));
}

pub(crate) fn stop() {
    for cost in (0..CLASSES).map(|class| class * STEP) {
        while let Some(memory) = take(cost) {
            // SAFETY: the caller of `keep` gave it up.
            unsafe { next_allocator::free(memory.cast()) };
        }
    }
    RECYCLED.with(|it| it.space.set(0));
}

#[inline(always)]
pub(crate) fn take(cost: usize) -> Option<*mut u8> {
    RECYCLED.with(|it| {
        let first = &it.first[cost / STEP % CLASSES];
        let memory = Some(first.get()).filter(|memory| !memory.is_null())?;
        // SAFETY: an allocation in a list is this thread's, and starts with the next one's address.
        first.set(unsafe { memory.cast::<*mut u8>().read() });
        it.space.set(it.space.get() + cost);
        Some(memory)
    })
}

/// Says whether it has kept the allocation.
///
/// # Safety
/// `memory` is from the next allocator, and the caller gives it up. `cost` is a multiple of 16 below
/// 1,024. All allocations of one cost have the same size, which is at least 16 bytes.
#[inline(always)]
pub(crate) unsafe fn keep(memory: *mut u8, cost: usize) -> bool {
    RECYCLED.with(|it| {
        let Some(space) = it.space.get().checked_sub(cost) else { return false };
        it.space.set(space);
        // SAFETY: the allocation has a word, and nothing else uses it.
        unsafe { memory.cast::<*mut u8>().write(it.first[cost / STEP % CLASSES].replace(memory)) };
        true
    })
}
