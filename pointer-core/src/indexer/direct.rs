//! The fast path from coordinates to an element, for the indexes that nearly all programs use.
//!
//! Such an index has at most four axes and no negative stride, and is no hyperslab. [`Axes::new`]
//! checks once that all its elements lie in the window. An access then only compares each
//! coordinate with its axis. If the fast path returns `None`, the caller takes the general path
//! through [`Index::locate`], which handles every index and makes the errors.

#![allow(unsafe_code)]

use std::ops::Deref;

use super::index::{Coordinates, Index};
use crate::base::element::Element;
use crate::block::Block;
use crate::block::shared::SharedSlice;
use crate::pointer::Pointer;

const AXES: usize = 4;

/// An index of which every element is known to lie in the window. The unused axes have size 0, so
/// any coordinate on them fails its check.
#[derive(Clone, Copy)]
struct Axes {
    sizes: [usize; AXES],
    strides: [usize; AXES],
}

impl Axes {
    /// Axes that accept no coordinates, and so send every access to the general path.
    const NONE: Self = Self { sizes: [0; AXES], strides: [0; AXES] };

    /// The axes of `index`, if it suits the fast path and fits a window of `len` elements.
    #[inline]
    fn new(index: &Index, len: usize) -> Option<Self> {
        (index.rank() <= AXES && !index.is_hyperslab()).then_some(())?;
        let (mut axes, mut last) = (Self::NONE, 0_usize);
        for axis in 0..index.rank() {
            let (size, stride, _) = index.axis(axis);
            let stride = usize::try_from(stride).ok().filter(|_| isize::try_from(size).is_ok())?;
            last = last.checked_add(size.checked_sub(1)?.checked_mul(stride)?)?;
            (axes.sizes[axis], axes.strides[axis]) = (size, stride);
        }
        (last < len).then_some(axes)
    }

    /// The element's offset in the window. Coordinates after the first may be left out.
    #[inline(always)]
    fn place(&self, coordinates: &impl Coordinates) -> Option<usize> {
        let along = |axis: usize| match coordinates.on_axis(axis) {
            Some(at) => (at < self.sizes[axis]).then(|| at * self.strides[axis]),
            None => (axis > 0).then_some(0),
        };
        coordinates.on_axis(AXES).is_none().then_some(())?;
        Some(along(0)? + along(1)? + along(2)? + along(3)?)
    }
}

/// An indexer's pointer, with its fast path. The pointer never changes, so the axes stay valid.
#[derive(Clone)]
pub(super) struct Elements<T: Element> {
    pointer: Pointer<T>,
    /// `NONE` unless the pointer has a block, and the elements have a size and an alignment that
    /// allow [hot](crate::block::heat) access.
    hot_axes: Axes,
    /// The address of the window.
    start: usize,
}

impl<T: Element> Elements<T> {
    /// Without `may_skip_latch`, all accesses take the general path. A working copy needs that,
    /// since a hot write would not mark the copy as changed.
    #[inline(always)]
    pub(super) fn new(pointer: Pointer<T>, index: &Index, may_skip_latch: bool) -> Self {
        let known = pointer.handle.block.as_ref().filter(|_| may_skip_latch).and_then(|_| {
            let (block, window) = pointer.handle.window(size_of::<T>()).ok()?;
            let start = block.racy_place::<T>(window.start)?.expose_provenance();
            Some((Axes::new(index, window.len() / size_of::<T>())?, start))
        });
        let (hot_axes, start) = known.unwrap_or((Axes::NONE, 0));
        Self { pointer, hot_axes, start }
    }

    #[inline(always)]
    fn locate(&self, coordinates: &impl Coordinates) -> Option<(&Block, *mut u8)> {
        let address = self.start + self.hot_axes.place(coordinates)? * size_of::<T>();
        // SAFETY: without a block the axes are `NONE`, and those give no place.
        let block = unsafe { self.pointer.handle.block.as_ref().unwrap_unchecked() };
        Some((block, std::ptr::with_exposed_provenance_mut(address)))
    }

    /// The block, and the element's offset in bytes in the block. `None` calls for the general
    /// path.
    #[inline(always)]
    pub(super) fn find(&self, coordinates: &impl Coordinates) -> Option<(&Block, usize)> {
        self.locate(coordinates).map(|(block, at)| (block, at.addr() - block.base()))
    }

    #[inline(always)]
    pub(super) fn load_if_hot(&self, coordinates: &impl Coordinates) -> Option<T> {
        let (block, at) = self.locate(coordinates)?;
        // SAFETY: the axes give only elements of the window. `new` checked that the first element
        // suits a racy access, and so the others do too.
        unsafe { block.load_if_hot(at) }
    }

    #[inline(always)]
    pub(super) fn store_if_hot(&self, coordinates: &impl Coordinates, value: T) -> bool {
        // SAFETY: as in `load_if_hot`.
        self.locate(coordinates).is_some_and(|(block, at)| unsafe { block.store_if_hot(at, value) })
    }
}

impl<T: Element> Deref for Elements<T> {
    type Target = Pointer<T>;

    #[inline(always)]
    fn deref(&self) -> &Pointer<T> {
        &self.pointer
    }
}

/// The window that a shared guard has borrowed, with its fast path.
pub(super) struct SharedElements<'a, T> {
    window: SharedSlice<'a, T>,
    axes: Axes,
}

impl<'a, T: Element> SharedElements<'a, T> {
    #[inline]
    pub(super) fn new(window: SharedSlice<'a, T>, index: &Index) -> Self {
        Self { axes: Axes::new(index, window.len()).unwrap_or(Axes::NONE), window }
    }

    #[inline(always)]
    pub(super) fn window(&self) -> &SharedSlice<'a, T> {
        &self.window
    }

    /// `None` calls for the general path.
    #[inline(always)]
    pub(super) fn get(&self, coordinates: &impl Coordinates) -> Option<T> {
        // SAFETY: the axes were made for this window, and give only places in it.
        self.axes.place(coordinates).map(|place| unsafe { self.window.get_unchecked(place) })
    }

    #[inline(always)]
    pub(super) fn put(&self, coordinates: &impl Coordinates, value: T) -> Option<()> {
        // SAFETY: as in `get`.
        self.axes.place(coordinates).map(|place| unsafe { self.window.put_unchecked(place, value) })
    }
}
