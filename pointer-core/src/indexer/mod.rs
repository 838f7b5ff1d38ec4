//! Indexers: a pointer's window as an array of any rank.
//!
//! The *window* is the elements from the pointer's position to its limit. The *rank* is the number
//! of axes. An [`Index`] turns *coordinates*, one for each axis, into an *offset* in the window. A
//! *hyperslab* is an index that selects evenly spaced blocks of elements from another index. An
//! indexer's [`Kind`] gives the type of its values, and how they are stored.
//!
//! ```
//! # use pointer_core::{*, indexer::*};
//! let pixels = BytePointer::new(480 * 640)?;
//! let image = UByteIndexer::create_with(&pixels, Index::new(&[480, 640])?)?;
//! image.put([2, 5], 200)?;
//! assert_eq!(pixels.get(2 * 640 + 5)?, 200);
//!
//! let mut guard = image.write()?;      // for a hot loop
//! for row in 0..480 {
//!     for column in 0..640 {
//!         guard[[row, column]] /= 2;
//!     }
//! }
//! drop(guard);
//! assert_eq!(image.get([2, 5])?, 100);
//! # Result::<()>::Ok(())
//! ```

mod bytes;
mod copy;
mod digits;
mod direct;
mod guard;
mod halves;
mod index;
pub mod kind;
mod shared;
mod text;
#[cfg(feature = "ndarray")]
mod views;

use std::fmt;
use std::sync::Arc;

pub use half::{bf16, f16};

use self::copy::WorkingCopy;
use self::direct::Elements;
pub use self::guard::{IndexerReadGuard, IndexerWriteGuard};
pub use self::index::{Coordinates, Index};
pub use self::kind::Kind;
pub use self::shared::IndexerSharedGuard;
use crate::base::error::{Error, ErrorKind, Result};
use crate::pointer::Pointer;

/// An indexer of signed bytes.
pub type ByteIndexer = Indexer<kind::Byte>;
/// An indexer of unsigned bytes.
pub type UByteIndexer = Indexer<kind::UByte>;
/// An indexer of `i16`s.
pub type ShortIndexer = Indexer<kind::Short>;
/// An indexer of `u16`s, over a `ShortPointer`.
pub type UShortIndexer = Indexer<kind::UShort>;
/// An indexer of `i32`s.
pub type IntIndexer = Indexer<kind::Int>;
/// An indexer of `u32`s, over an `IntPointer`.
pub type UIntIndexer = Indexer<kind::UInt>;
/// An indexer of `i64`s.
pub type LongIndexer = Indexer<kind::Long>;
/// An indexer of `u64`s, over a `LongPointer`.
pub type ULongIndexer = Indexer<kind::ULong>;
/// An indexer of `f32`s.
pub type FloatIndexer = Indexer<kind::Float>;
/// An indexer of `f64`s.
pub type DoubleIndexer = Indexer<kind::Double>;
/// An indexer of UTF-16 code units.
pub type CharIndexer = Indexer<kind::Char>;
/// An indexer of booleans.
pub type BooleanIndexer = Indexer<kind::Boolean>;
/// An indexer of IEEE half floats, over a `ShortPointer`, with `f32` values.
pub type HalfIndexer = Indexer<kind::Half>;
/// An indexer of bfloat16s, over a `ShortPointer`, with `f32` values.
pub type Bfloat16Indexer = Indexer<kind::Bfloat16>;

/// The elements from a pointer's position to its limit, addressed through an [`Index`].
///
/// An indexer is a handle, as a pointer is. It keeps the window that the pointer had when the
/// indexer was made, does not change the reference count, and gives errors once the memory is
/// released. Each coordinate is checked against its axis, and the element against the window. For
/// the fastest loops, take a [`read`](Self::read), [`write`](Self::write) or
/// [`shared`](Self::shared) guard. `Display` writes what Java's `toString` does.
#[doc(alias = "toString")]
pub struct Indexer<K: Kind> {
    /// The pointer to the window. Its limit is never below its position.
    elements: Elements<K::Stored>,
    index: Index,
    copy: Option<Arc<WorkingCopy>>,
    is_released: bool,
}

impl<K: Kind> Indexer<K> {
    /// The size of one element in bytes.
    pub const VALUE_BYTES: usize = size_of::<K::Stored>();

    /// A one-dimensional indexer over `pointer`'s window.
    pub fn create(pointer: &Pointer<K::Element>) -> Result<Self> {
        Self::create_with(
            pointer,
            Index::linear(pointer.limit().saturating_sub(pointer.position())),
        )
    }

