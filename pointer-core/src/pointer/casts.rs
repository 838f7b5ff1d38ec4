//! Viewing a pointer as another type, and comparing pointers of different types.

use std::any::TypeId;

use super::Pointer;
use super::handle::Handle;
use super::view::PointerType;
use crate::base::element::{Element, Void};
use crate::base::error::Result;
use crate::base::offset::Offset;

impl<T: Element> Pointer<T> {
    /// A view as another type, `count` of that type's elements further on. Position, limit and
    /// capacity are converted to the new element size, rounding down.
    #[doc(alias = "getPointer")]
    pub fn get_pointer_as<P: PointerType>(&self, count: impl Offset) -> Result<P> {
        let mut view = self.cast::<Pointer<P::Element>>();
        let Handle { position, limit, capacity, .. } = &mut view.handle;
        for elements in [position, limit, capacity] {
            let rescaled =
                *elements as u128 * Self::SIZE as u128 / Pointer::<P::Element>::SIZE as u128;
            *elements = usize::try_from(rescaled).unwrap_or(usize::MAX);
        }
        view.offset_address(count)?;
        Ok(P::from_pointer(view))
    }

    /// A view as another type with the same *numbers* for position, limit and capacity, as Java's
    /// `new IntPointer(p)` gives. [`get_pointer_as`](Self::get_pointer_as) converts them.
    #[inline]
    pub fn cast<P: PointerType>(&self) -> P {
        P::from_pointer(Pointer::from_handle(self.handle.view()))
    }

    /// [`cast`](Self::cast), written as a constructor.
    #[inline]
    pub fn cast_from(other: &impl PointerType) -> Self {
        other.as_pointer().cast()
    }

    /// Java's equality: the same address and position, and the same type unless one is untyped.
    /// Between pointers of one type, `==` does the same.
    pub fn equals<P: PointerType>(&self, other: &P) -> bool {
        let (own, others) = (TypeId::of::<T>(), TypeId::of::<P::Element>());
        let other = other.as_pointer();
        (own == others || [own, others].contains(&TypeId::of::<Void>()))
            && (self.address(), self.position()) == (other.address(), other.position())
    }
}
