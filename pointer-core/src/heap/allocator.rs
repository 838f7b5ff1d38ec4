//! The global allocator that charges the Rust heap.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::mem::ManuallyDrop;

use super::overflow::{self, Wanted};
use super::tag_map::LARGE;
use super::tags::{TagPlace, size_with_tag};
use crate::base::refusal::Heap;
use crate::budget::admission::physical::quota::last_room;
use crate::budget::meter;
use crate::os::file_heap;
use crate::os::own_call::own_call;
use crate::os::written;

/// When an allocation of at least this size grows on mimalloc, natptr gives the old copy's pages
/// back at once. The size is glibc's largest `mmap` threshold, so glibc gives such allocations back
/// as well.
const LARGE_COPY_BYTES: usize = 32 << 20;

/// Wraps a global allocator, and charges each allocation to the current budget. See [the
/// module](super).
///
/// It never refuses, and runs no reclaimer. An allocation of less than 512 bytes is
/// made 4 bytes longer, for a tag that names its budget.
///
/// ```
/// # use pointer_core::heap::BudgetAllocator;
/// #[global_allocator]
/// static HEAP: BudgetAllocator = BudgetAllocator::new(std::alloc::System);
/// ```
///
/// Around another allocator, name its type: `BudgetAllocator<MiMalloc>`.
#[derive(Debug, Default)]
pub struct BudgetAllocator<A = System>(A);

impl<A> BudgetAllocator<A> {
    /// Charges what `inner` allocates.
    pub const fn new(inner: A) -> Self {
        Self(inner)
    }

    /// Whether the inner allocator is mimalloc or jemalloc, which get their pages from the kernel
    /// and never call `malloc`. The comparison is folded at compile time. If one of these types is
    /// renamed, it is treated like any other allocator, which is safe.
    #[inline(always)]
    fn maps_its_own_pages() -> bool {
        Self::is_mimalloc() || std::any::type_name::<A>() == "tikv_jemallocator::Jemalloc"
    }

    #[inline(always)]
    fn is_mimalloc() -> bool {
        std::any::type_name::<A>() == "mimalloc::MiMalloc"
    }

    /// Whether natptr should copy a growing allocation itself, and give the old pages back as it
    /// goes. glibc needs no such help, because it resizes a large allocation by remapping its
    /// pages.
    #[inline(always)]
    fn should_move_in_steps(old_size: usize, size: usize) -> bool {
        if !Self::maps_its_own_pages() || old_size <= written::MOVED_AT_ONCE || size < old_size {
            return false;
        }
        // mimalloc keeps each outgrown copy for a while, so a vector would take twice what its
        // budget counts. A small step is left to mimalloc, which may have the space in place.
        let leaves_large_copy =
            Self::is_mimalloc() && old_size >= LARGE_COPY_BYTES && size - old_size >= old_size / 4;
        // The allocator's own copy needs twice the memory for a moment, which no check could stop.
        leaves_large_copy || old_size as u64 >= last_room() / 2
    }

    /// Calls the inner allocator. That allocator may call a charged `malloc`, so the call is marked
    /// as natptr's own, and the allocation is not charged twice.
    #[inline(always)]
    fn call_inner<R>(call: impl FnOnce() -> R) -> R {
        // mimalloc and jemalloc need no mark, and are so fast that it would add a fifth to their
        // time.
        if Self::maps_its_own_pages() { call() } else { own_call(call) }
    }
}

impl<A: GlobalAlloc> BudgetAllocator<A> {
    /// # Safety
    /// The layout's size is not 0.
    #[inline(always)]
    unsafe fn allocate<const ZEROED: bool>(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the size is not 0. The result is null, or a new allocation with space for its tag.
        unsafe {
            if !overflow::is_granted(layout.size()) {
                return self.allocate_anywhere::<ZEROED>(layout);
            }
            let memory = self.allocate_in_ram::<ZEROED>(layout);
            // What is known to be in RAM needs no test for the file.
            let place = || TagPlace::new(Heap::Rust, memory, layout.size(), layout.size() < LARGE);
            if memory.is_null() { memory } else { place().charge() }
        }
    }

