//! The functions that `c_struct!`'s output calls for bit-fields, for arrays with a length field,
//! and for default values.

use bytemuck::Pod;

use super::handle::Handle;
use super::view::BitField;
use super::{Pointer, PointerType};
use crate::base::element::Element;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::offset::Offset;
use crate::block::Extent;

impl BitField {
    /// The first byte, and the number of bytes.
    fn bytes(&self) -> (usize, usize) {
        (self.start / 8, self.end.div_ceil(8) - self.start / 8)
    }

    /// Ones in the field's bits, counted from its first byte.
    fn mask(&self) -> u128 {
        ((1 << (self.end - self.start)) - 1) << (self.start % 8)
    }
}

/// The bytes as a little-endian number.
fn number_in(bytes: &[u8]) -> u128 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u128::from(byte))
}

/// The value of a bit-field of at most 64 bits.
#[track_caller]
pub fn get_bits<T: Element, V: Element>(parent: &Pointer<T>, field: BitField) -> Result<V> {
    let (block, range) = parent.byte_range(field.bytes().0 as i128, field.bytes().1)?;
    let value = (block.read(Extent::Range(range), number_in)? & field.mask()) >> (field.start % 8);
    let unused = u128::BITS as usize - (field.end - field.start);
    let value = if field.is_signed { ((value << unused) as i128 >> unused) as u128 } else { value };
    Ok(bytemuck::pod_read_unaligned(&value.to_le_bytes()[..size_of::<V>()]))
}

/// Sets a bit-field. As in C, the bits that do not fit are dropped.
#[track_caller]
pub fn set_bits<T: Element, V: Element>(
    parent: &Pointer<T>,
    field: BitField,
    value: V,
) -> Result<()> {
    let (block, range) = parent.byte_range(field.bytes().0 as i128, field.bytes().1)?;
    let value = number_in(bytemuck::bytes_of(&value)) << (field.start % 8);
    Ok(block.write_range(range, |bytes| {
        let changed = number_in(bytes) & !field.mask() | value & field.mask();
        bytes.copy_from_slice(&changed.to_le_bytes()[..bytes.len()]);
    })?)
}

/// The value of a length field. A negative number gives 0.
#[inline]
pub fn length(value: impl TryInto<usize>) -> usize {
    value.try_into().unwrap_or(0)
}

/// Sets the capacity and limit of `array`, which was read from a field, to the value of its length
/// field. A null pointer gets 0.
#[inline]
pub fn with_length<P: PointerType>(array: P, len: usize) -> P {
    let mut array = array.as_pointer().clone();
    array.set_capacity(if array.is_null() { 0 } else { len });
    P::from_pointer(array)
}

/// A pointer to element `index` of `array`, whose elements have `size` bytes. If `len` is known,
/// `index` is checked against it. `name` is the field's name, for the error.
#[inline]
pub fn element_at(
    array: impl PointerType,
    index: impl Offset,
    len: Option<usize>,
    size: usize,
    name: &str,
) -> Result<Pointer> {
    let (array, index) = (array.as_pointer(), index.widen());
    if let Some(len) = len.filter(|&len| !(0..len as i128).contains(&index)) {
        let message = format!("the index {index} is outside `{name}`, whose length is {len}");
        return Err(Error::new(ErrorKind::OutOfBounds, message));
    }
    let address = array.handle.moved_address(index * size as i128)?;
    Ok(Pointer::from_handle(Handle::bare(array.handle.block.clone(), address)))
}

/// Puts one field's default value into the bytes of a new element.
pub fn write_default<V: Pod>(element: &mut [u8], offset: usize, value: V) {
    element[offset..][..size_of::<V>()].copy_from_slice(bytemuck::bytes_of(&value));
}

/// Writes `P`'s default values into newly allocated elements, and wraps the pointer as a `P`.
#[inline]
pub fn with_defaults<P: PointerType>(zeroed: Result<Pointer<P::Element>>) -> Result<P> {
    let pointer = zeroed?;
    if let Some(write) = P::DEFAULTS {
        let (block, all) = pointer.handle.window(pointer.sizeof())?;
        block.write_range(all, |bytes| bytes.chunks_exact_mut(pointer.sizeof()).for_each(write))?;
    }
    Ok(P::from_pointer(pointer))
}
