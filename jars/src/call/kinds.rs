//! How numbers, enums, strings and arrays cross to C++.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::rc::Rc;

use pointer_core::{Error, ErrorKind, Pointer, Result};
use pointer_natives::flags;
use smallvec::SmallVec;

use crate::jni::object::{Object, Raw};
use crate::signature::Type;

/// What the values of some parameters have in common.
pub trait Kind: 'static {
    /// An argument, with its Rust type erased.
    type Value<'a>: Clone;

    /// Whether Java would pass `value` for a parameter of this type.
    #[inline(always)]
    fn fits(_value: &Self::Value<'_>, _type: Type) -> bool {
        true
    }
}

/// A kind that has Java's `null`.
pub trait Nullable: Kind {
    /// That value.
    fn null<'a>() -> Self::Value<'a>;
}

/// A kind that a native method can take. `how` has the parameter's [flags](pointer_natives::how).
pub trait Crossing: Kind {
    /// What lives for the length of the call.
    type Ready<'a>;
    /// What the JNI function takes.
    type Raw: Raw;

    /// Checks a value.
    fn prepare<'a>(value: &Self::Value<'a>, how: u8) -> Result<Self::Ready<'a>>;

    /// The result may point into `ready`.
    fn raw(ready: &mut Self::Ready<'_>) -> Self::Raw;

    /// The most bytes that JNI code copies before it starts to catch exceptions.
    #[inline(always)]
    fn copied_bytes(_value: &Self::Value<'_>, _how: u8) -> usize {
        0
    }

    /// Takes in what the call did to the argument.
    ///
    /// # Safety
    /// `ready` was prepared from `value`, and the call has returned.
    #[inline(always)]
    #[track_caller]
    unsafe fn finish(
        _value: &Self::Value<'_>,
        _ready: &mut Self::Ready<'_>,
        _how: u8,
        _call: &mut Ended<'_>,
    ) -> Result<()> {
        Ok(())
    }
}

/// What the arguments need to know of a call that has returned.
#[derive(Debug)]
pub struct Ended<'a> {
    pub(super) name: &'static str,
    pub(super) flags: u8,
    /// The object that keeps the arguments, and its address at the position.
    pub(super) holder: Option<(&'a Pointer, usize)>,
    /// Whether the call made that object.
    pub(super) is_new: bool,
    pub(super) has_failed: bool,
    /// What tells this call's links from those of others: a setter's indices, or a hash of the
    /// names that a callback is registered under.
    pub(super) key: u128,
    /// The number of the argument at hand.
    pub(super) argument: u8,
}

/// One of Java's primitive types.
pub trait Primitive: Copy + PartialEq + 'static {
    /// Its letter in a descriptor.
    const LETTER: char;
    /// JNI's type for it.
    type Raw: Raw;

    /// Converts to JNI's type.
    fn to_raw(self) -> Self::Raw;
    /// Converts from JNI's type.
    fn from_raw(raw: Self::Raw) -> Self;
    /// The value of an integer.
    fn to_long(self) -> i64;
    /// The inverse of [`to_long`](Self::to_long).
    fn from_long(long: i64) -> Self;
}

macro_rules! numbers {
    ($($type:ty: $letter:literal),*) => {$(
        impl Primitive for $type {
            const LETTER: char = $letter;
            type Raw = Self;

            #[inline(always)]
            fn to_raw(self) -> Self {
                self
            }

            #[inline(always)]
            fn from_raw(raw: Self) -> Self {
                raw
            }

            #[inline(always)]
            fn to_long(self) -> i64 {
                self as i64
            }

            #[inline(always)]
            fn from_long(long: i64) -> Self {
                long as Self
            }
        }
    )*};
}

// A single byte is signed, as in Java. The bytes of an array are not, like those of a `BytePointer`.
numbers!(i8: 'B', u8: 'B', u16: 'C', i16: 'S', i32: 'I', i64: 'J', f32: 'F', f64: 'D');

impl Primitive for bool {
    const LETTER: char = 'Z';
    type Raw = u8;

