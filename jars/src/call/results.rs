//! What comes from C++: a native method's result, or an upcall's argument. And what an upcall gives
//! back.

use std::marker::PhantomData;
use std::ptr::{NonNull, null_mut};

use pointer_core::extend::Access;
use pointer_core::{Error, ErrorKind, Pointer, Result};

use super::kinds::Primitive;
use super::markers::{Array, Buffer, Enum, Of, Text};
use super::pointers::{Passed, received};
use crate::class::{Referent, typed, untyped};
use crate::jni::env::Env;
use crate::jni::object::{Object, Raw};
use crate::jni::upcalls;
use crate::ownership::{lasting_anchor, link};
use crate::signature::Reference;

/// Where a value comes from.
#[derive(Debug)]
pub enum Origin<'a> {
    /// A native method, with its receiver and the object that stood for that. The object is whole only
    /// if the result [is a pointer](Returned::IS_POINTER).
    Call(Reference<'a>, *mut Object),
    /// An upcall.
    Upcall(&'a Env),
}

/// The marker of something that comes from C++.
pub trait Returned: 'static {
    /// Its Rust type.
    type Value: 'static;
    /// JNI's type.
    type Raw: Raw;
    /// Whether the value may be memory that only its receiver can free.
    const IS_POINTER: bool = false;

    /// # Safety
    /// JNI code gave `raw` for a value of this type. Each later access through it is valid in C++.
    #[track_caller]
    unsafe fn take(raw: Self::Raw, origin: Origin<'_>) -> Result<Self::Value>;

    /// The pointer, if the value is one.
    #[inline(always)]
    fn pointer(_value: &Self::Value) -> Option<&Pointer> {
        None
    }

    /// Makes the value the result of an upcall.
    fn give(_value: Self::Value, _env: &Env) -> Result<Self::Raw> {
        Ok(Self::Raw::ZERO)
    }
}

/// A setter's result, which is its receiver.
#[derive(Debug)]
pub enum This {}
/// The object that a constructor makes.
#[derive(Debug)]
pub struct New<C>(PhantomData<C>);
/// An object such as an iterator, which has a deallocator but points into its receiver.
#[derive(Debug)]
pub struct Tied<C>(PhantomData<C>);
/// A C++ value such as a small matrix, which Java sees as a pointer to its first number.
#[derive(Debug)]
pub struct Unsized<P>(PhantomData<P>);
/// A string that can be null.
#[derive(Debug)]
pub enum MaybeText {}

impl Returned for () {
    type Value = ();
    type Raw = ();

    #[inline(always)]
    unsafe fn take((): (), _: Origin<'_>) -> Result<()> {
        Ok(())
    }
}

impl Returned for This {
    type Value = ();
    type Raw = *mut Object;

    #[inline(always)]
    unsafe fn take(_: *mut Object, _: Origin<'_>) -> Result<()> {
        Ok(())
    }
}

macro_rules! primitives {
    ($($type:ty),*) => {$(
        impl Returned for $type {
            type Value = Self;
            type Raw = <Self as Primitive>::Raw;

            #[inline(always)]
            unsafe fn take(raw: Self::Raw, _: Origin<'_>) -> Result<Self> {
                Ok(Self::from_raw(raw))
            }

            #[inline(always)]
            fn give(value: Self, _: &Env) -> Result<Self::Raw> {
                Ok(value.to_raw())
            }
        }
    )*};
}

primitives!(bool, i8, u16, i16, i32, i64, f32, f64);

impl<E: Enum> Returned for Of<E> {
    type Value = E;
    type Raw = *mut Object;

    #[inline(always)]
    unsafe fn take(raw: *mut Object, _: Origin<'_>) -> Result<E> {
        // SAFETY: the caller promises a live object, or null.
        Ok(E::from_long(unsafe { raw.as_ref() }.map_or(0, |object| object.value)))
    }

    fn give(value: E, env: &Env) -> Result<*mut Object> {
        Ok(env.give(Object { value: value.to_long(), ..Object::EMPTY }, Box::new(())))
    }
}

fn give_elements<T: 'static>(elements: Vec<T>, env: &Env) -> *mut Object {
    env.give(Object::borrowing(elements.as_ptr(), elements.len()), Box::new(elements))
}

impl<T: Primitive> Returned for Array<T> {
    type Value = Vec<T>;
    type Raw = *mut Object;

    #[inline]
    unsafe fn take(raw: *mut Object, _: Origin<'_>) -> Result<Vec<T>> {
        // SAFETY: the caller promises an array of this type, or null.
        let elements = unsafe { raw.as_mut().map_or_else(Vec::new, |array| array.take_elements()) };
        Ok(elements.into_iter().map(T::from_raw).collect())
    }

    fn give(value: Vec<T>, env: &Env) -> Result<*mut Object> {
        Ok(give_elements(value, env))
    }
}

impl Returned for MaybeText {
    type Value = Option<String>;
    type Raw = *mut Object;

    #[inline]
    unsafe fn take(raw: *mut Object, _: Origin<'_>) -> Result<Option<String>> {
        // SAFETY: the caller promises a string, or null.
        let bytes = unsafe { raw.as_mut().map(|string| string.take_elements()) };
        // Java too replaces what is not UTF-8.
        let replaced = |invalid: std::string::FromUtf8Error| {
            String::from_utf8_lossy(invalid.as_bytes()).into()
        };
        Ok(bytes.map(|bytes| String::from_utf8(bytes).unwrap_or_else(replaced)))
    }

