//! Classes: the pointer types that bindings declare.

#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use pointer_core::extend::describe;
use pointer_core::{
    Address, Bool, Boolean, CLong, Element, Error, ErrorKind, Offset, Pointer, PointerPointer,
    PointerType, Result, Void,
};

use crate::signature::{ClassInfo, Reference};

/// What every class derefs to: a pointer whose position counts objects of that class.
///
/// The methods here take the place of those of `Pointer` that depend on an element's size.
#[repr(C)]
pub struct Instance<T = Void> {
    pointer: Pointer<T>,
    /// The class that the object was made as, which a deref to a superclass does not change.
    class: &'static ClassInfo,
}

impl<T> Clone for Instance<T> {
    #[inline]
    fn clone(&self) -> Self {
        Self { pointer: self.pointer.clone(), class: self.class }
    }
}

impl<T> Deref for Instance<T> {
    type Target = Pointer<T>;

    #[inline]
    fn deref(&self) -> &Pointer<T> {
        &self.pointer
    }
}

impl<T> DerefMut for Instance<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Pointer<T> {
        &mut self.pointer
    }
}

/// Java's `toString`.
impl<T: Element> fmt::Display for Instance<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        describe(&self.pointer, self.class.simple_name(), f)
    }
}

impl<T: Element> fmt::Debug for Instance<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl<T: Element> Instance<T> {
    /// The size of one object in bytes. It loads the library, and fails for an opaque class.
    pub fn sizeof(&self) -> Result<usize> {
        self.class.known_size()
    }

    /// The address of the object at the position. 0 for a null pointer.
    pub fn current_address(&self) -> Result<usize> {
        self.bytes_from(self.position() as i128)?.current_address()
    }

    /// Sets the bytes from the position to the limit to `byte`. A limit of 0 means one object.
    ///
    /// # Safety
    /// These objects exist, and C++ allows them to hold such bytes.
    pub unsafe fn fill(&self, byte: u8) -> Result<&Self> {
        let count =
            if self.limit() == 0 { 1 } else { self.limit().saturating_sub(self.position()) };
        let mut bytes = self.bytes_from(self.position() as i128)?;
        bytes.set_capacity(count.saturating_mul(self.sizeof()?)).fill(byte)?;
        Ok(self)
    }

    /// [`fill`](Self::fill) with 0.
    ///
    /// # Safety
    /// As for `fill`.
    pub unsafe fn zero(&self) -> Result<&Self> {
        // SAFETY: the caller promises what `fill` requires.
        unsafe { self.fill(0) }
    }

    /// A view whose address is that of object `index`.
    fn bytes_from(&self, index: i128) -> Result<Pointer<u8>> {
        if self.capacity() != 0 && index > self.capacity() as i128 {
            return Err(outside(index, self.capacity()));
        }
        let size = if index == 0 { 0 } else { self.sizeof()? };
        let bytes =
            i64::try_from(index * size as i128).map_err(|_| outside(index, self.capacity()))?;
        let mut view: Pointer<u8> = self.cast();
        view.set_position(0).offset_address(bytes)?;
        Ok(view)
    }
}

#[cold]
pub(crate) fn outside(index: i128, capacity: usize) -> Error {
    let message = format!("object {index} is outside an array of {capacity}");
    Error::new(ErrorKind::OutOfBounds, message)
}

/// A type that a native method can take for a subclass of `Pointer`.
///
/// # Safety
/// If `INFO` has no element size, the type has the layout of `Instance<Self::Element>`, and
/// otherwise that of `Pointer<Self::Element>`.
pub unsafe trait Referent: PointerType {
    /// The class as a value.
    const INFO: &'static ClassInfo;
}

/// A class that is `Base` or extends it.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a `{Base}`, nor a subclass of it")]
pub trait Is<Base>: Referent {}

impl<P: Referent> Is<P> for P {}

// SAFETY: the type is a `Pointer`.
unsafe impl Referent for Pointer {
    const INFO: &'static ClassInfo = &ClassInfo { element_size: 1, ..ClassInfo::new(&[], None) };
}

macro_rules! own_types {
    ($($type:ty: $name:literal,)*) => {$(
        // SAFETY: the type is a `Pointer`, or a transparent wrapper of one.
        unsafe impl Referent for $type {
            const INFO: &'static ClassInfo = &ClassInfo {
                element_size: size_of::<<$type as PointerType>::Element>(),
                ..ClassInfo::new(&[concat!("org/bytedeco/javacpp/", $name)], None)
            };
        }
    )*};
}

