//! The element types that Rust lacks, or that JavaCPP gives a pointer class of their own.

#![allow(unsafe_code)]

use std::any::TypeId;
use std::ffi::c_long;
use std::fmt;

use bytemuck::{Pod, Zeroable};

/// What a pointer can point to: a type without padding, for which any bytes are a value.
///
/// Every [`bytemuck::Pod`] type that may cross threads is one.
pub trait Element: Pod + Send + Sync {}

impl<T: Pod + Send + Sync> Element for T {}

/// Compiles only for an element type.
pub const fn assert_element<T: Element>() {}

macro_rules! newtypes {
    ($($(#[$meta:meta])* $name:ident($vis:vis $inner:ty);)*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Default)]
        #[repr(transparent)]
        pub struct $name($vis $inner);

        // SAFETY: the type is a transparent wrapper of an integer, for which zero is a value.
        unsafe impl Zeroable for $name {}
        // SAFETY: an integer has no padding, and any bytes are a value of it.
        unsafe impl Pod for $name {}
    )*};
}

newtypes! {
    /// The element of an untyped pointer: one byte.
    #[derive(Debug, PartialEq, Eq)]
    Void(u8);
    /// C++'s `bool`. Any byte but 0 is true.
    Bool(u8);
    /// Java's `boolean`. Any byte but 0 is true.
    Boolean(u8);
    /// C's `long`.
    #[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
    CLong(pub c_long);
    /// The bytes of a C pointer, which give no access to what they point to.
    #[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
    Address(pub usize);
}

macro_rules! booleans {
    ($($name:ident),*) => {$(
        impl From<bool> for $name {
            fn from(value: bool) -> Self {
                Self(value.into())
            }
        }

        impl From<$name> for bool {
            fn from(value: $name) -> Self {
                value.0 != 0
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                *self == bool::from(*other)
            }
        }

        impl Eq for $name {}

        impl PartialEq<bool> for $name {
            fn eq(&self, other: &bool) -> bool {
                bool::from(*self) == *other
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                bool::from(*self).fmt(f)
            }
        }
    )*};
}

booleans!(Bool, Boolean);

impl From<c_long> for CLong {
    fn from(value: c_long) -> Self {
        Self(value)
    }
}

impl From<CLong> for c_long {
    fn from(value: CLong) -> Self {
        value.0
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// The name of JavaCPP's class for pointers to this element.
pub(crate) fn java_name(element: TypeId) -> Option<&'static str> {
    let names = [
        (TypeId::of::<Void>(), "Pointer"),
        (TypeId::of::<u8>(), "BytePointer"),
        (TypeId::of::<i16>(), "ShortPointer"),
        (TypeId::of::<i32>(), "IntPointer"),
        (TypeId::of::<i64>(), "LongPointer"),
        (TypeId::of::<f32>(), "FloatPointer"),
        (TypeId::of::<f64>(), "DoublePointer"),
        (TypeId::of::<u16>(), "CharPointer"),
        (TypeId::of::<Bool>(), "BoolPointer"),
        (TypeId::of::<Boolean>(), "BooleanPointer"),
        (TypeId::of::<usize>(), "SizeTPointer"),
        (TypeId::of::<CLong>(), "CLongPointer"),
        (TypeId::of::<Address>(), "PointerPointer"),
    ];
    names.into_iter().find(|(id, _)| *id == element).map(|(_, name)| name)
}
