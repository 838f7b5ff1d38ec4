//! Arrays of pointers.

use super::fields::get_target;
use super::{Pointer, PointerType, SealedPointerType};
use crate::base::element::Address;
use crate::base::error::Result;
use crate::base::offset::Offset;

/// An array of pointers, C's `void**`.
///
/// An entry keeps what it was set to from being dropped, without changing its reference count.
///
/// ```
/// # use pointer_core::*;
/// let rows = PointerPointer::new(2)?;
/// rows.put(1, &IntPointer::from_slice(&[4, 5, 6])?)?;
/// assert_eq!(rows.get_as::<IntPointer>(1)?.get(2)?, 6);
/// assert!(rows.get(0)?.is_null());
/// # Result::<()>::Ok(())
/// ```
#[repr(transparent)]
pub struct PointerPointer(Pointer<Address>);

impl SealedPointerType for PointerPointer {}
crate::__pointer_view!(PointerPointer, Address);
crate::__array_view!(PointerPointer);

impl PointerPointer {
    /// Entry `index`, untyped. See [`get_as`](Self::get_as).
    #[track_caller]
    pub fn get(&self, index: impl Offset) -> Result<Pointer> {
        self.get_as(index)
    }

    /// Entry `index` as a non-owning pointer with limit and capacity 0, or a null pointer.
    ///
    /// The result can be read as long as the entry points into the memory that it was set to, and
    /// that memory is not released. An address that C wrote needs
    /// [`assume_capacity`](Pointer::assume_capacity) first, unless the array is
    /// [trusted](PointerType::from_c).
    #[doc(alias = "get")]
    #[track_caller]
    pub fn get_as<P: PointerType>(&self, index: impl Offset) -> Result<P> {
        get_target(&self.0, Self::entry(index))
    }

    /// Sets entry `index` to `target`'s [current address](Pointer::current_address). As in Java, a
    /// released pointer stores null.
    pub fn put(&self, index: impl Offset, target: &impl PointerType) -> Result<&Self> {
        self.0.put_target(Self::entry(index), target).map(|()| self)
    }

    fn entry(index: impl Offset) -> i128 {
        index.widen() * size_of::<Address>() as i128
    }
}