own_types! {
    Pointer<u8>: "BytePointer",
    Pointer<i16>: "ShortPointer",
    Pointer<i32>: "IntPointer",
    Pointer<i64>: "LongPointer",
    Pointer<f32>: "FloatPointer",
    Pointer<f64>: "DoublePointer",
    Pointer<u16>: "CharPointer",
    Pointer<Bool>: "BoolPointer",
    Pointer<Boolean>: "BooleanPointer",
    Pointer<usize>: "SizeTPointer",
    Pointer<CLong>: "CLongPointer",
    PointerPointer: "PointerPointer",
}

/// The element of a class that extends `PointerPointer`.
pub type Entry = Address;

/// What all classes of a jar have, with results of the class's own type. The bindings' modules
/// export this trait, so a glob import brings it in.
pub trait Class: Referent {
    /// The class as a value, for [`Loader`](crate::Loader).
    const CLASS: &'static ClassInfo = Self::INFO;

    /// A null pointer: Java's `null`, and its `new Mat((Pointer) null)`.
    #[inline]
    fn null() -> Self {
        Self::from_pointer(Pointer::null())
    }

    /// A view of `other`'s memory as this class: Java's `new Mat(other)` for a `Pointer`.
    #[inline]
    fn cast_from(other: &impl PointerType) -> Self {
        other.as_pointer().cast()
    }

    /// Selects the object of an array that calls use.
    #[doc(alias = "position")]
    #[inline]
    fn set_position(&mut self, position: impl Offset) -> &mut Self {
        untyped_mut(self).set_position(position);
        self
    }

    /// Moves the limit.
    #[doc(alias = "limit")]
    #[inline]
    fn set_limit(&mut self, limit: usize) -> &mut Self {
        untyped_mut(self).set_limit(limit);
        self
    }

    /// Sets the capacity and the limit.
    #[doc(alias = "capacity")]
    #[inline]
    fn set_capacity(&mut self, capacity: usize) -> &mut Self {
        untyped_mut(self).set_capacity(capacity);
        self
    }

    /// A view of the same array, `count` objects further on.
    #[doc(alias = "getPointer")]
    fn get_pointer(&self, count: impl Offset) -> Result<Self> {
        let (old, count) = (self.as_pointer(), count.widen());
        let class = Reference::to(self).class();
        let mut view: Self = Instance { pointer: old.clone(), class }.bytes_from(count)?.cast();
        let moved = |end: usize| if end == 0 { 0 } else { (end as i128 - count).max(0) as usize };
        let pointer = untyped_mut(&mut view).set_capacity(moved(old.capacity()));
        pointer.set_limit(moved(old.limit())).set_position(old.position());
        Ok(view)
    }
}

#[inline]
fn untyped_mut<P: Referent>(pointer: &mut P) -> &mut Pointer {
    // SAFETY: a `Referent` starts with a `Pointer`, whose layout does not depend on its element.
    unsafe { NonNull::from(pointer).cast().as_mut() }
}

/// `pointer` as a `P`. Unlike a cast, it stays an owner if it is one.
#[inline(always)]
pub(crate) fn typed<P: PointerType>(pointer: Pointer) -> P {
    // SAFETY: the layout of a `Pointer` does not depend on its element type, and it checks each
    // access with the type that it has then.
    P::from_pointer(unsafe { std::mem::transmute::<Pointer, Pointer<P::Element>>(pointer) })
}

/// The inverse of [`typed`].
#[inline(always)]
pub(crate) fn untyped<P: Referent>(pointer: P) -> Pointer {
    let pointer = std::mem::ManuallyDrop::new(pointer);
    // SAFETY: a `Referent` starts with a `Pointer`, and has nothing else to drop.
    unsafe { NonNull::from(&*pointer).cast().read() }
}

/// For [`class!`](crate::rt::class): `pointer` as an instance of `C`.
#[inline(always)]
pub fn wrap<C: Class>(pointer: Pointer<C::Element>) -> C {
    const { assert!(size_of::<C>() == size_of::<Instance>()) };
    let instance = std::mem::ManuallyDrop::new(Instance { pointer, class: C::INFO });
    // SAFETY: a `Referent` of this size has the layout of an `Instance`.
    unsafe { NonNull::from(&*instance).cast().read() }
}