    #[inline(always)]
    fn to_raw(self) -> u8 {
        self.into()
    }

    #[inline(always)]
    fn from_raw(raw: u8) -> Self {
        raw != 0
    }

    #[inline(always)]
    fn to_long(self) -> i64 {
        self.into()
    }

    #[inline(always)]
    fn from_long(long: i64) -> Self {
        long != 0
    }
}

/// The kind of a primitive type.
#[derive(Debug)]
pub struct Numbers<T>(PhantomData<T>);

impl<T: Primitive> Kind for Numbers<T> {
    type Value<'a> = T;
}

impl<T: Primitive> Crossing for Numbers<T> {
    type Ready<'a> = T;
    type Raw = T::Raw;

    #[inline(always)]
    fn prepare<'a>(value: &Self::Value<'a>, _: u8) -> Result<Self::Ready<'a>> {
        Ok(*value)
    }

    #[inline(always)]
    fn raw(ready: &mut T) -> T::Raw {
        ready.to_raw()
    }

    #[inline(always)]
    unsafe fn finish(value: &T, _: &mut T, _: u8, call: &mut Ended<'_>) -> Result<()> {
        if call.flags & flags::ACCESSOR != 0 {
            call.key = call.key << 40 ^ value.to_long() as u128;
        }
        Ok(())
    }
}

/// The kind of all enums.
#[derive(Debug)]
pub enum Enums {}

impl Kind for Enums {
    type Value<'a> = i64;
}

impl Crossing for Enums {
    type Ready<'a> = Object;
    type Raw = *mut Object;

    #[inline(always)]
    fn prepare<'a>(value: &Self::Value<'a>, _: u8) -> Result<Self::Ready<'a>> {
        Ok(Object { value: *value, ..Object::EMPTY })
    }

    #[inline(always)]
    fn raw(ready: &mut Object) -> *mut Object {
        ready
    }
}

/// The kind of `String`.
#[derive(Debug)]
pub enum Strings {}

impl Kind for Strings {
    type Value<'a> = Option<&'a str>;
}

impl Nullable for Strings {
    #[inline(always)]
    fn null<'a>() -> Self::Value<'a> {
        None
    }
}

/// JNI counts elements in an `int`.
#[inline(always)]
fn check_length(len: usize) -> Result<()> {
    #[cold]
    fn too_long(len: usize) -> Error {
        Error::new(
            ErrorKind::InvalidArgument,
            format!("{len} elements do not fit in a Java array; pass a pointer"),
        )
    }
    if len < i32::MAX as usize { Ok(()) } else { Err(too_long(len)) }
}

impl Crossing for Strings {
    type Ready<'a> = Option<Object>;
    type Raw = *mut Object;

    #[inline(always)]
    fn prepare<'a>(value: &Self::Value<'a>, _: u8) -> Result<Self::Ready<'a>> {
        let Some(text) = value else { return Ok(None) };
        check_length(text.len())?;
        if text.as_bytes().contains(&0) {
            return Err(Error::new(
                ErrorKind::InvalidArgument,
                "C++ would cut the string off at its NUL; pass a BytePointer",
            ));
        }
        Ok(Some(Object::borrowing(text.as_ptr(), text.len())))
    }

    #[inline(always)]
    fn raw(ready: &mut Option<Object>) -> *mut Object {
        ready.as_mut().map_or(null_mut(), |object| object)
    }

    #[inline(always)]
    fn copied_bytes(value: &Option<&str>, _: u8) -> usize {
        value.map_or(0, str::len)
    }

    #[inline(always)]
    unsafe fn finish(
        value: &Option<&str>,
        _: &mut Option<Object>,
        _: u8,
        call: &mut Ended<'_>,
    ) -> Result<()> {
        if call.flags & flags::KEYED != 0 {
            call.key =
                BuildHasherDefault::<DefaultHasher>::new().hash_one((call.key, value)).into();
        }
        Ok(())
    }
}

