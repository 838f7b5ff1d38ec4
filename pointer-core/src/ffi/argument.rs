//! What can be passed for a pointer parameter of a C function.
//!
//! `ConstPtr`, `MutPtr`, `PtrPtr` and `FnPtr` each have a sealed twin, whose `prepare` turns the
//! argument into a [`Prepared`] one. `least` is the number of bytes that C is known to access
//! through the parameter, or 0.

use std::any::TypeId;
use std::ffi::{CStr, CString, c_void};

use super::prepared::{Anchored, Either, Prepared, Replaced};
use crate::base::element::{Address, Bool, Boolean, CLong, Element};
use crate::base::error::{Error, Result};
use crate::block::state::Access;
use crate::pointer::{Pointer, PointerPointer, PointerType};

/// The pointee of a `void*` parameter, which takes every element type.
#[derive(Debug)]
pub enum Untyped {}

/// The type of [`NULL`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Null;

/// Java's `null`, for any pointer parameter but a function, which takes `&F::null()`.
pub const NULL: Null = Null;

/// An element type that C may be given where it expects a `T`: `T` itself, an array of it, or the
/// signed type that Java uses in place of an unsigned one or an enum. Implement it for an
/// element type of your own that has `T`'s layout.
pub trait PassesAs<T> {}

impl<T: Element> PassesAs<T> for T {}
impl<T: Element> PassesAs<Untyped> for T {}
impl<T: Element, const N: usize> PassesAs<T> for [T; N] {}

macro_rules! twins {
    ($($given:ty => $($expected:ty),*;)*) => {$($(impl PassesAs<$expected> for $given {})*)*};
}

twins! {
    u8 => i8, Bool;
    i16 => u16;
    u16 => i16;
    i32 => u32;
    i64 => u64, usize, isize;
    u64 => usize;
    usize => u64;
    Boolean => Bool;
}

// C's `long` has 32 bits on Windows, and 64 elsewhere.
#[cfg(windows)]
twins! {
    i32 => CLong;
    CLong => i32, u32;
}
#[cfg(not(windows))]
twins! {
    i64 => CLong;
    CLong => i64, u64;
}

/// An argument for `const T*`: `&pointer` or `&view`, a slice or array, a raw pointer or [`NULL`];
/// for `const char*` also `&str` and `&CStr`. Sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no argument for this C parameter",
    label = "C takes a `const` pointer to `{T}`",
    note = "pass `&pointer`, `&view`, a slice, a raw pointer, `NULL` or an `Option` of one; for text also `&str`, `&String` or `&CStr`"
)]
pub trait ConstPtr<T>: sealed::ConstPtr<T> {}
#[diagnostic::do_not_recommend]
impl<T, A: sealed::ConstPtr<T>> ConstPtr<T> for A {}

/// An argument for `T*`: `&pointer` or `&view`, `&mut` a value or a slice, a raw pointer or
/// [`NULL`]. Sealed.
///
/// C is given the address at the position. The memory is not freed during the call. Passing memory
/// that was released, or that has an open guard, is an error.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no argument for this C parameter",
    label = "C takes a pointer to `{T}`, and may write there",
    note = "pass `&pointer`, `&view`, `&mut value`, a mutable slice, a raw pointer, `NULL` or an `Option` of one"
)]
pub trait MutPtr<T>: sealed::MutPtr<T> {}
#[diagnostic::do_not_recommend]
impl<T, A: sealed::MutPtr<T>> MutPtr<T> for A {}

/// An argument for `T**`: a [`&PointerPointer`](PointerPointer), raw pointers, [`NULL`], or
/// `&mut handle`. After the call, `handle` points to what C stored, as with JavaCPP's `@ByPtrPtr`.
/// There is one exception: for `void**`, a `&mut PointerPointer` that is not null is passed as the
/// array, like `&PointerPointer`. Sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no argument for this C parameter",
    label = "C takes a pointer to a pointer to `{T}`",
    note = "pass `&mut view` to get what C stores, or a `&PointerPointer`, raw pointers or `NULL`"
)]
pub trait PtrPtr<T>: sealed::PtrPtr<T> {}
#[diagnostic::do_not_recommend]
impl<T, A: sealed::PtrPtr<T>> PtrPtr<T> for A {}

