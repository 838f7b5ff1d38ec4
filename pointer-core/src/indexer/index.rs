//! From coordinates to an offset.

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::offset::Offset;

mod sealed {
    pub trait Sealed {
        fn values(&self) -> impl ExactSizeIterator<Item = i128>;

        /// The coordinate on `axis` as `Offset::to_index` gives it, if there is one.
        fn on_axis(&self, axis: usize) -> Option<usize>;

        /// Calls `slow` with a copy of the coordinates. If a function that is not inlined were
        /// given the original's address, the caller's loop would have to store its coordinates to
        /// memory on every turn, even on the turns that do not call `slow`.
        fn detached<R>(&self, slow: impl FnOnce(&Self) -> R) -> R;
    }
}

/// An integer, or an array or a slice of integers: `i`, `[i, j]`, `&indices[..]`. Sealed.
pub trait Coordinates: sealed::Sealed {}

impl<C: sealed::Sealed> Coordinates for C {}

impl<I: Offset> sealed::Sealed for I {
    #[inline]
    fn values(&self) -> impl ExactSizeIterator<Item = i128> {
        std::iter::once(self.widen())
    }

    #[inline(always)]
    fn on_axis(&self, axis: usize) -> Option<usize> {
        (axis == 0).then(|| self.to_index())
    }

    #[inline(always)]
    fn detached<R>(&self, slow: impl FnOnce(&Self) -> R) -> R {
        slow(&{ *self })
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $list:ty, $copy:expr;)*) => {$(
        impl<I: Offset, $($generics)*> sealed::Sealed for $list {
            #[inline]
            fn values(&self) -> impl ExactSizeIterator<Item = i128> {
                self.iter().map(|coordinate| coordinate.widen())
            }

            #[inline(always)]
            fn on_axis(&self, axis: usize) -> Option<usize> {
                self.get(axis).map(|coordinate| coordinate.to_index())
            }

            #[inline(always)]
            fn detached<R>(&self, slow: impl FnOnce(&Self) -> R) -> R {
                let copy: fn(&Self) -> Self = $copy;
                slow(&copy(self))
            }
        }
    )*};
}

lists! {
    [const N: usize] [I; N], |array| std::array::from_fn(|axis| array[axis]);
    [const N: usize] &[I; N], |list| *list;
    [] &[I], |list| *list;
    [] &Vec<I>, |list| *list;
}

/// The shape of an array, and where each of its elements lies: linear, strided, or a hyperslab.
///
/// ```
/// # use pointer_core::{*, indexer::*};
/// let matrix = Index::new(&[12, 10])?;
/// assert_eq!(matrix.index([2, 3])?, 23);
///
/// // From row 1 and column 2: 3 by 2 blocks of 2 by 2, every 4 rows and 3 columns.
/// let blocks = matrix.hyperslab(&[1, 2], &[4, 3], &[3, 2], &[2, 2])?;
/// assert_eq!((blocks.sizes(), blocks.index([2, 0])?), (&[6, 4][..], 52));
/// # Result::<()>::Ok(())
/// ```
#[doc(alias = "OneIndex", alias = "StrideIndex", alias = "HyperslabIndex")]
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Index {
    sizes: Box<[usize]>,
    strides: Box<[isize]>,
    /// One for each axis of a hyperslab, else none.
    selections: Box<[Selection]>,
    is_linear: bool,
}

/// Along one axis: runs of `block` elements, which start at `offset` and then every `step`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Selection {
    pub(super) offset: usize,
    pub(super) step: usize,
    pub(super) block: usize,
}

impl Selection {
    const ALL: Self = Self { offset: 0, step: 1, block: 1 };

    /// Where the selected element `coordinate` lies on the whole axis.
    pub(super) fn place(self, coordinate: i128) -> Option<i128> {
        let block = self.block as i128;
        let run = (coordinate / block).checked_mul(self.step as i128)?;
        run.checked_add(self.offset as i128 + coordinate % block)
    }
}

impl Index {
    /// One axis of `size` elements in a row.
    #[doc(alias = "create")]
    pub fn linear(size: usize) -> Self {
        Self { sizes: [size].into(), strides: [1].into(), selections: [].into(), is_linear: true }
    }

    /// Axes of these sizes, in row-major order without gaps.
    #[doc(alias = "create")]
    pub fn new(sizes: &[usize]) -> Result<Self> {
        Self::strided(sizes, &Self::default_strides(sizes)?)
    }

    /// Axes of these sizes, along which elements are `strides` elements apart.
    #[doc(alias = "create")]
    pub fn strided(sizes: &[usize], strides: &[isize]) -> Result<Self> {
        if sizes.is_empty() {
            return Err(Error::new(ErrorKind::OutOfBounds, "an index needs at least one axis"));
        }
        one_each(sizes.len(), "strides", strides.len())?;
        Ok(Self::of_axes(sizes.iter().copied().zip(strides.iter().copied())))
    }

    /// Like [`strided`](Self::strided), from the size and the stride of at least one axis.
    #[doc(hidden)]
    #[inline(always)]
    pub fn of_axes(axes: impl Iterator<Item = (usize, isize)> + Clone) -> Self {
        Self {
            sizes: axes.clone().map(|(size, _)| size).collect(),
            strides: axes.map(|(_, stride)| stride).collect(),
            selections: [].into(),
            is_linear: false,
        }
    }

