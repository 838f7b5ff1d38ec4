//! Guards: an indexer's elements at the speed of a slice.
//!
//! A guard checks once that every element of its index lies in the window. An access then compares
//! each coordinate with its axis and nothing else, which lets the compiler vectorise a loop.
//!
//! `BLOCKS` says whether the index may be a hyperslab with gaps between its blocks. It is part of
//! the guard's type, because a flag at run time keeps the compiler from vectorising a stencil loop.

#![allow(unsafe_code)]

use std::array;
use std::convert::Infallible;
use std::fmt;
use std::ops;

use super::index::{off_axis, overflow};
use super::{Indexer, Kind, released};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::offset::Offset;
use crate::pointer::guard::{ReadGuard, WriteGuard};

/// Shared access to an indexer of rank `N`. See [`Indexer::read`].
#[must_use = "dropping this ends the access"]
pub struct IndexerReadGuard<'a, K: Kind, const N: usize, const BLOCKS: bool = false> {
    window: ReadGuard<'a, K::Stored>,
    /// Made for `window`'s length.
    layout: Layout<N, BLOCKS>,
}

/// Sole access to an indexer of rank `N`. See [`Indexer::write`].
#[must_use = "dropping this ends the access"]
pub struct IndexerWriteGuard<'a, K: Kind, const N: usize, const BLOCKS: bool = false> {
    window: WriteGuard<'a, K::Stored>,
    /// Made for `window`'s length.
    layout: Layout<N, BLOCKS>,
}

impl<K: Kind> Indexer<K> {
    /// A [read guard](crate::Pointer::read) that is indexed with `N` coordinates: `guard[[i, j]]`.
    /// `N` is the rank, and is inferred from that use.
    ///
    /// As with a slice, `[..]` panics on a coordinate outside its axis, and `get` returns an error.
    ///
    /// # Errors
    /// If the rank is not `N`, the index reaches outside the window, or the pointer gives no guard.
    /// A hyperslab whose elements are not evenly spaced needs [`read_blocks`](Self::read_blocks).
    #[inline]
    pub fn read<const N: usize>(&self) -> Result<IndexerReadGuard<'_, K, N>> {
        self.read_guard()
    }

    /// Like [`read`](Self::read), with a [write guard](crate::Pointer::write).
    #[inline]
    pub fn write<const N: usize>(&self) -> Result<IndexerWriteGuard<'_, K, N>> {
        self.write_guard()
    }

    /// Like [`read`](Self::read), for any hyperslab. Each access costs a division for each axis.
    #[inline]
    pub fn read_blocks<const N: usize>(&self) -> Result<IndexerReadGuard<'_, K, N, true>> {
        self.read_guard()
    }

    /// Like [`write`](Self::write), for any hyperslab. Each access costs a division for each axis.
    #[inline]
    pub fn write_blocks<const N: usize>(&self) -> Result<IndexerWriteGuard<'_, K, N, true>> {
        self.write_guard()
    }

    #[inline]
    fn read_guard<const N: usize, const BLOCKS: bool>(
        &self,
    ) -> Result<IndexerReadGuard<'_, K, N, BLOCKS>> {
        let layout = Layout::new(self)?;
        Ok(IndexerReadGuard { window: self.elements.read()?, layout })
    }

    #[inline]
    fn write_guard<const N: usize, const BLOCKS: bool>(
        &self,
    ) -> Result<IndexerWriteGuard<'_, K, N, BLOCKS>> {
        let layout = Layout::new(self)?;
        let window = self.elements.write()?;
        self.changed();
        Ok(IndexerWriteGuard { window, layout })
    }
}

/// An index of which every element is known to lie in the window.
///
/// An offset is summed with wrapping arithmetic. The result is still exact, because the true sum
/// lies in the window, and so fits in a `usize`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Layout<const N: usize, const BLOCKS: bool> {
    pub(super) sizes: [usize; N],
    pub(super) strides: [isize; N],
    /// The offset of the element whose coordinates are all 0.
    pub(super) origin: usize,
    /// After every `blocks[axis]` elements along an axis, the offset moves by a further
    /// `gaps[axis]`. The gaps are 0 unless `BLOCKS`.
    blocks: [usize; N],
    gaps: [isize; N],
}