/// An argument for a parameter that points to exactly one `T`: `&mut value`, `&pointer` or `&view`.
/// A pointer's bounds are checked. Sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no argument for this C parameter",
    label = "C fills exactly one `{T}`",
    note = "pass `&mut value`, `&pointer` or `&view`; after a setter, write `&*`"
)]
pub trait Out<T>: sealed::Out<T> {}
#[diagnostic::do_not_recommend]
impl<T, A: sealed::Out<T>> Out<T> for A {}

/// An argument for a function pointer in a `#[trusted]` block: `&function`, `Option<&function>` or
/// [`NULL`]. Sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no argument for this C parameter",
    label = "C takes a function pointer",
    note = "pass a reference to a `{F}`, or `NULL`"
)]
pub trait FnPtr<F>: sealed::FnPtr<F> {}
#[diagnostic::do_not_recommend]
impl<F, A: sealed::FnPtr<F>> FnPtr<F> for A {}

/// An argument for a struct that is passed by value: `&view`, or the plain `<name>_raw` struct.
/// Sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no argument for this C parameter",
    label = "C takes a `{T}` by value",
    note = "pass `&view`, or the plain struct"
)]
pub trait ByValue<T>: IntoValue<T> {}
#[diagnostic::do_not_recommend]
impl<T, A: IntoValue<T>> ByValue<T> for A {}

/// The sealed half of [`ByValue`], which `c_struct!` implements too.
pub trait IntoValue<T> {
    /// The struct itself.
    fn into_value(self) -> Result<T>;
}

impl<P: PointerType> IntoValue<P::Element> for &P {
    #[inline]
    fn into_value(self) -> Result<P::Element> {
        self.as_pointer().get(0)
    }
}

/// Setters return `&mut Self`, so this lets a chain of setters be an argument.
impl<P: PointerType> IntoValue<P::Element> for &mut P {
    #[inline]
    fn into_value(self) -> Result<P::Element> {
        (&*self).into_value()
    }
}

/// A type `M` for which `&mut M` is an argument. `M` is either a value that C may write to, or a
/// pointer, whose setters return `&mut M`.
pub trait Mutable {
    /// The type of the value, or of what the pointer points to.
    type Element: Element;

    /// Where the element is.
    fn place(&mut self) -> Place<'_, Self::Element>;
}

/// The two kinds of [`Mutable`].
#[derive(Debug)]
#[allow(missing_docs)]
pub enum Place<'a, T: Element> {
    Value(&'a mut T),
    Pointer(&'a Pointer<T>),
}

impl<E: Element> Mutable for E {
    type Element = E;

    #[inline(always)]
    fn place(&mut self) -> Place<'_, E> {
        Place::Value(self)
    }
}

impl<T: Element> Mutable for Pointer<T> {
    type Element = T;

    #[inline(always)]
    fn place(&mut self) -> Place<'_, T> {
        Place::Pointer(self)
    }
}

pub(crate) mod sealed {
    use super::{Prepared, Result};

    pub trait ConstPtr<T> {
        fn prepare(self, least: usize) -> Result<impl Prepared>;
    }

    /// How an argument for `T*` gets to C.
    pub trait MutPtr<T> {
        /// `least` is the number of bytes that the parameter is known to reach.
        fn prepare(self, least: usize) -> Result<impl Prepared>;
    }

    /// How an argument for `T**` gets to C.
    pub trait PtrPtr<T> {
        /// `least` is the number of bytes that the parameter is known to reach.
        fn prepare(self, least: usize) -> Result<impl Prepared>;
    }

    pub trait FnPtr<T> {
        fn prepare(self, least: usize) -> Result<impl Prepared>;
    }

    pub trait Out<T> {
        fn load(&self) -> Result<T>;
        fn store(self, value: T) -> Result<()>;
    }
}

/// A parameter's name in error messages: `function(parameter)`.
pub type Parameter = &'static str;

/// Prepares an argument for `const T*`.
#[inline(always)]
pub fn prepare_const<T>(
    argument: impl ConstPtr<T>,
    least: usize,
    place: Parameter,
) -> Result<impl Prepared> {
    sealed::ConstPtr::prepare(argument, least).map_err(|error| error.context(place))
}

/// Prepares an argument for `T*`.
#[inline(always)]
pub fn prepare_mut<T>(
    argument: impl MutPtr<T>,
    least: usize,
    place: Parameter,
) -> Result<impl Prepared> {
    sealed::MutPtr::prepare(argument, least).map_err(|error| error.context(place))
}