    /// A selection from this index, as in HDF5. Along each axis it takes `counts` runs of `blocks`
    /// elements, which start at `offsets` and then every `steps`.
    ///
    /// # Errors
    /// If a list does not have one value for each axis, a block is 0, or this is a hyperslab.
    #[doc(alias = "create")]
    pub fn hyperslab(
        &self,
        offsets: &[usize],
        steps: &[usize],
        counts: &[usize],
        blocks: &[usize],
    ) -> Result<Self> {
        for (name, list) in
            [("offsets", offsets), ("steps", steps), ("counts", counts), ("blocks", blocks)]
        {
            one_each(self.rank(), name, list.len())?;
        }
        if blocks.contains(&0) {
            return Err(Error::invalid(format!("the blocks, {blocks:?}, include a 0")));
        } else if !self.selections.is_empty() {
            return Err(Error::new(ErrorKind::Unsupported, "the index is a hyperslab already"));
        }
        let sizes = counts.iter().zip(blocks).map(|(count, &block)| count.checked_mul(block));
        let selection =
            |axis| Selection { offset: offsets[axis], step: steps[axis], block: blocks[axis] };
        Ok(Self {
            sizes: sizes.collect::<Option<_>>().ok_or_else(|| too_many(counts))?,
            strides: self.strides.clone(),
            selections: (0..self.rank()).map(selection).collect(),
            is_linear: false,
        })
    }

    /// The strides of row-major order without gaps.
    #[doc(alias = "defaultStrides")]
    pub fn default_strides(sizes: &[usize]) -> Result<Vec<isize>> {
        let mut strides = vec![1isize; sizes.len()];
        for axis in (1..sizes.len()).rev() {
            let stride = strides[axis] as i128 * sizes[axis] as i128;
            strides[axis - 1] = stride.try_into().map_err(|_| too_many(sizes))?;
        }
        Ok(strides)
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.sizes.len()
    }

    /// The length of each axis. For a hyperslab, that of the selection.
    pub fn sizes(&self) -> &[usize] {
        &self.sizes
    }

    /// The length of one axis.
    pub fn size(&self, axis: usize) -> Result<usize> {
        let missing = || format!("an index of rank {} has no axis {axis}", self.rank());
        self.sizes.get(axis).copied().ok_or_else(|| Error::new(ErrorKind::OutOfBounds, missing()))
    }

    /// The stride of each axis, in elements. A linear index has none.
    pub fn strides(&self) -> Option<&[isize]> {
        (!self.is_linear).then_some(&self.strides)
    }

    /// The offset of `coordinates`, in elements. Coordinates that are left out at the end add
    /// nothing. This method only does the arithmetic. An indexer also checks the coordinates
    /// against the sizes.
    ///
    /// # Errors
    /// If there are more coordinates than axes, or the offset overflows.
    pub fn index(&self, coordinates: impl Coordinates) -> Result<isize> {
        self.check_rank(coordinates.values().len())?;
        let offset = self.offset(coordinates.values()).and_then(|offset| offset.try_into().ok());
        offset.ok_or_else(overflow)
    }

    /// The offset of `coordinates`, each of which must lie on its axis.
    #[inline]
    pub(super) fn locate(&self, coordinates: &impl Coordinates) -> Result<i128> {
        self.check_rank(coordinates.values().len())?;
        for (axis, (coordinate, &size)) in coordinates.values().zip(&self.sizes).enumerate() {
            if !(0..size as i128).contains(&coordinate) {
                return Err(off_axis(axis, coordinate, size));
            }
        }
        let offset = self.offset(coordinates.values());
        offset.filter(|&offset| isize::try_from(offset).is_ok()).ok_or_else(overflow)
    }

    pub(super) fn is_hyperslab(&self) -> bool {
        !self.selections.is_empty()
    }

    pub(super) fn axis(&self, axis: usize) -> (usize, isize, Selection) {
        let selection = self.selections.get(axis).copied().unwrap_or(Selection::ALL);
        (self.sizes[axis], self.strides[axis], selection)
    }

    #[inline]
    fn offset(&self, coordinates: impl Iterator<Item = i128>) -> Option<i128> {
        let mut offset = 0i128;
        for (axis, (coordinate, &stride)) in coordinates.zip(&self.strides).enumerate() {
            let selection = self.selections.get(axis);
            let place =
                selection.map_or(Some(coordinate), |selection| selection.place(coordinate))?;
            offset = offset.checked_add(i128::from(i64::try_from(place).ok()?) * stride as i128)?;
        }
        Some(offset)
    }

    #[inline]
    fn check_rank(&self, given: usize) -> Result<()> {
        #[cold]
        fn mismatch(index: &Index, given: usize) -> Error {
            let kind =
                if index.is_linear { ErrorKind::Unsupported } else { ErrorKind::OutOfBounds };
            Error::new(kind, format!("{given} coordinates were given for rank {}", index.rank()))
        }
        let is_right = if self.is_linear { given == 1 } else { given <= self.rank() };
        if is_right { Ok(()) } else { Err(mismatch(self, given)) }
    }
}

#[cold]
pub(super) fn off_axis(axis: usize, coordinate: i128, size: usize) -> Error {
    let message = format!("coordinate {coordinate} is outside axis {axis}, of size {size}");
    Error::new(ErrorKind::OutOfBounds, message)
}

#[cold]
pub(super) fn overflow() -> Error {
    Error::new(ErrorKind::OutOfBounds, "the element's offset overflows")
}

fn too_many(sizes: &[usize]) -> Error {
    Error::invalid(format!("the number of elements in {sizes:?} overflows"))
}

fn one_each(rank: usize, name: &str, given: usize) -> Result<()> {
    match given == rank {
        true => Ok(()),
        false => Err(Error::invalid(format!("{given} {name} were given for rank {rank}"))),
    }
}
