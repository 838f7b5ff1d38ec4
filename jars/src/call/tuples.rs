//! Lists of parameters, as tuples of markers.

use pointer_core::{Error, Result};

use super::kinds::{Crossing, Ended, Kind};
use super::markers::Parameter;
use crate::jni::env::Env;
use crate::jni::object::{Object, Raw};
use crate::signature::Type;

/// A tuple of kinds.
pub trait Kinds: 'static {
    /// A value of each.
    type Values<'a>;
}

/// A tuple of markers.
pub trait Parameters: 'static {
    /// Their kinds.
    type Kinds: Kinds;
    /// Their Java types.
    const TYPES: &'static [Type];

    /// Whether Java would pass these values.
    fn fit(values: &Values<'_, Self>) -> bool;
}

/// The values for the parameters `P`.
pub type Values<'a, P> = <<P as Parameters>::Kinds as Kinds>::Values<'a>;

/// The parameters of a native method. Each function does for all what [`Crossing`] does for one.
#[allow(missing_docs)]
pub trait Natives: Parameters {
    type Ready<'a>;
    /// One `jvalue` for each.
    type Wide: AsRef<[u64]>;
    /// The flags of all together.
    const HOW: u8;

    fn prepare<'a>(values: &Values<'a, Self>) -> Result<Self::Ready<'a>>;
    fn widen(ready: &mut Self::Ready<'_>) -> Self::Wide;
    /// At least the most of any one argument.
    fn copied_bytes(values: &Values<'_, Self>) -> usize;

    /// # Safety
    /// `function` is the JNI function of a method with these parameters, and `wide` its arguments.
    unsafe fn call<R>(function: usize, env: &Env, this: *mut Object, wide: *const u64) -> R;

    /// # Safety
    /// As for [`Crossing::finish`].
    #[track_caller]
    unsafe fn finish(
        values: &Values<'_, Self>,
        ready: &mut Self::Ready<'_>,
        call: &mut Ended<'_>,
    ) -> Result<()>;
}

#[cold]
fn of_argument(error: Error, index: usize) -> Error {
    error.context(format_args!("argument {index}"))
}

/// Calls `$each!` for each length of tuple, with a marker, a second name and an index for each part.
macro_rules! for_tuples {
    ($each:ident) => {
        for_tuples!($each [] P0 A0 0 P1 A1 1 P2 A2 2 P3 A3 3 P4 A4 4 P5 A5 5 P6 A6 6 P7 A7 7 P8 A8 8 P9 A9 9
            P10 A10 10 P11 A11 11 P12 A12 12 P13 A13 13 P14 A14 14 P15 A15 15 P16 A16 16 P17 A17 17 P18 A18 18
            P19 A19 19 P20 A20 20 P21 A21 21 P22 A22 22 P23 A23 23 P24 A24 24 P25 A25 25 P26 A26 26 P27 A27 27
            P28 A28 28 P29 A29 29 P30 A30 30 P31 A31 31);
    };
    ($each:ident [$($done:tt)*]) => {
        $each!($($done)*);
    };
    ($each:ident [$($done:tt)*] $P:ident $A:ident $index:tt $($rest:tt)*) => {
        $each!($($done)*);
        for_tuples!($each [$($done)* $P $A $index] $($rest)*);
    };
}
pub(crate) use for_tuples;

macro_rules! parameters {
    ($($P:ident $K:ident $index:tt)*) => {
        impl<$($K: Kind),*> Kinds for ($($K,)*) {
            type Values<'a> = ($($K::Value<'a>,)*);
        }

        #[allow(unused)]
        impl<$($P: Parameter),*> Parameters for ($($P,)*) {
            type Kinds = ($($P::Kind,)*);
            const TYPES: &'static [Type] = &[$($P::TYPE),*];

            #[inline(always)]
            fn fit(values: &Values<'_, Self>) -> bool {
                true $(& $P::Kind::fits(&values.$index, $P::TYPE))*
            }
        }

        #[allow(unused, clippy::unused_unit)]
        impl<$($P: Parameter<Kind = $K>, $K: Crossing),*> Natives for ($($P,)*) {
            type Ready<'a> = ($($K::Ready<'a>,)*);
            type Wide = [u64; <[usize]>::len(&[$($index),*])];
            const HOW: u8 = 0 $(| $P::HOW)*;

            #[inline(always)]
            fn prepare<'a>(values: &Values<'a, Self>) -> Result<Self::Ready<'a>> {
                Ok(($(prepare_one::<$K>(&values.$index, $P::HOW, $index)?,)*))
            }

            #[inline(always)]
            fn widen(ready: &mut Self::Ready<'_>) -> Self::Wide {
                [$($K::raw(&mut ready.$index).widen()),*]
            }

            #[inline(always)]
            fn copied_bytes(values: &Values<'_, Self>) -> usize {
                0 $(| $K::copied_bytes(&values.$index, $P::HOW))*
            }

            #[inline(always)]
            unsafe fn call<R>(function: usize, env: &Env, this: *mut Object, wide: *const u64) -> R {
                // SAFETY: the caller promises a function of this type, and its arguments.
                unsafe {
                    let function: unsafe extern "system" fn(&Env, *mut Object $(, $K::Raw)*) -> R = std::mem::transmute(function);
                    function(env, this $(, Raw::narrow(wide.add($index)))*)
                }
            }

            #[inline(always)]
            unsafe fn finish(values: &Values<'_, Self>, ready: &mut Self::Ready<'_>, call: &mut Ended<'_>) -> Result<()> {
                let mut first = Ok(());
                // SAFETY: the caller promises what each kind requires.
                $(unsafe { finish_one::<$K>(&values.$index, &mut ready.$index, $P::HOW, call, &mut first) };)*
                first
            }
        }
    };
}

/// Finishes an argument even after another has failed, since each may have something to free.
#[inline(always)]
#[track_caller]
unsafe fn finish_one<K: Crossing>(
    value: &K::Value<'_>,
    ready: &mut K::Ready<'_>,
    how: u8,
    call: &mut Ended<'_>,
    first: &mut Result<()>,
) {
    // SAFETY: the caller promises what the kind requires.
    if let (Err(error), Ok(())) = (unsafe { K::finish(value, ready, how, call) }, &first) {
        *first = Err(of_argument(error, call.argument.into()));
    }
    call.argument += 1;
}

#[inline(always)]
fn prepare_one<'a, K: Crossing>(
    value: &K::Value<'a>,
    how: u8,
    index: usize,
) -> Result<K::Ready<'a>> {
    K::prepare(value, how).map_err(|error| of_argument(error, index))
}

for_tuples!(parameters);
