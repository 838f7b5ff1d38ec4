//! Single calls that read and write elements.

use std::any::type_name;
use std::ops::Range;
use std::panic::Location;

use bytemuck::Pod;

use super::{Pointer, PointerType};
use crate::base::element::Element;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::offset::Offset;
use crate::block::Block;

impl<T: Element> Pointer<T> {
    /// The element `index` places from the position. As in Java, the limit does not apply.
    ///
    /// # Errors
    /// If the pointer is null or released, the element is outside the allocation, or a guard
    /// conflicts. That holds for every access.
    #[inline]
    #[track_caller]
    pub fn get(&self, index: impl Offset) -> Result<T> {
        self.read_at(index.widen() * Self::SIZE as i128)
    }

    /// Sets the element `index` places from the position.
    #[inline]
    #[track_caller]
    pub fn put(&self, index: impl Offset, value: T) -> Result<&Self> {
        self.write_at(index.widen() * Self::SIZE as i128, value).map(|()| self)
    }

    /// Fills `values` with the elements from the position on. The position does not move.
    #[doc(alias = "get")]
    #[inline]
    #[track_caller]
    pub fn get_slice(&self, values: &mut [T]) -> Result<&Self> {
        self.read_slice_at(0, values).map(|()| self)
    }

    /// Writes `values` from the position on. The position does not move.
    #[doc(alias = "put")]
    #[inline]
    #[track_caller]
    pub fn put_slice(&self, values: &[T]) -> Result<&Self> {
        self.write_slice_at(0, values).map(|()| self)
    }

    /// A copy of the elements from the position to the limit.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let (block, window) = self.handle.window(Self::SIZE)?;
        let mut values = vec_for(window.len())?;
        block.read_range(window, |bytes| append(&mut values, bytes))?;
        Ok(values)
    }

    /// Sets every *byte* from the position to the limit. A limit of 0 means one element.
    pub fn fill(&self, byte: u8) -> Result<&Self> {
        let (block, window) = self.handle.window_or_one(Self::SIZE)?;
        block.fill(window, byte)?;
        Ok(self)
    }

    /// [`fill`](Self::fill) with 0.
    pub fn zero(&self) -> Result<&Self> {
        self.fill(0)
    }

    /// Copies the bytes from `source`'s position to its limit, to this pointer's position. A limit
    /// of 0 means one element. The two may overlap, and pointer fields keep their targets.
    #[doc(alias = "put")]
    pub fn copy_from<P: PointerType>(&self, source: &P) -> Result<&Self> {
        let source = source.as_pointer();
        let (source, from) = source.handle.window_or_one(source.sizeof())?;
        let (block, to) = self.byte_range(0, from.len())?;
        block.copy(to.start, source, from)?;
        Ok(self)
    }

    /// The block, and the range in it of the `len` bytes that start `offset` bytes after the
    /// position.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn byte_range(&self, offset: i128, len: usize) -> Result<(&Block, Range<usize>)> {
        let caller = Location::caller();
        self.handle
            .byte_range(Self::SIZE, offset, len)
            .map_err(|error| name_the_access(error, type_name::<T>(), caller))
    }

    /// The value that starts `offset` bytes after the position, aligned or not.
    #[inline]
    #[track_caller]
    pub(crate) fn read_at<V: Pod>(&self, offset: i128) -> Result<V> {
        let (block, range) = self.byte_range(offset, size_of::<V>())?;
        Ok(block.load(range.start)?)
    }

    #[inline]
    #[track_caller]
    pub(crate) fn write_at<V: Pod>(&self, offset: i128, value: V) -> Result<()> {
        let (block, range) = self.byte_range(offset, size_of::<V>())?;
        Ok(block.store(range.start, value)?)
    }

    #[inline]
    #[track_caller]
    pub(crate) fn read_slice_at<V: Pod>(&self, offset: i128, values: &mut [V]) -> Result<()> {
        let (block, range) = self.byte_range(offset, size_of_val(values))?;
        Ok(block
            .read_range(range, |bytes| bytemuck::cast_slice_mut(values).copy_from_slice(bytes))?)
    }

    #[inline]
    #[track_caller]
    pub(crate) fn write_slice_at<V: Pod>(&self, offset: i128, values: &[V]) -> Result<()> {
        let (block, range) = self.byte_range(offset, size_of_val(values))?;
        Ok(block.write_range(range, |bytes| bytes.copy_from_slice(bytemuck::cast_slice(values)))?)
    }
}

/// Adds the element type and the caller's line to the error for an access through a bare address.
/// Other errors stay as they are, since they already name their cause.
#[cold]
fn name_the_access(error: Error, element: &str, caller: &Location<'_>) -> Error {
    let element = element.rsplit("::").next().unwrap_or(element).trim_end_matches("_raw");
    match error.kind() {
        ErrorKind::Inaccessible => {
            error.context(format!("a pointer to {element}, at {}:{}", caller.file(), caller.line()))
        }
        _ => error,
    }
}

/// An empty vector with space for `bytes` bytes.
#[inline]
pub(super) fn vec_for<T>(bytes: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    values.try_reserve_exact(bytes / size_of::<T>()).map_err(|_| Error::allocator(bytes))?;
    Ok(values)
}

/// Appends the elements that `bytes` holds, aligned or not.
#[inline]
pub(super) fn append<T: Pod>(values: &mut Vec<T>, bytes: &[u8]) {
    match bytemuck::try_cast_slice(bytes) {
        Ok(elements) => values.extend_from_slice(elements),
        Err(_) => {
            values.extend(bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned::<T>))
        }
    }
}