    fn give(value: Option<String>, env: &Env) -> Result<*mut Object> {
        Ok(value.map_or(null_mut(), |text| give_elements(text.into_bytes(), env)))
    }
}

impl Returned for Text {
    type Value = String;
    type Raw = *mut Object;

    #[inline]
    unsafe fn take(raw: *mut Object, origin: Origin<'_>) -> Result<String> {
        // SAFETY: the caller promises a string, or null.
        unsafe { MaybeText::take(raw, origin) }.map(Option::unwrap_or_default)
    }

    fn give(value: String, env: &Env) -> Result<*mut Object> {
        MaybeText::give(Some(value), env)
    }
}

impl<P: Referent> Returned for P {
    type Value = P;
    type Raw = *mut Object;
    const IS_POINTER: bool = true;

    #[inline(always)]
    unsafe fn take(raw: *mut Object, origin: Origin<'_>) -> Result<P> {
        // SAFETY: the caller promises a live object, or null.
        let Some(object) = (unsafe { raw.as_mut() }) else { return Ok(typed(Pointer::null())) };
        let (receiver, is_owned) = match &origin {
            Origin::Call(receiver, _) => (receiver.pointer(), false),
            Origin::Upcall(_) => (None, object.free.is_some()),
        };
        // SAFETY: the caller promises a `P` and valid accesses.
        let pointer = unsafe { received::<P>(object, receiver, true) }?;
        // JNI code reads an adapter's argument again after the upcall.
        if let (Origin::Upcall(env), true) = (origin, is_owned) {
            env.accompany(raw, lasting_anchor(&pointer));
        }
        Ok(typed(pointer))
    }

    #[inline(always)]
    fn pointer(value: &P) -> Option<&Pointer> {
        Reference::to(value).pointer()
    }

    fn give(value: P, env: &Env) -> Result<*mut Object> {
        let mut object = Passed::new(Reference::to(&value), 0, Access::Anchor)?.object;
        let anchor = P::pointer(&value).and_then(lasting_anchor);
        let kept = std::rc::Rc::new((untyped(value), anchor));
        object.source = Some(NonNull::from(&kept.0));
        Ok(env.give(object, Box::new(kept)))
    }
}

impl<C: Referent> Returned for Tied<C> {
    type Value = C;
    type Raw = *mut Object;
    const IS_POINTER: bool = true;

    #[inline]
    unsafe fn take(raw: *mut Object, origin: Origin<'_>) -> Result<C> {
        let receiver =
            if let Origin::Call(receiver, _) = origin { receiver.pointer() } else { None };
        // SAFETY: the caller promises a `C` and valid accesses.
        let result = unsafe { <C as Returned>::take(raw, origin) }?;
        if let Some(holder) = C::pointer(&result).filter(|it| it.deallocator().is_some()) {
            link(
                Some(holder),
                (holder.address(), "", 0),
                receiver.into_iter().cloned().collect(),
                true,
            );
        }
        Ok(result)
    }
}

impl<P: Referent> Returned for Unsized<P> {
    type Value = P;
    type Raw = *mut Object;
    const IS_POINTER: bool = true;

    #[inline]
    unsafe fn take(raw: *mut Object, _: Origin<'_>) -> Result<P> {
        // SAFETY: the caller promises a `P` or null, and valid accesses.
        unsafe { raw.as_mut().map_or(Ok(Pointer::null()), |it| received::<P>(it, None, false)) }
            .map(typed)
    }
}

impl<C: Referent> Returned for New<C> {
    type Value = C;
    type Raw = ();
    const IS_POINTER: bool = true;

    #[inline(always)]
    unsafe fn take((): (), origin: Origin<'_>) -> Result<C> {
        let Origin::Call(_, object) = origin else {
            return Err(Error::new(ErrorKind::Unsupported, "only a call can construct"));
        };
        // SAFETY: the object is whole, and the constructor has returned.
        let object = unsafe { &mut *object };
        if !C::INFO.dispatch.is_empty() && object.value != 0 {
            upcalls::introduce(C::INFO);
        }
        // SAFETY: the constructor initialised the object as a `C`, or left it null.
        unsafe { received::<C>(object, None, true) }.map(typed)
    }

    #[inline(always)]
    fn pointer(value: &C) -> Option<&Pointer> {
        C::pointer(value)
    }
}

impl<P: Referent> Returned for Buffer<P> {
    type Value = P;
    type Raw = *mut Object;
    const IS_POINTER: bool = true;

    unsafe fn take(raw: *mut Object, origin: Origin<'_>) -> Result<P> {
        // SAFETY: the caller promises a buffer, or null. JNI code counts its capacity in bytes.
        unsafe {
            if let Some(buffer) = raw.as_mut().filter(|buffer| buffer.source.is_none()) {
                buffer.capacity /= P::INFO.element_size as i64;
            }
            <P as Returned>::take(raw, origin)
        }
    }

    fn give(value: P, env: &Env) -> Result<*mut Object> {
        P::give(value, env)
    }
}
