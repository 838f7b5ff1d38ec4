//! A guard through which many threads read and write one indexer's elements.

use std::fmt;

use super::direct::SharedElements;
use super::index::{Coordinates, overflow};
use super::{Indexer, Kind, released};
use crate::base::error::Result;
use crate::block::shared::SharedSlice;

/// Access to an indexer's elements from many threads at once. See [`Indexer::shared`].
#[must_use = "dropping this ends the access"]
pub struct IndexerSharedGuard<'a, K: Kind> {
    indexer: &'a Indexer<K>,
    elements: SharedElements<'a, K::Stored>,
}

impl<K: Kind> Indexer<K> {
    /// A [shared guard](crate::Pointer::shared) with this indexer's `get` and `put`, which any
    /// number of threads may call at once.
    ///
    /// ```
    /// # use pointer_core::{*, indexer::*};
    /// let pixels = FloatPointer::new(480 * 640)?;
    /// let image = FloatIndexer::create_with(&pixels, Index::new(&[480, 640])?)?;
    /// let image = &image.shared()?;
    /// let brighten = |y| {
    ///     (0..640).try_for_each(|x| image.put([y, x], image.get([y, x])? + 1.0).map(drop))
    /// };
    /// std::thread::scope(|threads| {
    ///     threads.spawn(|| (0..240).try_for_each(brighten));
    ///     threads.spawn(|| (240..480).try_for_each(brighten));
    /// });
    /// assert_eq!(image.get([479, 639])?, 1.0);
    /// # Result::<()>::Ok(())
    /// ```
    ///
    /// # Errors
    /// If the indexer was released, or the pointer gives no write guard.
    #[inline]
    pub fn shared(&self) -> Result<IndexerSharedGuard<'_, K>> {
        if self.is_released {
            return Err(released());
        }
        let window = SharedSlice::new(self.elements.slice(|block| block)?);
        Ok(IndexerSharedGuard {
            indexer: self.changed(),
            elements: SharedElements::new(window, &self.index),
        })
    }

    /// The element's offset in the window, by the general path that handles every index.
    #[cold]
    #[inline(never)]
    fn place(&self, coordinates: &impl Coordinates) -> Result<usize> {
        let at = self.index.locate(coordinates)?;
        self.byte_offset(at, 1).map(|_| at as usize)
    }
}

impl<K: Kind> IndexerSharedGuard<'_, K> {
    /// The element at `coordinates`, as [`Indexer::get`] gives it.
    #[inline(always)]
    pub fn get(&self, coordinates: impl Coordinates) -> Result<K::Value> {
        let stored = match self.elements.get(&coordinates) {
            Some(stored) => stored,
            None => self
                .elements
                .window()
                .get(coordinates.detached(|it| self.indexer.place(it))?)
                .ok_or_else(overflow)?,
        };
        Ok(K::load(stored))
    }

    /// Sets the element at `coordinates`.
    #[inline(always)]
    pub fn put(&self, coordinates: impl Coordinates, value: K::Value) -> Result<&Self> {
        let stored = K::store(value);
        if self.elements.put(&coordinates, stored).is_none() {
            self.elements
                .window()
                .put(coordinates.detached(|it| self.indexer.place(it))?, stored)
                .ok_or_else(overflow)?;
        }
        Ok(self)
    }

    /// [`get`](Self::get), converted to a double.
    #[inline(always)]
    pub fn get_double(&self, coordinates: impl Coordinates) -> Result<f64> {
        self.get(coordinates).map(K::to_double)
    }

    /// [`put`](Self::put), converted as [`Indexer::put_double`] does.
    #[inline(always)]
    pub fn put_double(&self, coordinates: impl Coordinates, value: f64) -> Result<&Self> {
        self.put(coordinates, K::from_double(value))
    }

    /// The length of each axis.
    pub fn sizes(&self) -> &[usize] {
        self.indexer.sizes()
    }
}

impl<K: Kind> fmt::Debug for IndexerSharedGuard<'_, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("IndexerSharedGuard").field(self.indexer).finish()
    }
}
