//! A global allocator that counts the Rust heap.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicIsize, AtomicUsize, Ordering::Relaxed};

use crossbeam_utils::CachePadded;

use crate::os::own_call::own_call;

const SHARDS: usize = 64;

/// The live bytes, spread over shards so that threads seldom write the same word. A thread that
/// frees what others allocated takes its own shard below zero.
static BYTES: [CachePadded<AtomicIsize>; SHARDS] =
    [const { CachePadded::new(AtomicIsize::new(0)) }; SHARDS];
static THREADS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    // Constant and without a destructor, so using it never allocates and never fails.
    static OWN_SHARD: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Wraps a global allocator, so that a [`Report`](super::Report) knows the size of the Rust heap.
///
/// It only counts, on a counter for each thread (past 64 they share), and never refuses.
/// [`BudgetAllocator`](crate::heap::BudgetAllocator) also says whose the bytes are.
///
/// ```
/// # use pointer_core::report::*;
/// #[global_allocator]
/// static HEAP: CountingAllocator = CountingAllocator::new(std::alloc::System);
///
/// let table = vec![1_u8; 1 << 20];
/// assert!(Report::take().rust_heap_bytes() >= Some(1 << 20));
/// ```
#[derive(Debug, Default)]
pub struct CountingAllocator<A = System>(A);

impl<A> CountingAllocator<A> {
    /// Counts what `inner` allocates.
    pub const fn new(inner: A) -> Self {
        Self(inner)
    }
}

/// The live bytes, or `None` if no counting allocator has ever been used.
pub(super) fn rust_heap_bytes() -> Option<u64> {
    let sum = BYTES.iter().fold(0, |sum: isize, shard| sum.wrapping_add(shard.load(Relaxed)));
    (THREADS.load(Relaxed) > 0).then_some(sum.max(0) as u64)
}

#[inline]
fn count(change: isize) {
    let shard = OWN_SHARD.get().unwrap_or_else(|| {
        let shard = THREADS.fetch_add(1, Relaxed);
        OWN_SHARD.set(Some(shard));
        shard
    });
    BYTES[shard % SHARDS].fetch_add(change, Relaxed);
}

#[inline]
fn counted(block: *mut u8, change: isize) -> *mut u8 {
    if !block.is_null() {
        count(change);
    }
    block
}

// SAFETY: every call goes to the inner allocator unchanged. Counting neither allocates nor unwinds.
unsafe impl<A: GlobalAlloc> GlobalAlloc for CountingAllocator<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller guarantees that the layout's size is not 0.
        counted(own_call(|| unsafe { self.0.alloc(layout) }), layout.size() as isize)
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller guarantees that the layout's size is not 0.
        counted(own_call(|| unsafe { self.0.alloc_zeroed(layout) }), layout.size() as isize)
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's `block` came from the inner allocator with this same layout, and the
        // caller guarantees that `size` is valid.
        let block = own_call(|| unsafe { self.0.realloc(block, layout, size) });
        counted(block, size as isize - layout.size() as isize)
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's `block` came from the inner allocator with this same layout.
        own_call(|| unsafe { self.0.dealloc(block, layout) });
        count(-(layout.size() as isize));
    }
}
