//! What can be passed for a pointer parameter of a C function.

use std::any::TypeId;
use std::ffi::{CStr, CString, c_void};

use crate::base::element::{Address, Bool, Boolean, CLong, Element};
use crate::base::error::{Error, Result};
use crate::block::Block;
use crate::block::borrow::Borrowed;
use crate::block::light_pins::CallPin;
use crate::block::state::Access;
use crate::pointer::handle::Handle;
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
    i64 => u64, usize, isize, CLong;
    u64 => usize;
    usize => u64;
    CLong => i64, u64;
    Boolean => Bool;
}

/// An argument for `const T*`: `&pointer` or `&view`, a slice or array, a raw pointer or [`NULL`];
/// for `const char*` also `&str` and `&CStr`. Sealed.
pub trait ConstPtr<T>: sealed::ConstPtr<T> {}
impl<T, A: sealed::ConstPtr<T>> ConstPtr<T> for A {}

/// An argument for `T*`: `&pointer` or `&view`, `&mut` a value or a slice, a raw pointer or
/// [`NULL`]. Sealed.
///
/// C is given the address at the position. The memory is not freed during the call; one that was
/// released, or that a guard holds, is an error.
pub trait MutPtr<T>: sealed::MutPtr<T> {}
impl<T, A: sealed::MutPtr<T>> MutPtr<T> for A {}

/// An argument for `T**`: a [`&PointerPointer`](PointerPointer), raw pointers, [`NULL`], or
/// `&mut handle`, which then points to what C stored, as with JavaCPP's `@ByPtrPtr`. For `void**`,
/// a `PointerPointer` that is not null is the table even behind `&mut`. Sealed.
pub trait PtrPtr<T>: sealed::PtrPtr<T> {}
impl<T, A: sealed::PtrPtr<T>> PtrPtr<T> for A {}

/// An argument for a parameter that is exactly one `T`, checked: `&mut value`, `&pointer` or
/// `&view`. Sealed.
pub trait Out<T>: sealed::Out<T> {}
impl<T, A: sealed::Out<T>> Out<T> for A {}

/// An argument for a struct that is passed by value: `&view`, or the plain `<name>_raw` struct.
/// Sealed.
pub trait ByValue<T>: IntoValue<T> {}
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

/// What a chain of setters ends in.
impl<P: PointerType> IntoValue<P::Element> for &mut P {
    #[inline]
    fn into_value(self) -> Result<P::Element> {
        (&*self).into_value()
    }
}

/// Keeps an argument valid until it is dropped.
pub trait Loan {
    /// What C is given. The loan does not move until the call returns.
    fn address(&mut self) -> *mut c_void;
}

mod sealed {
    use super::{Loan, Result};

    /// `least` is the number of bytes that the parameter is known to reach.
    pub trait ConstPtr<T> {
        fn lend(self, least: usize) -> Result<impl Loan>;
    }

    pub trait MutPtr<T> {
        fn lend(self, least: usize) -> Result<impl Loan>;
    }

    pub trait PtrPtr<T> {
        fn lend(self, least: usize) -> Result<impl Loan>;
    }

    pub trait Out<T> {
        fn load(&self) -> Result<T>;
        fn store(self, value: T) -> Result<()>;
    }
}

/// A parameter's place, for its errors: `function(parameter)`.
pub type Place = &'static str;

/// Lends an argument for `const T*`.
#[inline(always)]
pub fn lend_const<T>(argument: impl ConstPtr<T>, least: usize, place: Place) -> Result<impl Loan> {
    sealed::ConstPtr::lend(argument, least).map_err(|error| error.context(place))
}

/// Lends an argument for `T*`.
#[inline(always)]
pub fn lend_mut<T>(argument: impl MutPtr<T>, least: usize, place: Place) -> Result<impl Loan> {
    sealed::MutPtr::lend(argument, least).map_err(|error| error.context(place))
}

/// Lends an argument for `T**`.
#[inline]
pub fn lend_table<T>(argument: impl PtrPtr<T>, place: Place) -> Result<impl Loan> {
    sealed::PtrPtr::lend(argument, 0).map_err(|error| error.context(place))
}

/// Lends a function pointer.
#[inline]
pub fn lend_function(function: &impl PointerType, place: Place) -> Result<impl Loan> {
    Pinned::new(function.as_pointer(), 0, Access::Pin).map_err(|error| error.context(place))
}