/// The kind of an array of a primitive type.
#[derive(Debug)]
pub struct Arrays<T>(PhantomData<T>);

/// The value of an array.
#[derive(Clone, Copy, Debug)]
pub struct Elements<'a, T> {
    /// Null for Java's `null`.
    start: *mut T,
    len: usize,
    is_mutable: bool,
    borrow: PhantomData<&'a [T]>,
}

impl<'a, T: Copy> Elements<'a, T> {
    /// Elements that a call may not change.
    #[inline(always)]
    pub fn of(elements: &'a [T]) -> Self {
        let start = elements.as_ptr().cast_mut();
        Self { start, len: elements.len(), is_mutable: false, borrow: PhantomData }
    }

    #[inline(always)]
    pub(super) fn of_mut(elements: &'a mut [T]) -> Self {
        let (start, len) = (elements.as_mut_ptr(), elements.len());
        Self { start, len, is_mutable: true, borrow: PhantomData }
    }
}

impl<T> std::ops::Deref for Elements<'_, T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        if self.start.is_null() {
            &[]
        } else {
            // SAFETY: the elements are borrowed for the value's lifetime, and only a call changes them.
            unsafe { std::slice::from_raw_parts(self.start, self.len) }
        }
    }
}

impl<T: Primitive> Kind for Arrays<T> {
    type Value<'a> = Elements<'a, T>;
}

impl<T: Primitive> Nullable for Arrays<T> {
    #[inline(always)]
    fn null<'a>() -> Self::Value<'a> {
        Elements { start: null_mut(), len: 0, is_mutable: false, borrow: PhantomData }
    }
}

/// For an array that JNI code never writes to.
pub(super) const CONSTANT: u8 = 1;

impl<T: Primitive> Crossing for Arrays<T> {
    /// JNI code writes even a constant vector back, and the caller's may lie in read-only memory.
    /// So it gets a copy of what was not passed as `&mut`.
    type Ready<'a> = (Object, Option<SmallVec<[T; 16]>>);
    type Raw = *mut Object;

    #[inline(always)]
    fn prepare<'a>(value: &Self::Value<'a>, how: u8) -> Result<Self::Ready<'a>> {
        check_length(value.len)?;
        let needs_copy = !value.start.is_null() && !value.is_mutable && how & CONSTANT == 0;
        Ok((
            Object::borrowing(value.start, value.len),
            needs_copy.then(|| SmallVec::from_slice(value)),
        ))
    }

    #[inline(always)]
    fn raw((object, copy): &mut Self::Ready<'_>) -> *mut Object {
        if let Some(copy) = copy {
            object.address = copy.as_mut_ptr().expose_provenance();
        }
        if object.address == 0 { null_mut() } else { object }
    }

    #[inline(always)]
    fn copied_bytes(value: &Elements<'_, T>, _: u8) -> usize {
        value.len * size_of::<T>()
    }

    #[inline(always)]
    unsafe fn finish(
        value: &Elements<'_, T>,
        (_, copy): &mut Self::Ready<'_>,
        _: u8,
        _: &mut Ended<'_>,
    ) -> Result<()> {
        // Bytes are compared, since a NaN equals nothing.
        // SAFETY: a primitive type has no padding.
        let bytes = |elements: &[T]| unsafe {
            std::slice::from_raw_parts(elements.as_ptr().cast::<u8>(), size_of_val(elements))
        };
        if copy.as_ref().is_some_and(|copy| bytes(copy) != bytes(value)) {
            Err(needs_mut())
        } else {
            Ok(())
        }
    }
}

#[cold]
pub(super) fn needs_mut() -> Error {
    Error::new(
        ErrorKind::InvalidArgument,
        "the call has a result for this argument, so pass it as `&mut`",
    )
}

/// The kind of an array of objects, which only a Java body takes.
#[derive(Debug)]
pub struct Lists<K>(PhantomData<K>);

impl<K: Kind> Kind for Lists<K> {
    type Value<'a> = Rc<[K::Value<'a>]>;
}