impl<const N: usize, const BLOCKS: bool> Layout<N, BLOCKS> {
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
        if sizes.iter().any(|&size| isize::try_from(size).is_err()) {
            return Err(overflow());
        }
        let mut layout = Self { sizes, strides: [0; N], origin: 0, blocks: [1; N], gaps: [0; N] };
        if sizes.contains(&0) {
            return Ok(layout);
        }
        let (mut lowest, mut highest) = (0, 0);
        for (axis, (size, stride, selection)) in axes.into_iter().enumerate() {
            // Along an axis, the first and the last coordinate give the two extreme offsets. That
            // holds because the size is a whole number of blocks, and steps are not negative.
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
                if !BLOCKS {
                    let message = format!("axis {axis} has gaps; use read_blocks or write_blocks");
                    return Err(Error::new(ErrorKind::Unsupported, message));
                }
                layout.gaps[axis] = stride.wrapping_mul(step.wrapping_sub(block) as isize);
                layout.blocks[axis] = block;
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

    /// The offset in the window. For a coordinate outside its axis, `S` gives an error or panics.
    ///
    /// The first four axes are written out, so that the compiler can move the check of an outer
    /// axis out of the caller's loop. It would unroll a loop here too late for that. `coordinates`
    /// is a reference, because by value an array of two `i32`s is packed into one integer.
    #[inline(always)]
    #[track_caller]
    fn offset<I: Offset, S: OffAxis>(&self, coordinates: &[I; N]) -> Result<usize, S> {
        let mut offset = self.origin;
        self.step::<I, S>(&mut offset, 0, coordinates)?;
        self.step::<I, S>(&mut offset, 1, coordinates)?;
        self.step::<I, S>(&mut offset, 2, coordinates)?;
        self.step::<I, S>(&mut offset, 3, coordinates)?;
        if N > 4 {
            for axis in 4..N {
                self.step::<I, S>(&mut offset, axis, coordinates)?;
            }
        }
        Ok(offset)
    }

    /// Adds the coordinate on `axis` to `offset`. Does nothing if the rank has no such axis.
    #[inline(always)]
    #[track_caller]
    fn step<I: Offset, S: OffAxis>(
        &self,
        offset: &mut usize,
        axis: usize,
        coordinates: &[I; N],
    ) -> Result<(), S> {
        if axis < N {
            let (at, size) = (coordinates[axis].to_index(), self.sizes[axis]);
            if at >= size {
                return Err(S::outcome(axis, coordinates[axis], size));
            }
            *offset = offset.wrapping_add(at.wrapping_mul(self.strides[axis] as usize));
            if BLOCKS {
                let whole_blocks = at / self.blocks[axis];
                *offset = offset.wrapping_add(whole_blocks.wrapping_mul(self.gaps[axis] as usize));
            }
        }
        Ok(())
    }
}

/// The outcome of a coordinate outside its axis: `Error` is returned, and `Infallible` panics.
trait OffAxis {
    fn outcome(axis: usize, coordinate: impl Offset, size: usize) -> Self;
}

impl OffAxis for Error {
    #[inline(always)]
    fn outcome(axis: usize, coordinate: impl Offset, size: usize) -> Self {
        Self::leaving_loop(move || off_axis(axis, coordinate.widen(), size))
    }
}

impl OffAxis for Infallible {
    #[cold]
    #[inline(never)]
    #[track_caller]
    fn outcome(axis: usize, coordinate: impl Offset, size: usize) -> Self {
        panic!("{}", off_axis(axis, coordinate.widen(), size))
    }
}

macro_rules! read_methods {
    ($($guard:ident),*) => {$(
        impl<K: Kind, const N: usize, const BLOCKS: bool> $guard<'_, K, N, BLOCKS> {
            /// The length of each axis.
            #[inline]
            pub fn sizes(&self) -> [usize; N] {
                self.layout.sizes
            }

            /// The value at `coordinates`, as [`Indexer::get`] converts it.
            #[inline(always)]
            pub fn get(&self, coordinates: [impl Offset; N]) -> Result<K::Value> {
                Ok(K::load(*self.element::<Error>(&coordinates)?))
            }

            /// The whole window, in the order of memory.
            #[inline]
            pub fn as_slice(&self) -> &[K::Stored] {
                &self.window
            }

            #[inline(always)]
            #[track_caller]
            fn element<S: OffAxis>(&self, coordinates: &[impl Offset; N]) -> Result<&K::Stored, S> {
                let offset = self.layout.offset::<_, S>(coordinates)?;
                debug_assert!(offset < self.window.len());
                // SAFETY: the layout was made for this window, and gives only offsets inside it.
                Ok(unsafe { &*self.window.as_ptr().add(offset) })
            }
        }

        #[cfg(feature = "ndarray")]
        impl<K: Kind, const N: usize> $guard<'_, K, N> {
            pub(super) fn layout(&self) -> Layout<N, false> {
                self.layout
            }
        }

        impl<K: Kind, I: Offset, const N: usize, const BLOCKS: bool> ops::Index<[I; N]>
            for $guard<'_, K, N, BLOCKS>
        {
            type Output = K::Stored;

            #[inline(always)]
            #[track_caller]
            fn index(&self, coordinates: [I; N]) -> &K::Stored {
                let Ok(element) = self.element::<Infallible>(&coordinates);
                element
            }
        }

        impl<K: Kind, const N: usize, const BLOCKS: bool> fmt::Debug for $guard<'_, K, N, BLOCKS> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let mut f = f.debug_struct(stringify!($guard));
                f.field("sizes", &self.sizes()).finish_non_exhaustive()
            }
        }
    )*};
}

read_methods!(IndexerReadGuard, IndexerWriteGuard);

impl<K: Kind, const N: usize, const BLOCKS: bool> IndexerWriteGuard<'_, K, N, BLOCKS> {
    /// Sets the value at `coordinates`, as [`Indexer::put`] converts it.
    #[inline(always)]
    pub fn put(&mut self, coordinates: [impl Offset; N], value: K::Value) -> Result<&mut Self> {
        *self.element_mut::<Error>(&coordinates)? = K::store(value);
        Ok(self)
    }

    /// The whole window, in the order of memory. Split it for parallel work.
    #[inline]
    pub fn as_mut_slice(&mut self) -> &mut [K::Stored] {
        &mut self.window
    }

    #[inline(always)]
    #[track_caller]
    fn element_mut<S: OffAxis>(
        &mut self,
        coordinates: &[impl Offset; N],
    ) -> Result<&mut K::Stored, S> {
        let offset = self.layout.offset::<_, S>(coordinates)?;
        debug_assert!(offset < self.window.len());
        // SAFETY: the layout was made for this window, and gives only offsets inside it.
        Ok(unsafe { &mut *self.window.as_mut_ptr().add(offset) })
    }
}

impl<K: Kind, I: Offset, const N: usize, const BLOCKS: bool> ops::IndexMut<[I; N]>
    for IndexerWriteGuard<'_, K, N, BLOCKS>
{
    #[inline(always)]
    #[track_caller]
    fn index_mut(&mut self, coordinates: [I; N]) -> &mut K::Stored {
        let Ok(element) = self.element_mut::<Infallible>(&coordinates);
        element
    }
}
