//! Elements that many threads read and write at once, under one borrow.

#![allow(unsafe_code)]

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use bytemuck::Pod;

use super::Block;
use super::borrow::Slice;

/// A write borrow whose elements are used only through atomics.
///
/// Rust requires that atomic accesses which race have the same size. The borrow keeps out every
/// other access, and this type always uses one size: `T`'s alignment, or 8 bytes at most. An
/// element that is larger is read and written in pieces of that size.
pub(crate) struct SharedSlice<'a, T> {
    start: *mut T,
    len: usize,
    _borrow: Slice<&'a Block, T, true>,
}

// SAFETY: the elements are reached only through atomics, and a borrow may end on any thread.
unsafe impl<T: Send + Sync> Send for SharedSlice<'_, T> {}
// SAFETY: `get` and `put` use only atomics, so threads may call them at once.
unsafe impl<T: Send + Sync> Sync for SharedSlice<'_, T> {}

/// Runs `$step` for each piece of a `T`, with `$atomic` as the type of such a piece.
macro_rules! for_each_piece {
    (|$piece:ident, $atomic:ident| $step:expr) => {
        match align_of::<T>() {
            1 => for_each_piece!(AtomicU8, $piece, $atomic, $step),
            2 => for_each_piece!(AtomicU16, $piece, $atomic, $step),
            4 => for_each_piece!(AtomicU32, $piece, $atomic, $step),
            _ => for_each_piece!(AtomicU64, $piece, $atomic, $step),
        }
    };
    ($type:ty, $piece:ident, $atomic:ident, $step:expr) => {{
        type $atomic = $type;
        for $piece in 0..size_of::<T>() / size_of::<$atomic>() {
            $step;
        }
    }};
}

impl<'a, T: Pod> SharedSlice<'a, T> {
    #[inline]
    pub(crate) fn new(mut borrow: Slice<&'a Block, T, true>) -> Self {
        let elements = borrow.get_mut();
        Self { start: elements.as_mut_ptr(), len: elements.len(), _borrow: borrow }
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(crate) fn get(&self, index: usize) -> Option<T> {
        // SAFETY: the index was checked.
        (index < self.len).then(|| unsafe { self.get_unchecked(index) })
    }

    #[inline(always)]
    pub(crate) fn put(&self, index: usize, value: T) -> Option<()> {
        // SAFETY: the index was checked.
        (index < self.len).then(|| unsafe { self.put_unchecked(index, value) })
    }

    /// # Safety
    /// `index` is that of an element.
    #[inline(always)]
    pub(crate) unsafe fn get_unchecked(&self, index: usize) -> T {
        let mut value = T::zeroed();
        // SAFETY: the caller promises that the element exists. The element and `value` both consist
        // of whole, aligned pieces, and any bytes are a `T`.
        unsafe {
            let (from, to) = (self.start.add(index), &raw mut value);
            for_each_piece!(|piece, Atomic| to
                .cast::<Atomic>()
                .add(piece)
                .write((*from.cast::<Atomic>().add(piece)).load(Relaxed).into()));
        }
        value
    }

    /// # Safety
    /// `index` is that of an element.
    #[inline(always)]
    pub(crate) unsafe fn put_unchecked(&self, index: usize, value: T) {
        // SAFETY: the caller promises that the element exists. The element and `value` both consist
        // of whole, aligned pieces, and a `T` has no padding.
        unsafe {
            let (from, to) = (&raw const value, self.start.add(index));
            for_each_piece!(|piece, Atomic| (*to.cast::<Atomic>().add(piece))
                .store(from.cast::<Atomic>().add(piece).read().into_inner(), Relaxed));
        }
    }
}
