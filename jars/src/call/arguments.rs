//! Which Rust types can be passed for which parameter.

use pointer_core::ffi::Null;

use super::kinds::{Elements, Kind, Nullable, Primitive};
use super::markers::{Array, Enum, List, Of, Parameter, PointerParameter, Takes, Text};
use super::pointers::Pointers;
use super::tuples::{Parameters, Values, for_tuples};
use crate::class::Referent;
use crate::signature::Reference;

/// The value for the parameter `P`.
pub type Value<'a, P> = <<P as Parameter>::Kind as Kind>::Value<'a>;

/// An argument for the Java parameter `P`.
///
/// | Java takes | Pass |
/// |---|---|
/// | a class, or a buffer | `&object` of that class or a subclass |
/// | the same, and sets it, as with `@ByPtrPtr` | `&mut object` |
/// | `String` | `&str` or `&String` |
/// | `int[]` or `int...` | `&[1, 2]`, a slice or `&vec`; `&mut` if the call fills it |
/// | `Mat...` | `&[&a, &b]`, or `mats.iter()` |
///
/// `NULL` is Java's `null`, and an `Option` may be either.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no argument for this Java parameter",
    label = "Java takes `{P}`",
    note = "pass `&object`, `&mut object` if the call sets it, `&str`, a slice or `NULL`"
)]
pub trait Arg<P: Parameter> {
    #[doc(hidden)]
    fn value<'a>(self) -> Value<'a, P>
    where
        Self: 'a;
}

/// The arguments of a constructor or an overloaded name: a tuple with an [`Arg`] for each
/// parameter. A single argument needs no tuple.
#[diagnostic::on_unimplemented(
    message = "`{Self}` are not the arguments that Java takes",
    label = "Java takes `{P}`"
)]
pub trait Args<P: Parameters> {
    #[doc(hidden)]
    fn values<'a>(self) -> Values<'a, P>
    where
        Self: 'a;
}

/// Each row reads: `[generics] Marker: Argument, [bounds] |argument| value;`.
macro_rules! arguments {
    ($([$($generics:tt)*] $marker:ty: $argument:ty, [$($bounds:tt)*] |$this:pat_param| $value:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Arg<$marker> for $argument where $($bounds)* {
            #[inline(always)]
            fn value<'a>(self) -> Value<'a, $marker> where Self: 'a {
                let $this = self;
                $value
            }
        }
    )*};
}

arguments! {
    [P: PointerParameter<Sharing = Pointers>, A: Referent] P: &A, [P::Classes: Takes<A>] |it| Reference::to(it);
    [P: PointerParameter, A: Referent] P: &mut A, [P::Classes: Takes<A>] |it| Reference::to_mut(it);
    [P: Parameter<Kind: Nullable>] P: Null, [] |_| P::Kind::null();
    [P: Parameter<Kind: Nullable>, A: Arg<P>] P: Option<A>, [] |it| it.map_or_else(P::Kind::null, A::value);
    [E: Enum] Of<E>: E, [] |it| it.to_long();

    [] Text: &str, [] |it| Some(it);
    [] Text: &&str, [] |it| Some(*it);
    [] Text: &String, [] |it| Some(it.as_str());

    [T: Primitive, const C: bool] Array<T, C>: &[T], [] |it| Elements::of(it);
    [T: Primitive, const C: bool, const N: usize] Array<T, C>: &[T; N], [] |it| Elements::of(it);
    [T: Primitive, const C: bool] Array<T, C>: &Vec<T>, [] |it| Elements::of(it);
    [T: Primitive, const C: bool] Array<T, C>: &mut [T], [] |it| Elements::of_mut(it);
    [T: Primitive, const C: bool, const N: usize] Array<T, C>: &mut [T; N], [] |it| Elements::of_mut(it);
    [T: Primitive, const C: bool] Array<T, C>: &mut Vec<T>, [] |it| Elements::of_mut(it);

    [P: Parameter, A: Arg<P> + Copy] List<P>: &[A], [] |it| it.iter().map(|it| it.value()).collect();
    [P: Parameter, A: Arg<P> + Copy, const N: usize] List<P>: &[A; N], [] |it| it.iter().map(|it| it.value()).collect();
    [P: Parameter, A: Arg<P> + Copy] List<P>: &Vec<A>, [] |it| it.iter().map(|it| it.value()).collect();
    ['b, P: Parameter, A] List<P>: std::slice::Iter<'b, A>, [&'b A: Arg<P>] |it| it.map(Arg::value).collect();
}

macro_rules! alone {
    ($([$($generics:tt)*] $argument:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)* P: Parameter> Args<(P,)> for $argument where Self: Arg<P> {
            #[inline(always)]
            fn values<'a>(self) -> Values<'a, (P,)> where Self: 'a {
                (self.value(),)
            }
        }
    )*};
}

alone! {
    [T: ?Sized,] &T;
    [T: ?Sized,] &mut T;
    [T,] Option<T>;
    [T,] std::slice::Iter<'_, T>;
    [] Null;
}

macro_rules! primitives {
    ($($type:ty),*) => {$(
        arguments! { [] $type: $type, [] |it| it; }

        #[diagnostic::do_not_recommend]
        impl Args<($type,)> for $type {
            #[inline(always)]
            fn values<'a>(self) -> Values<'a, ($type,)> where Self: 'a {
                (self,)
            }
        }
    )*};
}

primitives!(bool, i8, u16, i16, i32, i64, f32, f64);

macro_rules! tuples {
    ($($P:ident $A:ident $index:tt)*) => {
        #[diagnostic::do_not_recommend]
        impl<$($P: Parameter, $A: Arg<$P>),*> Args<($($P,)*)> for ($($A,)*) {
            #[inline(always)]
            #[allow(clippy::unused_unit)]
            fn values<'a>(self) -> Values<'a, ($($P,)*)> where Self: 'a {
                ($(self.$index.value(),)*)
            }
        }
    };
}

for_tuples!(tuples);
