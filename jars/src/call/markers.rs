//! The types that stand for Java's parameter types.
//!
//! A primitive type and a pointer type stand for themselves.

use std::marker::PhantomData;

use pointer_core::Pointer;

use super::kinds::{Arrays, CONSTANT, Enums, Kind, Lists, Numbers, Primitive, Strings};
use super::pointers::Pointers;
use crate::class::{Is, Referent};
use crate::signature::Type;

/// The marker of a parameter.
pub trait Parameter: 'static {
    /// How it crosses.
    type Kind: Kind;
    /// Its Java type.
    const TYPE: Type;
    /// Its flags, which the kind interprets.
    const HOW: u8 = 0;
}

/// What a pointer parameter takes.
pub trait PointerParameter: Parameter<Kind = Pointers> {
    /// Says which classes fit, by [`Takes`].
    type Classes;
    /// `Pointers` if a shared reference will do.
    type Sharing;
}

/// A set of classes that has `A` in it.
pub trait Takes<A> {}

/// Java's `Pointer` as a parameter, which takes every pointer.
#[derive(Debug)]
pub enum Any {}
/// Takes `C`, but none of its subclasses, since another form takes one of those.
#[derive(Debug)]
pub struct Exact<C>(PhantomData<C>);
/// A pointer parameter with flags.
#[derive(Debug)]
pub struct With<P, const HOW: u8>(PhantomData<P>);
/// A pointer that the call repoints, so it takes only `&mut`.
#[derive(Debug)]
pub struct Out<P>(PhantomData<P>);
/// A Java buffer, for which a pointer is passed.
#[derive(Debug)]
pub struct Buffer<P>(PhantomData<P>);
/// A Java string. As a result, it is one that cannot be null.
#[derive(Debug)]
pub enum Text {}
/// An array of a primitive type.
#[derive(Debug)]
pub struct Array<T, const IS_CONSTANT: bool = false>(PhantomData<T>);
/// An array of anything else.
#[derive(Debug)]
pub struct List<P>(PhantomData<P>);
/// An enum.
#[derive(Debug)]
pub struct Of<E>(PhantomData<E>);

/// A Java enum that stands for one of C++, which can hold any value of its integer type.
pub trait Enum: Copy + 'static {
    /// The binary name.
    const NAME: &'static str;

    /// The value.
    fn to_long(self) -> i64;
    /// The inverse of [`to_long`](Self::to_long).
    fn from_long(long: i64) -> Self;
}

impl<C: Referent, A: Is<C>> Takes<A> for C {}
impl<A> Takes<A> for Any {}
impl<C> Takes<C> for Exact<C> {}

/// Each row reads: `[generics] Marker: Java type, flags, classes, sharing;`.
macro_rules! pointer_parameters {
    ($([$($generics:tt)*] $marker:ty: $type:expr, $how:expr, $classes:ty, $sharing:ty;)*) => {$(
        impl<$($generics)*> Parameter for $marker {
            type Kind = Pointers;
            const TYPE: Type = $type;
            const HOW: u8 = $how;
        }

        impl<$($generics)*> PointerParameter for $marker {
            type Classes = $classes;
            type Sharing = $sharing;
        }
    )*};
}

pointer_parameters! {
    [C: Referent] C: Type::Class(C::INFO), 0, C, Pointers;
    [] Any: Type::Class(<Pointer>::INFO), 0, Any, Pointers;
    [C: Referent] Exact<C>: Type::Class(C::INFO), 0, Self, Pointers;
    [P: PointerParameter, const HOW: u8] With<P, HOW>: P::TYPE, HOW, P::Classes, Pointers;
    [P: PointerParameter] Out<P>: P::TYPE, P::HOW, P::Classes, ();
}

macro_rules! buffers {
    ($($element:ty: $name:literal),*) => {
        pointer_parameters! {$(
            [] Buffer<Pointer<$element>>: Type::Named(concat!("java/nio/", $name)), 0, Pointer<$element>, Pointers;
        )*}
    };
}

buffers!(u8: "ByteBuffer", i16: "ShortBuffer", i32: "IntBuffer", i64: "LongBuffer", f32: "FloatBuffer", f64: "DoubleBuffer", u16: "CharBuffer");

pointer_parameters! {
    [] Buffer<Pointer>: Type::Named("java/nio/Buffer"), 0, Any, Pointers;
}

macro_rules! primitives {
    ($($type:ty),*) => {$(
        impl Parameter for $type {
            type Kind = Numbers<$type>;
            const TYPE: Type = Type::Primitive(<$type>::LETTER);
        }
    )*};
}

primitives!(bool, i8, u16, i16, i32, i64, f32, f64);

impl Parameter for Text {
    type Kind = Strings;
    const TYPE: Type = Type::Named("java/lang/String");
}

impl<T: Primitive, const IS_CONSTANT: bool> Parameter for Array<T, IS_CONSTANT> {
    type Kind = Arrays<T>;
    const TYPE: Type = Type::Array(T::LETTER);
    const HOW: u8 = if IS_CONSTANT { CONSTANT } else { 0 };
}

impl<P: Parameter> Parameter for List<P> {
    type Kind = Lists<P::Kind>;
    const TYPE: Type = P::TYPE;
}

impl<E: Enum> Parameter for Of<E> {
    type Kind = Enums;
    const TYPE: Type = Type::Named(E::NAME);
}

/// Declares an enum: its name, Java's name, its integer type and its constants.
#[doc(hidden)]
#[macro_export]
macro_rules! __enumeration {
    ($(#[$meta:meta])* $name:ident, $java:literal, $type:ty, $($constant:ident $text:literal = $value:expr,)*) => {
        $(#[$meta])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        pub struct $name {
            /// The value in C++.
            pub value: $type,
        }

        impl $name {
            $(pub const $constant: Self = Self { value: $value };)*

            /// The value itself. Java needs this before it compares, and Rust does not.
            #[inline]
            pub fn intern(self) -> Self {
                self
            }
        }

        impl $crate::rt::Enum for $name {
            const NAME: &'static str = $java;

            #[inline]
            fn to_long(self) -> i64 {
                $crate::rt::Primitive::to_long(self.value)
            }

            #[inline]
            fn from_long(long: i64) -> Self {
                Self { value: $crate::rt::Primitive::from_long(long) }
            }
        }

        impl $crate::Args<($crate::rt::Of<$name>,)> for $name {
            #[inline]
            fn values<'a>(self) -> $crate::rt::Values<'a, ($crate::rt::Of<$name>,)> where Self: 'a {
                ($crate::rt::Enum::to_long(self),)
            }
        }

        impl ::core::fmt::Debug for $name {
            #[inline]
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                $crate::rt::write_constant(self.value, &[$(($value, $text)),*], f)
            }
        }

        impl ::core::fmt::Display for $name {
            #[inline]
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                ::core::fmt::Debug::fmt(self, f)
            }
        }
    };
}

/// Writes the name of the first constant that has `value`, or else the number.
pub fn write_constant<T: Primitive>(
    value: T,
    constants: &[(T, &str)],
    f: &mut std::fmt::Formatter<'_>,
) -> std::fmt::Result {
    match constants.iter().find(|constant| constant.0 == value) {
        Some((_, name)) => f.pad(name),
        None => write!(f, "{}", value.to_long()),
    }
}
