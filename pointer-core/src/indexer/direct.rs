//! The short way from coordinates to an element, for the indexes that nearly all programs use.

#![allow(unsafe_code)]

use std::ops::Deref;

use super::index::{Coordinates, Index};
use crate::base::element::Element;
use crate::block::Block;
use crate::block::shared::SharedSlice;
use crate::pointer::Pointer;

const AXES: usize = 4;

/// An index whose every element was found to lie in a window, so that only the coordinates remain
/// to be checked. An axis that it lacks has size 0, which no coordinate passes.
#[derive(Clone, Copy)]
struct Axes {
    sizes: [usize; AXES],
    strides: [usize; AXES],
}

impl Axes {
    const NONE: Self = Self { sizes: [0; AXES], strides: [0; AXES] };

    /// For a window of `len` elements.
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

    /// The element's place in the window.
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

/// An indexer's pointer, with what is known of its index. The pointer never changes.
#[derive(Clone)]
pub(super) struct Elements<T: Element> {
    pointer: Pointer<T>,
    /// `NONE` unless the pointer has a block, and its window can be touched without the latch.
    hot_axes: Axes,
    /// The address of the window.
    start: usize,
}

impl<T: Element> Elements<T> {
    /// Without `may_skip_latch`, all accesses take the long way.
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

    /// The block and the element's offset in it. `None` leaves the answer to the long way.
    #[inline(always)]
    pub(super) fn find(&self, coordinates: &impl Coordinates) -> Option<(&Block, usize)> {
        self.locate(coordinates).map(|(block, at)| (block, at.addr() - block.base()))
    }

    #[inline(always)]
    pub(super) fn load_if_hot(&self, coordinates: &impl Coordinates) -> Option<T> {
        let (block, at) = self.locate(coordinates)?;
        // SAFETY: the axes give only places in the window, whose first element suits a racy access.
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

/// A borrowed window, with what is known of its index.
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

    /// `None` leaves the answer to the long way.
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
