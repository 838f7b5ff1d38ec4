//! The functions that `c_struct!`'s accessors and `PointerPointer` call to read and write fields.
//!
//! `parent` is the struct or array that has the field. Offsets count bytes from its position.

use super::handle::Handle;
use super::{Pointer, PointerType};
use crate::base::element::Element;
use crate::base::error::{Error, ErrorKind, Result};
use crate::block::links::Followed;

/// The offset of the view's field that has this number. Inlining makes the offset a constant.
#[inline(always)]
pub const fn field_offset<P: PointerType>(number: usize) -> usize {
    P::FIELDS[number].1
}

/// The whole getter of a plain field. Bindings have thousands of such accessors, and the compiler
/// checks them fastest when each is a single call.
#[inline(always)]
#[track_caller]
pub fn get_field<P: PointerType, V: Element>(view: &P, number: usize) -> Result<V> {
    get_value(view.as_pointer(), field_offset::<P>(number))
}

/// The whole setter of a plain field.
#[inline(always)]
#[track_caller]
pub fn set_field<P: PointerType, V: Element>(
    view: &mut P,
    number: usize,
    value: V,
) -> Result<&mut P> {
    set_value(view.as_pointer(), field_offset::<P>(number), value).and(Ok(view))
}

/// The value of a plain field.
#[inline]
#[track_caller]
pub fn get_value<T: Element, V: Element>(parent: &Pointer<T>, offset: usize) -> Result<V> {
    parent.read_at(offset as i128)
}

/// Sets a plain field.
#[inline]
#[track_caller]
pub fn set_value<T: Element, V: Element>(
    parent: &Pointer<T>,
    offset: usize,
    value: V,
) -> Result<()> {
    parent.write_at(offset as i128, value)
}

/// The pointer that a field stores. If it still points into the memory that the field was set to,
/// it has that memory's bounds. Otherwise it is a bare address, or a trusted view if `parent`'s
/// fields are trusted.
#[inline]
#[track_caller]
pub fn get_target<T: Element, P: PointerType>(parent: &Pointer<T>, offset: i128) -> Result<P> {
    let (block, field) = parent.byte_range(offset, size_of::<usize>())?;
    let target = match block.follow(field.start)? {
        (address, Followed::Into(target)) => Handle::bare(Some(target), address),
        (address, Followed::Trusted) => Handle::trusted(address)?,
        (address, Followed::Unknown) => Handle::bare(None, address),
    };
    Ok(P::from_pointer(Pointer::from_handle(target)))
}

/// Sets a pointer field, which then keeps `target` from being dropped.
#[inline]
pub fn set_target<T: Element>(
    parent: &Pointer<T>,
    offset: i128,
    target: &impl PointerType,
) -> Result<()> {
    let target = target.as_pointer();
    parent.handle.link(parent.sizeof(), offset, &target.handle, target.sizeof())
}

/// A non-owning view of a nested struct or an array of `len` elements.
#[inline]
#[track_caller]
pub fn get_member<T: Element, P: PointerType>(
    parent: &Pointer<T>,
    offset: usize,
    len: usize,
    limit: usize,
) -> Result<P> {
    let (block, range) = parent.byte_range(offset as i128, len * size_of::<P::Element>())?;
    parent.current_address()?;
    let member = Handle::bare(Some(block.clone()), block.base() + range.start);
    Ok(P::from_pointer(Pointer::from_handle(Handle { limit, capacity: len, ..member })))
}

/// Copies the struct at `source`'s position into a nested struct.
#[inline]
pub fn set_member<T: Element, P: PointerType>(
    parent: &Pointer<T>,
    offset: usize,
    source: &P,
) -> Result<()> {
    let member: P = get_member(parent, offset, 1, 1)?;
    super::mem::memmove(&member, source, size_of::<P::Element>()).map(|_| ())
}

/// Writes the start of an array of `len` elements, and zeroes the rest.
pub fn set_array<T: Element, V: Element>(
    parent: &Pointer<T>,
    offset: usize,
    len: usize,
    values: &[V],
) -> Result<()> {
    if values.len() > len {
        let message = format!("{} values do not fit an array of {len}", values.len());
        return Err(Error::new(ErrorKind::OutOfBounds, message));
    }
    parent.write_padded(offset as i128, values, len)
}

impl<T: Element> Pointer<T> {
    /// [`set_target`], but a released target stores null, as in Java's pointer arrays.
    pub(crate) fn put_target(&self, offset: i128, target: &impl PointerType) -> Result<()> {
        match target.as_pointer().is_null() {
            true => set_target(self, offset, &Self::null()),
            false => set_target(self, offset, target),
        }
    }

    /// Writes `len` elements at `offset`: `values`, which are no more than that, and then zeros.
    pub(crate) fn write_padded<V: Element>(
        &self,
        offset: i128,
        values: &[V],
        len: usize,
    ) -> Result<()> {
        let (block, range) =
            self.handle.byte_range(Self::SIZE, offset, len.saturating_mul(size_of::<V>()))?;
        Ok(block.write_range(range, |bytes| {
            let (start, rest) = bytes.split_at_mut(size_of_val(values));
            start.copy_from_slice(bytemuck::cast_slice(values));
            rest.fill(0);
        })?)
    }
}

impl Handle {
    /// Sets the pointer field at `offset` to `target`. `size` and `target_size` are the sizes of
    /// the two handles' elements.
    fn link(&self, size: usize, offset: i128, target: &Self, target_size: usize) -> Result<()> {
        let (block, field) = self.byte_range(size, offset, size_of::<usize>())?;
        let address =
            target.current_address(target_size).map_err(|error| error.context("the target"))?;
        Ok(block.link(field.start, address, target.block.as_ref().filter(|_| address != 0))?)
    }
}
