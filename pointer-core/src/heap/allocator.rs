//! The global allocator that charges the Rust heap.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::mem::ManuallyDrop;

use super::overflow::{self, Wanted};
use super::tag_map::LARGE;
use super::tags::{TagPlace, Tagged, size_with_tag};
use crate::base::refusal::Heap;
use crate::budget::admission::physical::quota::last_room;
use crate::budget::meter::{self, tag::Tag};
use crate::os::file_heap;
use crate::os::heap::{ALIGN, HEADER, footprint, recycled, uncharged};
use crate::os::own_call::own_call;
use crate::os::written;

/// When an allocation of at least this size grows on mimalloc, natptr gives the old copy's pages
/// back at once. The size is glibc's largest `mmap` threshold, so glibc gives such allocations back
/// as well.
const LARGE_COPY_BYTES: usize = 32 << 20;

/// From this size on, an allocation is charged its size alone. What it leaves unused of its size class
/// is whole pages, which take no memory.
const CHARGED_EXACTLY: usize = 64 << 10;

/// Wraps a global allocator, and charges each allocation to the current budget. See [the
/// module](super).
///
/// It never refuses, and runs no reclaimer. An allocation of less than 512 bytes is
/// made 4 bytes longer, for a tag that names its budget. One of less than 64 KiB is charged with the
/// allocator's header and rounding.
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

    /// Whether the inner allocator only calls `malloc` and its relatives.
    #[inline(always)]
    fn is_system() -> bool {
        cfg!(charges_malloc) && std::any::type_name::<A>() == "std::alloc::System"
    }

    /// Whether `layout` can come straight from the allocator behind the charged `malloc`, as it would
    /// through [`System`] and an own call.
    #[inline(always)]
    fn bypasses_inner(layout: Layout) -> bool {
        Self::is_system() && layout.align() <= ALIGN
    }

    /// The size to ask for. Under `System`, a small allocation gets all that glibc would give it, so that
    /// any other of the same cost can use it again.
    #[inline(always)]
    fn padded_size(size: usize) -> usize {
        if Self::is_system() && size < LARGE {
            Self::cost(size) as usize - HEADER
        } else {
            size_with_tag(size)
        }
    }

    #[inline(always)]
    fn padded(layout: Layout) -> Layout {
        // SAFETY: only a size below 512 grows, and it is not 0. If the alignment is a kilobyte or more,
        // the padded size rounds up to the same value as the valid original. Otherwise it rounds up to
        // at most a kilobyte. Neither overflows `isize`.
        unsafe {
            Layout::from_size_align_unchecked(Self::padded_size(layout.size()), layout.align())
        }
    }

    /// The memory that an allocation takes. An unknown allocator is taken to be like glibc's.
    #[inline(always)]
    fn cost(size: usize) -> u64 {
        let bytes = size_with_tag(size) as u64;
        if size >= CHARGED_EXACTLY {
            bytes
        } else if Self::maps_its_own_pages() {
            size_class(bytes)
        } else {
            footprint(bytes)
        }
    }

    /// # Safety
    /// `memory` is live, has `size` bytes and space for its tag, and no other thread resizes or
    /// frees it. It is in the overflow file only if `may_be_in_file`, or if its tag is only read.
    #[inline(always)]
    unsafe fn tagged(memory: *mut u8, size: usize, may_be_in_file: bool) -> Tagged {
        let place = match size < LARGE {
            _ if may_be_in_file && file_heap::contains(memory) => TagPlace::InFile,
            true => TagPlace::AfterBytes,
            false => TagPlace::InMap,
        };
        // SAFETY: the caller guarantees the allocation.
        unsafe { Tagged::new(Heap::Rust, memory, size, Self::cost(size), place) }
    }

    /// # Safety
    /// `memory` is null, or a new allocation of `size` bytes with space for its tag.
    #[inline(always)]
    unsafe fn charged(memory: *mut u8, size: usize) -> *mut u8 {
        // SAFETY: no other thread knows of a new allocation.
        if memory.is_null() { memory } else { unsafe { Self::tagged(memory, size, true) }.charge() }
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
        let size = layout.size();
        // SAFETY: the size is not 0. The result is null, or a new allocation with space for its tag.
        unsafe {
            if size >= LARGE || (Self::is_system() && !Self::bypasses_inner(layout)) {
                return self.allocate_anywhere::<ZEROED>(layout);
            }
            // A batch is within the room, so what fits in it needs no test for the file.
            let Some(tag) = meter::charge_in_batch(Heap::Rust, Self::cost(size)) else {
                return self.allocate_anywhere::<ZEROED>(layout);
            };
            match (Self::is_system() && !ZEROED)
                .then(|| recycled::take(Self::cost(size) as usize))
                .flatten()
            {
                Some(memory) => Self::tagged(memory, size, false).write(tag),
                None if Self::is_system() => self.allocate_paid_apart::<ZEROED>(layout, tag),
                None => self.allocate_paid::<ZEROED>(layout, tag),
            }
        }
    }

    /// Out of line, so that a recycled allocation needs no stack frame.
    ///
    /// # Safety
    /// As for [`allocate_paid`](Self::allocate_paid).
    #[inline(never)]
    unsafe fn allocate_paid_apart<const ZEROED: bool>(&self, layout: Layout, tag: Tag) -> *mut u8 {
        // SAFETY: the caller guarantees a small size that is not 0.
        unsafe {
            std::hint::assert_unchecked(layout.size() < LARGE);
            self.allocate_paid::<ZEROED>(layout, tag)
        }
    }

    /// # Safety
    /// The layout's size is small, and not 0. Its cost was charged under `tag`.
    #[inline(always)]
    unsafe fn allocate_paid<const ZEROED: bool>(&self, layout: Layout, tag: Tag) -> *mut u8 {
        #[cold]
        #[inline(never)]
        fn failed(tag: Tag, cost: u64) -> *mut u8 {
            meter::refund(tag, cost);
            std::ptr::null_mut()
        }
        // SAFETY: the result is null, or a new allocation with space for its tag.
        unsafe {
            match self.allocate_in_ram::<ZEROED>(layout) {
                memory if memory.is_null() => failed(tag, Self::cost(layout.size())),
                memory => Self::tagged(memory, layout.size(), false).write(tag),
            }
        }
    }

    /// # Safety
    /// The layout's size is not 0.
    #[cold]
    #[inline(never)]
    unsafe fn allocate_anywhere<const ZEROED: bool>(&self, layout: Layout) -> *mut u8 {
        let (size, align) = (layout.size(), layout.align());
        // SAFETY: the size is not 0. The result is null, or a new allocation with space for its tag.
        unsafe {
            let in_ram = || self.allocate_in_ram::<ZEROED>(layout);
            let memory = match overflow::is_granted(Heap::Rust, size) {
                true => in_ram(),
                false => overflow::allocate(Wanted::new(size, align, ZEROED), |_| (), in_ram),
            };
            Self::charged(memory, size)
        }
    }

    /// # Safety
    /// The layout's size is not 0.
    #[inline(always)]
    unsafe fn allocate_in_ram<const ZEROED: bool>(&self, layout: Layout) -> *mut u8 {
        let (bypasses_inner, layout) = (Self::bypasses_inner(layout), Self::padded(layout));
        // SAFETY: the caller guarantees a size that is not 0. `malloc` aligns as much as a bypass needs.
        unsafe {
            match (bypasses_inner, ZEROED) {
                (true, false) => uncharged::malloc(layout.size()).cast(),
                (true, true) => uncharged::calloc(layout.size(), 1).cast(),
                (false, _) => self.allocate_inner::<ZEROED>(layout),
            }
        }
    }

    /// # Safety
    /// The layout's size is not 0.
    #[inline(always)]
    unsafe fn allocate_inner<const ZEROED: bool>(&self, layout: Layout) -> *mut u8 {
        Self::call_inner(
            #[inline(always)]
            // SAFETY: the caller guarantees a size that is not 0.
            move || unsafe {
                if ZEROED { self.0.alloc_zeroed(layout) } else { self.0.alloc(layout) }
            },
        )
    }

    /// # Safety
    /// As for [`GlobalAlloc::dealloc`] on this allocator.
    #[cold]
    #[inline(never)]
    unsafe fn free_anywhere(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller gives up `memory`, which was made with space for its tag.
        unsafe {
            Self::tagged(memory, layout.size(), true).refund();
            if file_heap::contains(memory) {
                return file_heap::free(memory);
            }
            overflow::forget(memory, layout.size());
            self.free_in_ram(memory, layout);
        }
    }

    /// # Safety
    /// `memory` came from [`allocate_in_ram`](Self::allocate_in_ram) with this layout, and is not used again.
    #[inline(always)]
    unsafe fn free_in_ram(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller gives the allocation up. `System` frees every alignment with `free`.
        unsafe {
            match Self::is_system() {
                true => uncharged::free(memory.cast()),
                false => Self::call_inner(|| self.0.dealloc(memory, Self::padded(layout))),
            }
        }
    }

    /// # Safety
    /// As for [`GlobalAlloc::realloc`] on this allocator.
    #[inline(always)]
    unsafe fn resize(&self, memory: *mut u8, old: Layout, size: usize) -> *mut u8 {
        // SAFETY: if `memory` is in RAM, the inner allocator made it with the padded layout. The
        // caller gives it up, and guarantees that `size` is valid. Padding keeps it so.
        unsafe {
            let in_ram =
                move || self.resize_inner(memory, Self::padded(old), Self::padded_size(size));
            if overflow::may_resize(Heap::Rust, memory, old.size(), size) {
                return in_ram();
            }
            // A larger allocation is remapped or moved in steps, and so never exists twice.
            let copied =
                if (..size.min(LARGE_COPY_BYTES)).contains(&old.size()) { old.size() } else { 0 };
            let new = Layout::from_size_align_unchecked(size, old.align());
            overflow::resize(
                (memory, old.size()),
                Wanted::new(size, old.align(), false)
                    .adding(size.saturating_sub(old.size()) + copied),
                in_ram,
                move || self.allocate_in_ram::<false>(new),
                move || self.free_in_ram(memory, old),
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
            if Self::bypasses_inner(Layout::from_size_align_unchecked(size, old.align())) {
                return uncharged::realloc(memory.cast(), size).cast();
            } else if !Self::should_move_in_steps(old.size(), size) {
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

/// What jemalloc and mimalloc take for `bytes`. Both have four size classes from each power of two to the
/// next.
#[inline(always)]
fn size_class(bytes: u64) -> u64 {
    const fn work_out(bytes: u64) -> u64 {
        let step = if bytes <= 128 { 16 } else { 1 << ((bytes - 1).ilog2() - 2) };
        bytes.next_multiple_of(if step < 4096 { step } else { 4096 })
    }
    /// The logarithm would add a third to the time of a small allocation.
    const SMALL: [u16; 34] = {
        let (mut classes, mut at) = ([0; 34], 0);
        while at < classes.len() {
            classes[at] = work_out(16 * at as u64) as u16;
            at += 1;
        }
        classes
    };
    SMALL.get((bytes + 15) as usize / 16).map_or_else(|| work_out(bytes), |&class| class.into())
}

// SAFETY: every call goes to the overflow file, or to the inner allocator with a layout that is padded
// in the same way each time. The tag lies in that padding. Nothing here unwinds.
unsafe impl<A: GlobalAlloc> GlobalAlloc for BudgetAllocator<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller guarantees a size that is not 0.
        unsafe { self.allocate::<false>(layout) }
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
        unsafe {
            Self::charged(Self::tagged(memory, layout.size(), true).refund_if_resized(resize), size)
        }
    }

    #[inline]
    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller gives up `memory`, which was made with space for its tag.
        unsafe {
            match layout.size() < LARGE
                && Self::tagged(memory, layout.size(), false).refund_in_batch()
            {
                true if Self::is_system()
                    && recycled::keep(memory, Self::cost(layout.size()) as usize) => {}
                true => self.free_in_ram(memory, layout),
                false => self.free_anywhere(memory, layout),
            }
        }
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
