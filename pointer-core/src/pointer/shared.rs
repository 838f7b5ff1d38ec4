//! A guard through which many threads read and write one pointer's elements.

use std::fmt;

use super::Pointer;
use super::guard::misaligned;
use crate::base::element::Element;
use crate::base::error::{Error, Result};
use crate::base::offset::Offset;
use crate::block::borrow::Slice;
use crate::block::shared::SharedSlice;

/// Access to a pointer's elements from many threads at once. See [`Pointer::shared`].
#[must_use = "dropping this ends the access"]
pub struct SharedGuard<'a, T: Element> {
    pointer: &'a Pointer<T>,
    /// All elements of the allocation, since an index may be negative or go past the limit.
    elements: SharedSlice<'a, T>,
    /// How many of `elements` lie before the position.
    before: usize,
}

impl<T: Element> Pointer<T> {
    /// A guard with the same `get` and `put`, which any number of threads may call at once. Those
    /// calls check only the bounds. So this is the fastest way to run a parallel loop that was
    /// ported from Java line by line.
    ///
    /// As with [`write`](Self::write), every other access to the allocation is an error while the
    /// guard lives. Threads that race on one number see an old value or a new one, in no set order.
    /// An element that is larger than its alignment can be seen half written.
    ///
    /// ```
    /// # use pointer_core::*;
    /// let squares = IntPointer::new(1000)?;
    /// let shared = squares.shared()?;
    /// std::thread::scope(|threads| {
    ///     for first in 0..4 {
    ///         let shared = &shared;
    ///         threads.spawn(move || {
    ///             (first..1000).step_by(4).try_for_each(|i| shared.put(i, i * i).map(drop))
    ///         });
    ///     }
    /// });
    /// drop(shared);
    /// assert_eq!(squares.get(31)?, 961);
    /// # Result::<()>::Ok(())
    /// ```
    ///
    /// # Errors
    /// If another guard is open, or the position is misaligned or outside the allocation.
    #[inline]
    pub fn shared(&self) -> Result<SharedGuard<'_, T>> {
        let (block, at) = self.handle.byte_range(Self::SIZE, 0, 0)?;
        // A trusted view has no known bounds, so the guard covers only its window.
        let whole = if block.is_unbounded() {
            self.handle.window(Self::SIZE)?.1
        } else {
            at.start % Self::SIZE..block.len()
        };
        let before = (at.start - whole.start) / Self::SIZE;
        let elements = Slice::new(block, whole)?;
        let elements = elements.ok_or_else(|| misaligned(self.handle.address, align_of::<T>()))?;
        Ok(SharedGuard { pointer: self, elements: SharedSlice::new(elements), before })
    }
}

impl<T: Element> SharedGuard<'_, T> {
    /// The element `index` places from the position, as [`Pointer::get`] gives it.
    #[inline(always)]
    pub fn get(&self, index: impl Offset) -> Result<T> {
        self.elements.get(self.place(index)).ok_or_else(|| outside(self.pointer, index))
    }

    /// Sets the element `index` places from the position.
    #[inline(always)]
    pub fn put(&self, index: impl Offset, value: T) -> Result<&Self> {
        self.elements
            .put(self.place(index), value)
            .map(|()| self)
            .ok_or_else(|| outside(self.pointer, index))
    }

    /// The index into `elements`. An element before the allocation wraps around to a huge index,
    /// which fails the bounds check.
    #[inline(always)]
    fn place(&self, index: impl Offset) -> usize {
        isize::try_from(index.widen())
            .map_or(usize::MAX, |index| self.before.wrapping_add_signed(index))
    }
}

#[inline(always)]
fn outside<T: Element>(pointer: &Pointer<T>, index: impl Offset) -> Error {
    let size = Pointer::<T>::SIZE;
    Error::leaving_loop(move || {
        pointer
            .handle
            .access_error((pointer.position() as i128 + index.widen()) * size as i128, size)
    })
}

impl<T: Element> fmt::Debug for SharedGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SharedGuard").field(self.pointer).finish()
    }
}