/// The struct to pass by value.
#[inline]
pub fn by_value<T>(argument: impl ByValue<T>, place: Place) -> Result<T> {
    argument.into_value().map_err(|error| error.context(place))
}

/// The value that an out-parameter has before the call.
#[inline]
pub fn load<T>(argument: &impl Out<T>, place: Place) -> Result<T> {
    argument.load().map_err(|error| error.context(place))
}

/// Stores what C left in an out-parameter.
#[inline]
pub fn store<T>(argument: impl Out<T>, value: T, place: Place) -> Result<()> {
    argument.store(value).map_err(|error| error.context(place))
}

impl Loan for *mut c_void {
    #[inline]
    fn address(&mut self) -> *mut c_void {
        *self
    }
}

impl Loan for CString {
    fn address(&mut self) -> *mut c_void {
        self.as_ptr().cast_mut().cast()
    }
}

/// A pin, and not a guard: one buffer may be passed twice, and a callback may use it.
pub(super) struct Pinned<'a> {
    address: usize,
    _pin: Option<CallPin<'a>>,
}

impl<'a> Pinned<'a> {
    #[inline(always)]
    pub(super) fn new<T: Element>(
        pointer: &'a Pointer<T>,
        least: usize,
        needs: Access,
    ) -> Result<Self> {
        if let Some((block, start)) = pointer.handle.locate(pointer.sizeof(), 0, least) {
            return Ok(Self {
                address: block.base() + start,
                _pin: Some(block.pin_for_call(needs)?),
            });
        }
        Ok(Self {
            address: unpinned_address(&pointer.handle, pointer.sizeof(), least)?,
            _pin: None,
        })
    }

    #[inline]
    fn table<T: Element>(table: &'a Pointer<T>) -> Result<Self> {
        Self::new(table, size_of::<Address>() * table.limit().min(1), Access::Write)
    }
}

/// A null pointer and a bare address pass as they are. For any other, this finds the error.
#[inline(never)]
fn unpinned_address(handle: &Handle, size: usize, least: usize) -> Result<usize> {
    let address = handle.current_address(size)?;
    if address != 0 && handle.block.is_some() {
        handle.span(size, 0, least)?;
    }
    Ok(address)
}

impl Loan for Pinned<'_> {
    #[inline]
    fn address(&mut self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.address)
    }
}

/// A cell for C to store an address in, which then replaces the handle.
struct Replaced<'a, P: PointerType> {
    handle: &'a mut P,
    before: usize,
    cell: usize,
    _pin: Option<Borrowed<Block>>,
}

impl<P: PointerType> Loan for Replaced<'_, P> {
    fn address(&mut self) -> *mut c_void {
        (&raw mut self.cell).cast()
    }
}

impl<P: PointerType> Drop for Replaced<'_, P> {
    fn drop(&mut self) {
        if self.cell != self.before {
            // C may just have advanced it, and then the bounds still hold.
            let old = &self.handle.as_pointer().handle;
            let block =
                old.block.clone().filter(|block| self.before != 0 && block.reaches(self.cell));
            *self.handle = P::from_pointer(Pointer::from_handle(Handle::bare(block, self.cell)));
        }
    }
}

enum TableOrHandle<'a, P: PointerType> {
    Table(Pinned<'a>),
    Handle(Replaced<'a, P>),
}

impl<P: PointerType> Loan for TableOrHandle<'_, P> {
    #[inline]
    fn address(&mut self) -> *mut c_void {
        match self {
            Self::Table(table) => table.address(),
            Self::Handle(handle) => handle.address(),
        }
    }
}

fn in_slice<E>(values: *const [E], least: usize) -> Result<*mut c_void> {
    match values.len() * size_of::<E>() {
        bytes if bytes < least => {
            Err(Error::invalid(format!("{bytes} bytes were given for {least}")))
        }
        _ => Ok(values.cast_mut().cast()),
    }
}