/// Prepares an argument for `T**`.
#[inline]
pub fn prepare_table<T>(argument: impl PtrPtr<T>, place: Parameter) -> Result<impl Prepared> {
    sealed::PtrPtr::prepare(argument, 0).map_err(|error| error.context(place))
}

/// Prepares a function pointer.
#[inline]
pub fn prepare_function(function: &impl PointerType, place: Parameter) -> Result<impl Prepared> {
    Anchored::new(function.as_pointer(), 0, Access::Anchor).map_err(|error| error.context(place))
}

/// Prepares a function pointer, or null.
#[inline]
pub fn prepare_optional_function<F>(
    argument: impl FnPtr<F>,
    place: Parameter,
) -> Result<impl Prepared> {
    sealed::FnPtr::prepare(argument, 0).map_err(|error| error.context(place))
}

/// The struct to pass by value.
#[inline]
pub fn by_value<T>(argument: impl ByValue<T>, place: Parameter) -> Result<T> {
    argument.into_value().map_err(|error| error.context(place))
}

/// The value that an out-parameter has before the call.
#[inline]
pub fn load<T>(argument: &impl Out<T>, place: Parameter) -> Result<T> {
    argument.load().map_err(|error| error.context(place))
}

/// Stores what C left in an out-parameter.
#[inline]
pub fn store<T>(argument: impl Out<T>, value: T, place: Parameter) -> Result<()> {
    argument.store(value).map_err(|error| error.context(place))
}

/// The address of `values`, if they have at least `least` bytes.
fn in_slice<E>(values: *const [E], least: usize) -> Result<*mut c_void> {
    match values.len() * size_of::<E>() {
        bytes if bytes < least => {
            Err(Error::invalid(format!("{bytes} bytes were given for {least}")))
        }
        _ => Ok(values.cast_mut().cast()),
    }
}

/// Implements the sealed traits. Each row reads:
/// `[generics] Traits for Argument, |argument, least| prepared;`.
macro_rules! preparations {
    ($(
        $generics:tt $($kind:ident)|+ for $argument:ty, |$this:ident, $least:pat_param| $prepared:expr;
    )*) => {$($(preparations!(@one $kind $generics $argument, $this, $least, $prepared);)+)*};
    (@one $kind:ident [$($generics:tt)*] $argument:ty, $this:ident, $least:pat_param, $prepared:expr) => {
        impl<T, $($generics)*> sealed::$kind<T> for $argument {
            #[inline(always)]
            fn prepare(self, $least: usize) -> Result<impl Prepared> {
                let $this = self;
                $prepared
            }
        }
    };
}

preparations! {
    [] ConstPtr | MutPtr | PtrPtr | FnPtr for Null, |_null, _| Ok(std::ptr::null_mut::<c_void>());
    [U] ConstPtr | MutPtr for *mut U, |raw, _| Ok(raw.cast::<c_void>());
    [U] ConstPtr for *const U, |raw, _| Ok(raw.cast_mut().cast::<c_void>());
    // Only raw pointers to pointers are accepted, so that forgetting the `&mut` of an out-parameter
    // does not compile.
    [U] PtrPtr for *mut *mut U, |raw, _| Ok(raw.cast::<c_void>());
    [U] PtrPtr for *mut *const U, |raw, _| Ok(raw.cast::<c_void>());
    [U] PtrPtr for *const *mut U, |raw, _| Ok(raw.cast_mut().cast::<c_void>());
    [U] PtrPtr for *const *const U, |raw, _| Ok(raw.cast_mut().cast::<c_void>());

    [P: PointerType<Element: PassesAs<T>>] ConstPtr for &P,
        |pointer, least| Anchored::new(pointer.as_pointer(), least, Access::Read);
    [P: PointerType<Element: PassesAs<T>>] MutPtr for &P,
        |pointer, least| Anchored::new(pointer.as_pointer(), least, Access::Write);

    [E: Element + PassesAs<T>] ConstPtr for &[E], |values, least| in_slice(values, least);
    [E: Element + PassesAs<T>, const N: usize] ConstPtr for &[E; N], |values, least| in_slice(values, least);
    [E: Element + PassesAs<T>] ConstPtr for &Vec<E>, |values, least| in_slice(values.as_slice(), least);
    [E: Element + PassesAs<T>] MutPtr for &mut [E], |values, least| in_slice(&raw mut *values, least);
    [P: PointerType<Element: PassesAs<T>>] ConstPtr for &mut P,
        |pointer, least| Anchored::new(P::as_pointer(pointer), least, Access::Read);
    [M: Mutable<Element: PassesAs<T>>] MutPtr for &mut M, |mutable, least| match mutable.place() {
        Place::Value(value) => in_slice(&raw mut *std::slice::from_mut(value), least).map(Either::First),
        Place::Pointer(pointer) => Anchored::new(pointer, least, Access::Write).map(Either::Second),
    };

    [] PtrPtr for &PointerPointer, |table, _| Anchored::table(table);
    [U] PtrPtr for &mut *mut U, |cell, _| Ok((&raw mut *cell).cast::<c_void>());
    [U] PtrPtr for &mut *const U, |cell, _| Ok((&raw mut *cell).cast::<c_void>());
    [U] PtrPtr for &mut [*mut U], |table, _| in_slice(&raw mut *table, 0);
    [U] PtrPtr for &[*const U], |table, _| in_slice(table, 0);
}

