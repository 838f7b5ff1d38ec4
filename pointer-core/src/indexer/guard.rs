//! Guards: an indexer's elements at the speed of a slice.
//!
//! A guard checks once that every element of its index lies in the window. An access then compares
//! each coordinate with its axis and nothing else, which lets the compiler vectorise a loop.

#![allow(unsafe_code)]

use std::array;
use std::fmt;
use std::ops;

use super::index::{off_axis, overflow};
use super::{Indexer, Kind, released};
use crate::error::{Error, ErrorKind, Result};
use crate::offset::Offset;
use crate::pointer::guard::{ReadGuard, WriteGuard};

/// Shared access to an indexer of rank `N`. See [`Indexer::read`].
#[must_use = "dropping this ends the access"]
pub struct IndexerReadGuard<'a, K: Kind, const N: usize> {
    window: ReadGuard<'a, K::Stored>,
    /// Made for `window`'s length.
    layout: Layout<N>,
}

/// Sole access to an indexer of rank `N`. See [`Indexer::write`].
#[must_use = "dropping this ends the access"]
pub struct IndexerWriteGuard<'a, K: Kind, const N: usize> {
    window: WriteGuard<'a, K::Stored>,
    /// Made for `window`'s length.
    layout: Layout<N>,
}

impl<K: Kind> Indexer<K> {
    /// A [read guard](crate::Pointer::read) that is indexed with `N` coordinates: `guard[[i, j]]`.
    /// `N` is the rank, and is inferred from that use.
    ///
    /// As with a slice, `[..]` panics on a coordinate outside its axis, and `get` returns an error.
    ///
    /// # Errors
    /// If the rank is not `N`, the index reaches outside the window, or the pointer gives no guard.
    #[inline]
    pub fn read<const N: usize>(&self) -> Result<IndexerReadGuard<'_, K, N>> {
        let layout = Layout::new(self)?;
        Ok(IndexerReadGuard { window: self.elements.read()?, layout })
    }

    /// Like [`read`](Self::read), with a [write guard](crate::Pointer::write).
    #[inline]
    pub fn write<const N: usize>(&self) -> Result<IndexerWriteGuard<'_, K, N>> {
        let layout = Layout::new(self)?;
        let window = self.elements.write()?;
        self.changed();
        Ok(IndexerWriteGuard { window, layout })
    }
}

/// An index whose every element lies in a window. Offsets are summed modulo 2^64, which is exact
/// because the true sum is in the window.
#[derive(Clone, Copy, Debug)]
pub(super) struct Layout<const N: usize> {
    pub(super) sizes: [usize; N],
    pub(super) strides: [isize; N],
    pub(super) origin: usize,
    /// Whether some axis is not evenly spaced: after each of `blocks` it skips `gaps` more.
    pub(super) has_gaps: bool,
    blocks: [usize; N],
    gaps: [isize; N],
}

impl<const N: usize> Layout<N> {
    /// The layout for the window of `indexer.elements`.
    fn new<K: Kind>(indexer: &Indexer<K>) -> Result<Self> {
        if indexer.is_released {
            return Err(released());
        } else if indexer.rank() != N {
            let rank = indexer.rank();
            return Err(Error::invalid(format!("a guard of rank {N} was asked of rank {rank}")));
        }
        let axes: [_; N] = array::from_fn(|axis| indexer.index.axis(axis));
        let sizes = axes.map(|(size, ..)| size);
        let mut layout = Self {
            sizes,
            strides: [0; N],
            origin: 0,
            has_gaps: false,
            blocks: [1; N],
            gaps: [0; N],
        };
        if sizes.contains(&0) {
            return Ok(layout);
        }
        let (mut lowest, mut highest) = (0, 0);
        for (axis, (size, stride, selection)) in axes.into_iter().enumerate() {
            // The size is a whole number of blocks and steps are not negative, so the first and
            // the last element are the ends.
            let end = |coordinate| {
                let place = isize::try_from(selection.place(coordinate)?).ok()?;
                place.checked_mul(stride).map(|offset| offset as i128)
            };
            let (first, last) = end(0).zip(end(size as i128 - 1)).ok_or_else(overflow)?;
            (lowest, highest) = (lowest + first.min(last), highest + first.max(last));
            layout.origin = layout.origin.wrapping_add(first as usize);
            layout.strides[axis] = stride;
            let (step, block) = (selection.step, selection.block);
            if block == 1 {
                layout.strides[axis] = stride.wrapping_mul(step as isize);
            } else if step != block && size > block {
                layout.gaps[axis] = stride.wrapping_mul(step.wrapping_sub(block) as isize);
                (layout.blocks[axis], layout.has_gaps) = (block, true);
            }
        }
        let len = indexer.len();
        if lowest < 0 || highest >= len as i128 {
            let message =
                format!("the index spans offsets {lowest} to {highest}, of {len} elements");
            return Err(Error::new(ErrorKind::OutOfBounds, message));
        }
        Ok(layout)
    }