macro_rules! lenders {
    ($(
        $generics:tt $($kind:ident)|+ for $argument:ty, |$this:ident, $least:pat_param| $loan:expr;
    )*) => {$($(lenders!(@one $kind $generics $argument, $this, $least, $loan);)+)*};
    (@one $kind:ident [$($generics:tt)*] $argument:ty, $this:ident, $least:pat_param, $loan:expr) => {
        impl<T, $($generics)*> sealed::$kind<T> for $argument {
            #[inline(always)]
            fn lend(self, $least: usize) -> Result<impl Loan> {
                let $this = self;
                $loan
            }
        }
    };
}

lenders! {
    [] ConstPtr | MutPtr | PtrPtr for Null, |_null, _| Ok(std::ptr::null_mut::<c_void>());
    [U] ConstPtr | MutPtr for *mut U, |raw, _| Ok(raw.cast::<c_void>());
    [U] ConstPtr for *const U, |raw, _| Ok(raw.cast_mut().cast::<c_void>());
    // Only pointers to pointers, so that forgetting the `&mut` of an out-parameter does not compile.
    [U] PtrPtr for *mut *mut U, |raw, _| Ok(raw.cast::<c_void>());
    [U] PtrPtr for *mut *const U, |raw, _| Ok(raw.cast::<c_void>());
    [U] PtrPtr for *const *mut U, |raw, _| Ok(raw.cast_mut().cast::<c_void>());
    [U] PtrPtr for *const *const U, |raw, _| Ok(raw.cast_mut().cast::<c_void>());

    [P: PointerType<Element: PassesAs<T>>] ConstPtr for &P,
        |pointer, least| Pinned::new(pointer.as_pointer(), least, Access::Read);
    [P: PointerType<Element: PassesAs<T>>] MutPtr for &P,
        |pointer, least| Pinned::new(pointer.as_pointer(), least, Access::Write);

    [E: Element + PassesAs<T>] ConstPtr for &[E], |values, least| in_slice(values, least);
    [E: Element + PassesAs<T>, const N: usize] ConstPtr for &[E; N], |values, least| in_slice(values, least);
    [E: Element + PassesAs<T>] ConstPtr for &Vec<E>, |values, least| in_slice(values.as_slice(), least);
    [E: Element + PassesAs<T>] MutPtr for &mut [E], |values, least| in_slice(&raw mut *values, least);
    [E: Element + PassesAs<T>] MutPtr for &mut E,
        |value, least| in_slice(&raw mut *std::slice::from_mut(value), least);

    [] PtrPtr for &PointerPointer, |table, _| Pinned::table(table);
    [U] PtrPtr for &mut *mut U, |cell, _| Ok((&raw mut *cell).cast::<c_void>());
    [U] PtrPtr for &mut *const U, |cell, _| Ok((&raw mut *cell).cast::<c_void>());
    [U] PtrPtr for &mut [*mut U], |table, _| in_slice(&raw mut *table, 0);
    [U] PtrPtr for &[*const U], |table, _| in_slice(table, 0);
}

impl<T: 'static, P: PointerType<Element: PassesAs<T>>> sealed::PtrPtr<T> for &mut P {
    #[inline]
    fn lend(self, _: usize) -> Result<impl Loan> {
        // A table for `void**` is still a table after a setter has made its reference mutable.
        let is_table = TypeId::of::<(P::Element, T)>() == TypeId::of::<(Address, Untyped)>();
        let (before, _pin) = match self.as_pointer() {
            pointer if pointer.is_null() => (0, None),
            _ if is_table => return Pinned::table(P::as_pointer(self)).map(TableOrHandle::Table),
            pointer => {
                // Guards are no conflict, since C may only overwrite the address.
                let pin = |block| Borrowed::new(block, Access::Pin, Access::Pin);
                (pointer.current_address()?, pointer.handle.block.clone().map(pin).transpose()?)
            }
        };
        Ok(TableOrHandle::Handle(Replaced { handle: self, before, cell: before, _pin }))
    }
}

impl<T> sealed::ConstPtr<T> for &CStr
where
    u8: PassesAs<T>,
{
    fn lend(self, least: usize) -> Result<impl Loan> {
        in_slice(self.to_bytes_with_nul(), least)
    }
}

impl<T> sealed::ConstPtr<T> for &str
where
    u8: PassesAs<T>,
{
    fn lend(self, _: usize) -> Result<impl Loan> {
        CString::new(self).map_err(|nul| {
            Error::invalid(format!("the string has a NUL at byte {}", nul.nul_position()))
        })
    }
}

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