    /// # Safety
    /// The layout's size is not 0.
    #[cold]
    #[inline(never)]
    unsafe fn allocate_anywhere<const ZEROED: bool>(&self, layout: Layout) -> *mut u8 {
        let wanted = Wanted::new(layout.size(), layout.align(), ZEROED);
        // SAFETY: the size is not 0. The result is null, or a new allocation with space for its tag.
        unsafe {
            let in_ram = || self.allocate_in_ram::<ZEROED>(layout);
            charged(overflow::allocate(wanted, |_| (), in_ram), layout.size())
        }
    }

    /// # Safety
    /// The layout's size is not 0.
    #[inline(always)]
    unsafe fn allocate_in_ram<const ZEROED: bool>(&self, layout: Layout) -> *mut u8 {
        Self::call_inner(
            #[inline(always)]
            // SAFETY: the caller guarantees a size that is not 0.
            move || unsafe {
                if ZEROED {
                    self.0.alloc_zeroed(padded(layout))
                } else {
                    self.0.alloc(padded(layout))
                }
            },
        )
    }

    /// # Safety
    /// As for [`GlobalAlloc::realloc`] on this allocator.
    #[inline(always)]
    unsafe fn resize(&self, memory: *mut u8, old: Layout, size: usize) -> *mut u8 {
        // SAFETY: if `memory` is in RAM, the inner allocator made it with the padded layout. The
        // caller gives it up, and guarantees that `size` is valid. Padding keeps it so.
        unsafe {
            let in_ram = move || self.resize_inner(memory, padded(old), size_with_tag(size));
            if overflow::may_resize(memory, old.size(), size) {
                return in_ram();
            }
            // A larger allocation is remapped or moved in steps, and so never exists twice.
            let copied =
                if (..size.min(LARGE_COPY_BYTES)).contains(&old.size()) { old.size() } else { 0 };
            let new = padded(Layout::from_size_align_unchecked(size, old.align()));
            overflow::resize(
                (memory, old.size()),
                Wanted::new(size, old.align(), false)
                    .adding(size.saturating_sub(old.size()) + copied),
                in_ram,
                move || Self::call_inner(|| self.0.alloc(new)),
                move || Self::call_inner(|| self.0.dealloc(memory, padded(old))),
            )
        }
    }

    /// # Safety
    /// As for [`GlobalAlloc::realloc`] on the inner allocator.
    #[inline(always)]
    unsafe fn resize_inner(&self, memory: *mut u8, old: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller meets the contract of `realloc`: `memory` is live memory from the
        // inner allocator with layout `old`, and `size` is valid at that alignment. In the copy,
        // the new allocation is separate and at least as large, and the old one is freed without
        // being read again.
        unsafe {
            if !Self::should_move_in_steps(old.size(), size) {
                return Self::call_inner(|| self.0.realloc(memory, old, size));
            }
            let moved = self.0.alloc(Layout::from_size_align_unchecked(size, old.align()));
            if !moved.is_null() {
                written::move_and_discard(memory, moved, old.size());
                self.0.dealloc(memory, old);
            }
            moved
        }
    }
}

#[inline(always)]
fn padded(layout: Layout) -> Layout {
    // SAFETY: only a size below 512 grows, and it is not 0. If the alignment is a kilobyte or more,
    // the padded size rounds up to the same value as the valid original. Otherwise it rounds up to
    // at most a kilobyte. Neither overflows `isize`.
    unsafe { Layout::from_size_align_unchecked(size_with_tag(layout.size()), layout.align()) }
}

/// # Safety
/// `memory` is live, has `size` bytes and space for its tag, and no other thread resizes or
/// frees it.
#[inline(always)]
unsafe fn place(memory: *mut u8, size: usize) -> TagPlace {
    // SAFETY: the caller guarantees that the allocation is live, has space for its tag and is not
    // resized or freed by another thread. `size` is not 0, since a global allocator is never asked
    // for 0 bytes.
    unsafe { TagPlace::new(Heap::Rust, memory, size, size < LARGE || file_heap::contains(memory)) }
}