    /// An indexer over `pointer`'s window, which is empty if the limit is 0.
    ///
    /// # Errors
    /// If the pointer is null or released, or its window is outside the allocation.
    #[doc(alias = "create")]
    #[inline]
    pub fn create_with(pointer: &Pointer<K::Element>, index: Index) -> Result<Self> {
        let mut elements: Pointer<K::Stored> = pointer.cast();
        elements.set_limit(pointer.limit().max(pointer.position()));
        elements.handle.window(Self::VALUE_BYTES)?;
        elements.current_address()?;
        Ok(Self {
            elements: Elements::new(elements, &index, true),
            index,
            copy: None,
            is_released: false,
        })
    }

    /// Java's `direct = false`: an indexer over a copy of `pointer`'s window, which
    /// [`release`](Self::release) writes back. Dropping the last handle also writes the copy back,
    /// if it has changes that were not written yet. As in Java, no budget is charged for the copy.
    #[doc(alias = "create")]
    pub fn create_copy(pointer: &Pointer<K::Element>, index: Index) -> Result<Self> {
        let direct = Self::create_with(pointer, index)?;
        let copy = WorkingCopy::new(direct.elements.get_pointer_as(0)?)?;
        let elements = Elements::new(copy.bytes().get_pointer_as(0)?, &direct.index, false);
        Ok(Self { elements, copy: Some(Arc::new(copy)), ..direct })
    }

    /// An indexer over the same elements, with another index.
    pub fn reindex(&self, index: Index) -> Self {
        let elements = Elements::new(Pointer::clone(&self.elements), &index, self.copy.is_none());
        Self { elements, index, copy: self.copy.clone(), is_released: self.is_released }
    }

    /// Writes a copy back, and ends this handle's access. It frees none of the pointer's memory.
    ///
    /// # Errors
    /// If the copy cannot be written back. The indexer then stays usable.
    #[doc(alias = "close")]
    pub fn release(&mut self) -> Result<()> {
        self.copy.as_deref().map_or(Ok(()), WorkingCopy::write_back)?;
        self.elements = Elements::new(Pointer::null(), &self.index, false);
        (self.copy, self.is_released) = (None, true);
        Ok(())
    }

    /// A view of the memory, with the indexer's window. `None` for a copy, and after a release.
    pub fn pointer(&self) -> Option<Pointer<K::Element>> {
        (self.copy.is_none() && !self.is_released).then(|| self.elements.cast())
    }

    /// The element at `coordinates`. Coordinates that are left out at the end count as 0. As in
    /// Java, a hyperslab's offsets on those axes are then ignored too.
    #[inline(always)]
    pub fn get(&self, coordinates: impl Coordinates) -> Result<K::Value> {
        let stored = match self.elements.load_if_hot(&coordinates) {
            Some(stored) => stored,
            None => coordinates.detached(|coordinates| self.load(coordinates))?,
        };
        Ok(K::load(stored))
    }

    /// Sets the element at `coordinates`.
    #[inline(always)]
    pub fn put(&self, coordinates: impl Coordinates, value: K::Value) -> Result<&Self> {
        let stored = K::store(value);
        if !self.elements.store_if_hot(&coordinates, stored) {
            coordinates.detached(|coordinates| self.store(coordinates, stored))?;
        }
        Ok(self)
    }

    #[cold]
    #[inline(never)]
    fn load(&self, coordinates: &impl Coordinates) -> Result<K::Stored> {
        match self.elements.find(coordinates) {
            Some((block, offset)) => Ok(block.load(offset)?),
            None => self.elements.read_at(self.byte_offset(self.index.locate(coordinates)?, 1)?),
        }
    }

    #[cold]
    #[inline(never)]
    fn store(&self, coordinates: &impl Coordinates, stored: K::Stored) -> Result<()> {
        match self.elements.find(coordinates) {
            Some((block, offset)) => block.store(offset, stored)?,
            None => self
                .elements
                .write_at(self.byte_offset(self.index.locate(coordinates)?, 1)?, stored)?,
        }
        self.changed();
        Ok(())
    }

    /// [`get`](Self::get), converted to a double.
    #[doc(alias = "getDouble")]
    #[inline]
    pub fn get_double(&self, coordinates: impl Coordinates) -> Result<f64> {
        self.get(coordinates).map(K::to_double)
    }

    /// [`put`](Self::put), converted as Java's cast does. NaN gives the integer 0.
    #[doc(alias = "putDouble")]
    #[inline]
    pub fn put_double(&self, coordinates: impl Coordinates, value: f64) -> Result<&Self> {
        self.put(coordinates, K::from_double(value))
    }

