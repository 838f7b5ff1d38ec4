//! A guard's elements as an ndarray view.

use ndarray::{ArrayView, ArrayViewMut, Dim, Dimension, ShapeBuilder, ShapeError, StrideShape};

use super::guard::Layout;
use super::{IndexerReadGuard, IndexerWriteGuard, Kind};
use crate::base::error::{Error, ErrorKind, Result};

type Rank<const N: usize> = Dim<[usize; N]>;

impl<K: Kind, const N: usize> IndexerReadGuard<'_, K, N>
where
    Rank<N>: Dimension,
{
    /// The elements as an ndarray view, for ranks up to 6.
    ///
    /// ```
    /// # use pointer_core::{*, indexer::*};
    /// let values = IntPointer::from_slice(&[1, 2, 3, 4, 5, 6])?;
    /// let matrix = IntIndexer::create_with(&values, Index::new(&[2, 3])?)?;
    /// assert_eq!(matrix.read::<2>()?.view()?.column(1).sum(), 7);
    /// # Result::<()>::Ok(())
    /// ```
    ///
    /// # Errors
    /// If the shape has more elements than ndarray can count.
    pub fn view(&self) -> Result<ArrayView<'_, K::Stored, Rank<N>>> {
        let (shape, lowest) = shape(self.layout());
        ArrayView::from_shape(shape, &self.as_slice()[lowest..]).map_err(unsuitable)
    }
}

impl<K: Kind, const N: usize> IndexerWriteGuard<'_, K, N>
where
    Rank<N>: Dimension,
{
    /// See [`IndexerReadGuard::view`].
    pub fn view(&self) -> Result<ArrayView<'_, K::Stored, Rank<N>>> {
        let (shape, lowest) = shape(self.layout());
        ArrayView::from_shape(shape, &self.as_slice()[lowest..]).map_err(unsuitable)
    }

    /// The elements as a mutable ndarray view.
    ///
    /// # Errors
    /// As for [`view`](Self::view), and if two coordinates may share an element.
    pub fn view_mut(&mut self) -> Result<ArrayViewMut<'_, K::Stored, Rank<N>>> {
        let (shape, lowest) = shape(self.layout());
        ArrayViewMut::from_shape(shape, &mut self.as_mut_slice()[lowest..]).map_err(unsuitable)
    }
}

/// The shape, and the offset of the element that comes first in memory.
fn shape<const N: usize>(layout: Layout<N, false>) -> (StrideShape<Rank<N>>, usize)
where
    Rank<N>: Dimension,
{
    let (mut sizes, mut strides, mut lowest) =
        (Rank::<N>::zeros(N), Rank::<N>::zeros(N), layout.origin);
    for (axis, (size, stride)) in layout.sizes.into_iter().zip(layout.strides).enumerate() {
        (sizes[axis], strides[axis]) = (size, if size > 1 { stride as usize } else { 0 });
        if stride < 0 {
            lowest -= stride.unsigned_abs() * (size - 1);
        }
    }
    (sizes.strides(strides), lowest)
}

fn unsuitable(cause: ShapeError) -> Error {
    Error::new(ErrorKind::Unsupported, format!("ndarray cannot view this index: {cause}"))
        .with_source(cause)
}