/// # Safety
/// `memory` is null, or as for [`place`].
#[inline(always)]
unsafe fn charged(memory: *mut u8, size: usize) -> *mut u8 {
    // SAFETY: for an allocation that is not null, the caller guarantees what `place` requires.
    if memory.is_null() { memory } else { unsafe { place(memory, size) }.charge() }
}

/// Runs `work`, which is compiled twice: inline for small allocations, and out of line for large
/// ones. The copy for small allocations then has no further test of the size, and is short enough
/// to be inlined.
#[inline(always)]
fn by_size<R>(layout: Layout, work: impl FnOnce(Layout) -> R) -> R {
    #[inline(never)]
    fn for_large<R>(layout: Layout, work: impl FnOnce(Layout) -> R) -> R {
        // SAFETY: `by_size`, the only caller, comes here only if the size is at least `LARGE`.
        unsafe { std::hint::assert_unchecked(layout.size() >= LARGE) };
        work(layout)
    }
    if layout.size() < LARGE { work(layout) } else { for_large(layout, work) }
}

// SAFETY: every call goes to the overflow file, or to the inner allocator with a layout that is padded
// in the same way each time. The tag lies in that padding. Nothing here unwinds.
unsafe impl<A: GlobalAlloc> GlobalAlloc for BudgetAllocator<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        by_size(
            layout,
            #[inline(always)]
            // SAFETY: the caller guarantees a size that is not 0.
            |layout| unsafe { self.allocate::<false>(layout) },
        )
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller guarantees a size that is not 0.
        unsafe { self.allocate::<true>(layout) }
    }

    #[inline]
    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let resize = || match size == layout.size() {
            true => memory,
            // SAFETY: both functions ask the same of their caller.
            false => unsafe { self.resize(memory, layout, size) },
        };
        // SAFETY: the caller owns `memory`, which this allocator made with space for its tag. The
        // result of `resize` is null, or has space for the tag of its new size.
        unsafe { charged(place(memory, layout.size()).refund_if_resized(resize), size) }
    }

    #[inline]
    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        by_size(
            layout,
            #[inline(always)]
            move |layout| {
                // SAFETY: the caller owns `memory`, which was made with space for its tag.
                let memory = unsafe { place(memory, layout.size()) }.refund();
                if file_heap::contains(memory) {
                    // SAFETY: the caller gives the allocation up.
                    return unsafe { file_heap::free(memory) };
                }
                overflow::forget(memory, layout.size());
                // SAFETY: the inner allocator made `memory` with the padded layout, and the caller
                // gives the allocation up.
                Self::call_inner(|| unsafe { self.0.dealloc(memory, padded(layout)) });
            },
        );
    }
}

/// Takes a vector's buffer out of the charged heap, for a caller that charges it in another way.
pub(crate) fn stop_charging<T>(values: Vec<T>) -> Vec<T> {
    let layout = Layout::array::<T>(values.capacity()).ok().filter(|layout| layout.size() > 0);
    let Some(layout) = layout.filter(|_| meter::any_heap_is_metered()) else { return values };
    let mut values = ManuallyDrop::new(values);
    // Only the global allocator knows whether the buffer has a tag. A `realloc` to the same size
    // makes `BudgetAllocator` refund the buffer and charge it again. Inside `uncharged`, that new
    // charge goes to nobody.
    // SAFETY: the buffer is live memory from the global allocator with this layout. The result has
    // the same layout and contents, and if it is null, the old buffer is as it was.
    unsafe {
        let old = values.as_mut_ptr().cast::<u8>();
        let new = meter::uncharged(|| std::alloc::realloc(old, layout, layout.size()));
        Vec::from_raw_parts(
            if new.is_null() { old } else { new }.cast(),
            values.len(),
            values.capacity(),
        )
    }
}