    /// The offset in the window, or the coordinate that is outside its axis.
    #[inline(always)]
    fn offset(&self, coordinates: [impl Offset; N]) -> Result<usize, Stray> {
        let mut offset = self.origin;
        for (axis, coordinate) in coordinates.into_iter().enumerate() {
            let (coordinate, size) = (coordinate.widen(), self.sizes[axis]);
            let Some(at) = usize::try_from(coordinate).ok().filter(|&at| at < size) else {
                return Err(Stray { axis, coordinate, size });
            };
            offset = offset.wrapping_add(at.wrapping_mul(self.strides[axis] as usize));
            if self.has_gaps {
                let whole_blocks = at / self.blocks[axis];
                offset = offset.wrapping_add(whole_blocks.wrapping_mul(self.gaps[axis] as usize));
            }
        }
        Ok(offset)
    }
}

struct Stray {
    axis: usize,
    coordinate: i128,
    size: usize,
}

impl Stray {
    #[inline(always)]
    fn into_error(self) -> Error {
        off_axis(self.axis, self.coordinate, self.size)
    }
}

#[cold]
#[inline(never)]
#[track_caller]
fn panic_off_axis(axis: usize, coordinate: i128, size: usize) -> ! {
    panic!("{}", off_axis(axis, coordinate, size))
}

macro_rules! reading {
    ($($guard:ident),*) => {$(
        impl<K: Kind, const N: usize> $guard<'_, K, N> {
            /// The length of each axis.
            #[inline]
            pub fn sizes(&self) -> [usize; N] {
                self.layout.sizes
            }

            /// The value at `coordinates`, as [`Indexer::get`] converts it.
            #[inline(always)]
            pub fn get(&self, coordinates: [impl Offset; N]) -> Result<K::Value> {
                Ok(K::load(*self.element(coordinates).map_err(Stray::into_error)?))
            }

            /// The whole window, in the order of memory.
            #[inline]
            pub fn as_slice(&self) -> &[K::Stored] {
                &self.window
            }

            #[cfg(feature = "ndarray")]
            pub(super) fn layout(&self) -> Layout<N> {
                self.layout
            }

            #[inline(always)]
            fn element(&self, coordinates: [impl Offset; N]) -> Result<&K::Stored, Stray> {
                let offset = self.layout.offset(coordinates)?;
                debug_assert!(offset < self.window.len());
                // SAFETY: the layout was made for this window, and gives only offsets inside it.
                Ok(unsafe { self.window.get_unchecked(offset) })
            }
        }

        impl<K: Kind, I: Offset, const N: usize> ops::Index<[I; N]> for $guard<'_, K, N> {
            type Output = K::Stored;

            #[inline(always)]
            #[track_caller]
            fn index(&self, coordinates: [I; N]) -> &K::Stored {
                match self.element(coordinates) {
                    Ok(element) => element,
                    Err(Stray { axis, coordinate, size }) => panic_off_axis(axis, coordinate, size),
                }
            }
        }

        impl<K: Kind, const N: usize> fmt::Debug for $guard<'_, K, N> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($guard)).field("sizes", &self.sizes()).finish_non_exhaustive()
            }
        }
    )*};
}

reading!(IndexerReadGuard, IndexerWriteGuard);

impl<K: Kind, const N: usize> IndexerWriteGuard<'_, K, N> {
    /// Sets the value at `coordinates`, as [`Indexer::put`] converts it.
    #[inline(always)]
    pub fn put(&mut self, coordinates: [impl Offset; N], value: K::Value) -> Result<&mut Self> {
        *self.element_mut(coordinates).map_err(Stray::into_error)? = K::store(value);
        Ok(self)
    }

    /// The whole window, in the order of memory. Split it for parallel work.
    #[inline]
    pub fn as_mut_slice(&mut self) -> &mut [K::Stored] {
        &mut self.window
    }

    #[inline(always)]
    fn element_mut(&mut self, coordinates: [impl Offset; N]) -> Result<&mut K::Stored, Stray> {
        let offset = self.layout.offset(coordinates)?;
        debug_assert!(offset < self.window.len());
        // SAFETY: the layout was made for this window, and gives only offsets inside it.
        Ok(unsafe { self.window.get_unchecked_mut(offset) })
    }
}

impl<K: Kind, I: Offset, const N: usize> ops::IndexMut<[I; N]> for IndexerWriteGuard<'_, K, N> {
    #[inline(always)]
    #[track_caller]
    fn index_mut(&mut self, coordinates: [I; N]) -> &mut K::Stored {
        match self.element_mut(coordinates) {
            Ok(element) => element,
            Err(Stray { axis, coordinate, size }) => panic_off_axis(axis, coordinate, size),
        }
    }
}