/// For [`class!`](crate::rt::class): the pointer inside.
#[inline(always)]
pub fn pointer_of<C: Class>(object: &C) -> &Pointer<C::Element> {
    // SAFETY: a `Referent` starts with such a pointer.
    unsafe { NonNull::from(object).cast().as_ref() }
}

impl<'a> Reference<'a> {
    /// Java's `null`.
    pub const NULL: Self = Self {
        pointer: None,
        declared: Pointer::<Void>::INFO,
        is_mutable: false,
        borrow: PhantomData,
    };

    /// A reference that a call may not repoint.
    #[inline(always)]
    pub fn to<P: Referent>(pointer: &'a P) -> Self {
        Self { pointer: Some(NonNull::from(pointer).cast()), declared: P::INFO, ..Self::NULL }
    }

    /// A reference that a call may repoint.
    #[inline(always)]
    pub fn to_mut<P: Referent>(pointer: &'a mut P) -> Self {
        let pointer = Some(NonNull::from(pointer).cast());
        Self { pointer, declared: P::INFO, is_mutable: true, borrow: PhantomData }
    }

    /// The result must not be used once [`replace`](Self::replace) was called.
    #[inline(always)]
    pub(crate) fn pointer(self) -> Option<&'a Pointer> {
        // SAFETY: the pointer is borrowed for `'a`.
        self.pointer.map(|pointer| unsafe { pointer.as_ref() })
    }

    /// The class that the object was made as.
    #[inline(always)]
    pub(crate) fn class(self) -> &'static ClassInfo {
        match self.pointer.filter(|_| self.declared.element_size == 0) {
            // SAFETY: a `Referent` without an element size is an `Instance`.
            Some(instance) => unsafe { instance.cast::<Instance>().as_ref() }.class,
            None => self.declared,
        }
    }

    /// Gives `new` back if the caller passed `&` and not `&mut`.
    ///
    /// # Safety
    /// Nothing borrows the old pointer.
    pub(crate) unsafe fn replace(self, new: Pointer) -> Result<Pointer, Pointer> {
        match self.pointer.filter(|_| self.is_mutable) {
            // SAFETY: the reference was made from a `&mut`, and the caller rules out other borrows.
            Some(pointer) => Ok(unsafe { pointer.replace(new) }),
            None => Err(new),
        }
    }

    /// Another handle of the same kind, as a `P`.
    #[inline]
    pub fn again<P: Referent>(self) -> P {
        typed(self.pointer().cloned().unwrap_or_default())
    }
}

/// Implements a class, whose one field `base` is its superclass. Takes its name, that superclass, its
/// element type, all its ancestors and its [`ClassInfo`].
#[doc(hidden)]
#[macro_export]
macro_rules! __class {
    ($name:ident, $base:ty, $element:ty, [$($ancestor:ty),*], $info:expr) => {
        impl $crate::rt::Sealed for $name {}
        impl $crate::Class for $name {}
        $(impl $crate::Is<$ancestor> for $name {})*

        impl ::core::ops::Deref for $name {
            type Target = $base;

            #[inline]
            fn deref(&self) -> &$base {
                &self.base
            }
        }

        impl ::core::ops::DerefMut for $name {
            #[inline]
            fn deref_mut(&mut self) -> &mut $base {
                &mut self.base
            }
        }

        impl ::core::clone::Clone for $name {
            #[inline]
            fn clone(&self) -> Self {
                Self { base: ::core::clone::Clone::clone(&self.base) }
            }
        }

        impl ::core::fmt::Debug for $name {
            #[inline]
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                ::core::fmt::Debug::fmt(&self.base, f)
            }
        }

        unsafe impl $crate::rt::Referent for $name {
            const INFO: &'static $crate::ClassInfo = &$info;
        }

        impl $crate::rt::PointerType for $name {
            type Element = $element;

            #[inline]
            fn as_pointer(&self) -> &$crate::rt::Pointer<$element> {
                $crate::rt::pointer_of(self)
            }

            #[inline]
            fn from_pointer(pointer: $crate::rt::Pointer<$element>) -> Self {
                $crate::rt::wrap(pointer)
            }

            #[inline]
            fn class() -> $crate::rt::PointerClass {
                $crate::rt::class_of::<Self>()
            }
        }
    };
}