    /// Fills `values` with the elements that follow each other in memory from `coordinates` on,
    /// whatever the strides.
    #[doc(alias = "get")]
    pub fn get_slice(
        &self,
        coordinates: impl Coordinates,
        values: &mut [K::Value],
    ) -> Result<&Self> {
        if !values.is_empty() {
            let offset = self.byte_offset(self.index.locate(&coordinates)?, values.len())?;
            let len = values.len() * Self::VALUE_BYTES;
            let (block, range) = self.elements.handle.byte_range(Self::VALUE_BYTES, offset, len)?;
            block.read_range(range, |bytes| {
                for (value, stored) in values.iter_mut().zip(bytes.chunks_exact(Self::VALUE_BYTES))
                {
                    *value = K::load(bytemuck::pod_read_unaligned(stored));
                }
            })?;
        }
        Ok(self)
    }

    /// Sets the elements that follow each other in memory from `coordinates` on.
    ///
    /// # Errors
    /// If the window ends first. As in Java, the values that fit have then been written.
    #[doc(alias = "put")]
    pub fn put_slice(&self, coordinates: impl Coordinates, values: &[K::Value]) -> Result<&Self> {
        if !values.is_empty() {
            let at = self.index.locate(&coordinates)?;
            let offset = self.byte_offset(at, 1)?;
            let len = values.len().min(self.len() - at as usize) * Self::VALUE_BYTES;
            let (block, range) = self.elements.handle.byte_range(Self::VALUE_BYTES, offset, len)?;
            block.write_range(range, |bytes| {
                for (stored, &value) in bytes.chunks_exact_mut(Self::VALUE_BYTES).zip(values) {
                    stored.copy_from_slice(bytemuck::bytes_of(&K::store(value)));
                }
            })?;
            self.changed().byte_offset(at, values.len())?;
        }
        Ok(self)
    }

    /// The offset of `coordinates` in the window. See [`Index::index`].
    pub fn index(&self, coordinates: impl Coordinates) -> Result<isize> {
        self.index.index(coordinates)
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.index.rank()
    }

    /// The length of each axis.
    pub fn sizes(&self) -> &[usize] {
        self.index.sizes()
    }

    /// The length of one axis.
    pub fn size(&self, axis: usize) -> Result<usize> {
        self.index.size(axis)
    }

    /// See [`Index::strides`].
    #[doc(alias = "stride")]
    pub fn strides(&self) -> Option<&[isize]> {
        self.index.strides()
    }

    /// The length of axis 0, if the rank is 1 to 3. Java has -1 for `None`.
    #[doc(alias = "height")]
    pub fn rows(&self) -> Option<usize> {
        self.image_size(0)
    }

    /// The length of axis 1, if the rank is 2 or 3.
    #[doc(alias = "width")]
    pub fn cols(&self) -> Option<usize> {
        self.image_size(1)
    }

    /// The length of axis 2, if the rank is 3.
    pub fn channels(&self) -> Option<usize> {
        self.image_size(2)
    }

    fn image_size(&self, axis: usize) -> Option<usize> {
        self.sizes().get(axis).copied().filter(|_| self.rank() <= 3)
    }

    #[inline]
    fn len(&self) -> usize {
        self.elements.limit() - self.elements.position()
    }

    /// The offset in bytes of element `at` of the window. Checks that `count` elements fit there.
    #[inline]
    fn byte_offset(&self, at: i128, count: usize) -> Result<i128> {
        if at >= 0 && at + count as i128 <= self.len() as i128 {
            return Ok(at * Self::VALUE_BYTES as i128);
        }
        Err(self.outside(at, count))
    }

    #[cold]
    fn outside(&self, at: i128, count: usize) -> Error {
        if self.is_released {
            return released();
        }
        let len = self.len();
        let message = format!("{count} elements at offset {at} are outside the indexer's {len}");
        Error::new(ErrorKind::OutOfBounds, message)
    }

    /// Notes that the elements were written, so that a working copy will be written back.
    #[inline]
    fn changed(&self) -> &Self {
        self.copy.as_deref().into_iter().for_each(WorkingCopy::mark_changed);
        self
    }
}

#[cold]
fn released() -> Error {
    Error::new(ErrorKind::Released, "the indexer was released")
}

impl<K: Kind> Clone for Indexer<K> {
    /// Another handle to the same elements, or to the same copy of them.
    fn clone(&self) -> Self {
        Self {
            elements: self.elements.clone(),
            index: self.index.clone(),
            copy: self.copy.clone(),
            is_released: self.is_released,
        }
    }
}

impl<K: Kind> fmt::Debug for Indexer<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut f = f.debug_struct(K::NAME);
        f.field("index", &self.index).field("pointer", &self.pointer()).finish_non_exhaustive()
    }
}
