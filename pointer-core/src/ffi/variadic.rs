//! The arguments that take the place of `...`.

use std::ffi::{CStr, CString, c_void};

use super::argument::{Mutable, Null, Parameter, Place, terminated};
use super::prepared::{Anchored, Either, Prepared, Replaced};
use crate::base::element::Element;
use crate::base::error::Result;
use crate::block::state::Access;
use crate::pointer::PointerType;

/// One argument for `...`, which is promoted as in C: a number, `bool`, `&pointer`, `&view`,
/// `&mut value`, `&str`, `&String`, `&CStr`, a raw pointer or [`NULL`](super::NULL). For C to store
/// a pointer, pass `[&mut view]`. Sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no argument for C's `...`",
    note = "pass a number, `&pointer`, `&mut value`, `&str`, a raw pointer or `NULL`; of an enum, pass its `.0`"
)]
pub trait VarArg: sealed::VarArg {}
#[diagnostic::do_not_recommend]
impl<A: sealed::VarArg> VarArg for A {}

/// The arguments for `...`: a tuple of up to 16 [`VarArg`]s, such as `()`, `(1,)` or `("a", 2.5)`.
/// Sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no list of arguments for C's `...`",
    note = "pass a tuple of up to 16 numbers, pointers and strings, such as `()`, `(1,)` or `(\"a\", 2.5)`"
)]
pub trait VarArgs: sealed::VarArgs {}
#[diagnostic::do_not_recommend]
impl<A: sealed::VarArgs> VarArgs for A {}

/// An argument as C gets it, and what keeps that valid.
pub trait Promoted {
    /// `int`, a 64-bit integer, `double` or a pointer.
    type Passed;

    /// What C is given.
    fn passed(&mut self, is_trusted: bool) -> Self::Passed;
}

struct Number<T>(T);

impl<T: Copy> Promoted for Number<T> {
    type Passed = T;

    #[inline]
    fn passed(&mut self, _: bool) -> T {
        self.0
    }
}

/// A pointer argument. `MAY_STORE` says whether C is expected to store a pointer through it.
struct ByAddress<A, const MAY_STORE: bool>(A);

impl<A: Prepared, const MAY_STORE: bool> Promoted for ByAddress<A, MAY_STORE> {
    type Passed = *mut c_void;

    #[inline]
    fn passed(&mut self, is_trusted: bool) -> *mut c_void {
        if is_trusted && MAY_STORE {
            self.0.trust();
        }
        self.0.address()
    }
}

/// A tuple of 16 `$each`. A generic function cannot vary how many arguments it passes to C. So
/// every call passes 16, filled up with zeros, which C ignores.
macro_rules! sixteen {
    ($each:ty) => {
        (
            $each, $each, $each, $each, $each, $each, $each, $each, $each, $each, $each, $each,
            $each, $each, $each, $each,
        )
    };
}

mod sealed {
    use super::{Promoted, Result};

    pub trait VarArg {
        fn promote(self) -> Result<impl Promoted>;
    }

    pub trait VarArgs {
        #[allow(clippy::type_complexity)]
        fn promote(self) -> Result<sixteen!(impl Promoted)>;
    }
}

/// Prepares the arguments for `...`.
#[inline]
#[allow(clippy::type_complexity)]
pub fn prepare_rest(arguments: impl VarArgs, place: Parameter) -> Result<sixteen!(impl Promoted)> {
    sealed::VarArgs::promote(arguments).map_err(|error| error.context(place))
}

macro_rules! arguments {
    ($([$($generics:tt)*] $type:ty, |$this:ident| $promoted:expr;)*) => {$(
        impl<$($generics)*> sealed::VarArg for $type {
            #[inline]
            fn promote(self) -> Result<impl Promoted> {
                let $this = self;
                Ok($promoted)
            }
        }
    )*};
}

macro_rules! numbers {
    ($($($type:ty),* => $passed:ty;)*) => {
        $($(arguments! { [] $type, |number| Number(<$passed>::from(number)); })*)*
    };
}

numbers! {
    bool, i8, u8, i16, u16, i32 => i32;
    u32 => u32;
    i64 => i64;
    u64 => u64;
    isize => isize;
    usize => usize;
    f32, f64 => f64;
}

fn by_address<A: Prepared>(prepared: A) -> ByAddress<A, false> {
    ByAddress(prepared)
}

arguments! {
    [] Null, |_null| Number(0usize);
    [U] *mut U, |raw| Number(raw.cast::<c_void>());
    [U] *const U, |raw| Number(raw.cast::<c_void>());
    [] &str, |text| by_address(terminated(text)?);
    [] &String, |text| by_address(terminated(text)?);
    [] &CStr, |text| Number(text.as_ptr());
    [] &CString, |text| Number(text.as_ptr());
    [P: PointerType] &P, |pointer| by_address(Anchored::new(pointer.as_pointer(), 0, Access::Read)?);
    [P: PointerType] [&mut P; 1], |handle| ByAddress::<_, true>({ let [handle] = handle; Replaced::new(handle)? });
    [E: Element] &mut [E], |values| Number(values.as_mut_ptr());
    [M: Mutable] &mut M, |mutable| by_address(match mutable.place() {
        Place::Value(value) => Either::First(std::ptr::from_mut(value).cast::<c_void>()),
        Place::Pointer(pointer) => Either::Second(Anchored::new(pointer, 0, Access::Write)?),
    });
}

macro_rules! tuples {
    ([$($given:ident)*] [$($missing:ident)*]) => {
        impl<$($given: VarArg),*> sealed::VarArgs for ($($given,)*) {
            #[inline]
            #[allow(non_snake_case)]
            fn promote(self) -> Result<sixteen!(impl Promoted)> {
                let ($($given,)*) = self;
                $(let $missing = Number(0usize);)*
                Ok(($(sealed::VarArg::promote($given)?,)* $($missing,)*))
            }
        }
        tuples!(@next [$($given)*] [$($missing)*]);
    };
    (@next [$($given:ident)*] []) => {};
    (@next [$($given:ident)*] [$next:ident $($missing:ident)*]) => {
        tuples!([$($given)* $next] [$($missing)*]);
    };
}

tuples!([] [A B C D E F G H I J K L M N O P]);