impl<T: 'static, P: PointerType<Element: PassesAs<T>>> sealed::PtrPtr<T> for &mut P {
    #[inline]
    fn prepare(self, _: usize) -> Result<impl Prepared> {
        // A setter such as `set_position` returns `&mut PointerPointer`. For `void**`, that still
        // means the array itself, and not a handle for C to replace.
        let is_table = TypeId::of::<(P::Element, T)>() == TypeId::of::<(Address, Untyped)>();
        match is_table && !self.as_pointer().is_null() {
            true => Anchored::table(P::as_pointer(self)).map(Either::First),
            false => Replaced::new(self).map(Either::Second),
        }
    }
}

impl<F: PointerType> sealed::FnPtr<F> for &F {
    #[inline]
    fn prepare(self, _: usize) -> Result<impl Prepared> {
        Anchored::new(self.as_pointer(), 0, Access::Anchor)
    }
}

macro_rules! none_is_null {
    ($($kind:ident)*) => {$(
        impl<T, A: sealed::$kind<T>> sealed::$kind<T> for Option<A> {
            #[inline]
            fn prepare(self, least: usize) -> Result<impl Prepared> {
                let null = Ok(Either::Second(std::ptr::null_mut::<c_void>()));
                self.map_or(null, |argument| argument.prepare(least).map(Either::First))
            }
        }
    )*};
}

none_is_null!(ConstPtr MutPtr PtrPtr FnPtr);

impl<T> sealed::ConstPtr<T> for &String
where
    u8: PassesAs<T>,
{
    fn prepare(self, least: usize) -> Result<impl Prepared> {
        terminated(self).and_then(|text| in_slice(text.as_bytes_with_nul(), least).map(|_| text))
    }
}

impl<T> sealed::ConstPtr<T> for &CString
where
    u8: PassesAs<T>,
{
    fn prepare(self, least: usize) -> Result<impl Prepared> {
        in_slice(self.as_bytes_with_nul(), least)
    }
}

impl<T> sealed::ConstPtr<T> for &CStr
where
    u8: PassesAs<T>,
{
    fn prepare(self, least: usize) -> Result<impl Prepared> {
        in_slice(self.to_bytes_with_nul(), least)
    }
}

impl<T> sealed::ConstPtr<T> for &str
where
    u8: PassesAs<T>,
{
    fn prepare(self, least: usize) -> Result<impl Prepared> {
        terminated(self).and_then(|text| in_slice(text.as_bytes_with_nul(), least).map(|_| text))
    }
}

pub(super) fn terminated(text: &str) -> Result<CString> {
    CString::new(text).map_err(|nul| {
        Error::invalid(format!("the string has a NUL at byte {}", nul.nul_position()))
    })
}

/// There is no impl for `&mut view`. With one, the compiler could no longer infer the type of
/// `value` from `&mut value`, and programs rely on that.
impl<T: Element> sealed::Out<T> for &mut T {
    #[inline]
    fn load(&self) -> Result<T> {
        Ok(**self)
    }

    #[inline]
    fn store(self, value: T) -> Result<()> {
        *self = value;
        Ok(())
    }
}

impl<T: Element, P: PointerType<Element: PassesAs<T>>> sealed::Out<T> for &P {
    #[inline]
    fn load(&self) -> Result<T> {
        self.as_pointer().read_at(0)
    }

    #[inline]
    fn store(self, value: T) -> Result<()> {
        self.as_pointer().write_at(0, value)
    }
}
