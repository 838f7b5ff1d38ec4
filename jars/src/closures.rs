//! Closures that C++ calls: callbacks, and overrides of virtual methods.

#![allow(unsafe_code)]

use std::ptr;
use std::sync::Arc;

use pointer_core::extend::contain;
use pointer_core::{Error, ErrorKind, Result};
use pointer_natives::flags;

use crate::call::forms::{Declaring, Form, Native};
use crate::call::results::{New, Origin, Returned};
use crate::call::tuples::{Natives, for_tuples};
use crate::class::{Class, Referent};
use crate::jni::env::Env;
use crate::jni::object::Raw;
use crate::jni::upcalls::{self, as_override, is_callback};
use crate::ownership::token_of;
use crate::signature::Reference;

/// The markers of an upcall's arguments.
pub trait Received: 'static {
    /// Their Rust values.
    type Values;

    /// # Safety
    /// `wide` are the arguments of such an upcall.
    unsafe fn take(wide: *const u64, env: &Env) -> Result<Self::Values>;
}

macro_rules! received {
    ($($R:ident $_unused:ident $index:tt)*) => {
        #[allow(unused)]
        impl<$($R: Returned),*> Received for ($($R,)*) {
            type Values = ($($R::Value,)*);

            #[inline]
            unsafe fn take(wide: *const u64, env: &Env) -> Result<Self::Values> {
                // SAFETY: the caller promises arguments of these types.
                Ok(($(unsafe { take_one::<$R>(wide.add($index), env) }?,)*))
            }
        }
    };
}

#[inline(always)]
unsafe fn take_one<R: Returned>(wide: *const u64, env: &Env) -> Result<R::Value> {
    // SAFETY: the caller promises an argument of this type.
    unsafe { R::take(Raw::narrow(wide), Origin::Upcall(env)) }
}

for_tuples!(received);

/// Runs a closure for an upcall. A failure goes to the call that the upcall happens in.
///
/// `recover` gives C++'s result then. Without one, C++ gets an exception, which is the only way out
/// of a function that must return an object.
///
/// # Safety
/// `wide` are arguments of the types `A`.
#[inline(always)]
unsafe fn answer<A: Received, R: Returned>(
    env: &Env,
    wide: *const u64,
    closure: impl FnOnce(A::Values) -> Result<R::Value>,
    recover: impl FnOnce() -> Option<R::Value>,
) -> u64 {
    // SAFETY: the caller promises arguments of these types.
    let run = || R::give(closure(unsafe { A::take(wide, env) }?)?, env);
    let raw = contain("a callback", run).and_then(|raw| raw).unwrap_or_else(|error| {
        Env::fail_caller(error.clone());
        recover().and_then(|fallback| R::give(fallback, env).ok()).unwrap_or_else(|| {
            env.throw(error);
            Raw::ZERO
        })
    });
    raw.widen()
}

/// JNI code would follow a null result where C++ takes an object.
#[inline(always)]
fn unless_null<R: Returned>(value: R::Value, needs_object: bool) -> Result<R::Value> {
    match needs_object && R::pointer(&value).is_some_and(|pointer| pointer.is_null()) {
        true => Err(Error::new(ErrorKind::NullPointer, "the closure returned null for an object")),
        false => Ok(value),
    }
}

/// Makes a callback of the class `C`. Without a `fallback`, C++ needs an object from it.
///
/// # Safety
/// `A` and `R` describe the method that C++ calls. Each access through its arguments is valid.
#[track_caller]
pub unsafe fn callback<C: Class, A: Received, R: Returned<Value: Clone + Send + Sync>>(
    fallback: Option<R::Value>,
    closure: impl Fn(A::Values) -> Result<R::Value> + Send + Sync + 'static,
) -> Result<C> {
    // SAFETY: this only allocates JavaCPP's record of the callback.
    let made = unsafe { Native::<C, (), New<C>, 0>::call("allocate", Reference::NULL, ()) }?;
    let token = <C as Returned>::pointer(&made).map_or(0, token_of);
    if !is_callback(token) {
        return Err(Error::new(ErrorKind::OutOfMemory, "the library could not make a callback"));
    }
    let handler = move |env: &Env, _, wide| {
        let checked = |values| unless_null::<R>(closure(values)?, fallback.is_none());
        // SAFETY: C++ passes the arguments that the caller described.
        unsafe { answer::<A, R>(env, wide, checked, || fallback.clone()) }
    };
    upcalls::set_handler(token, ("", String::new()), Arc::new(handler));
    Ok(made)
}

impl<C: Class + Declaring, P: Natives, R: Returned, const FLAGS: u8> Native<C, P, R, FLAGS> {
    /// Overrides this virtual method, whose name is `name`, for one object.
    ///
    /// # Safety
    /// `A` describes the method's arguments. Each access through them is valid.
    pub unsafe fn override_with<A: Received>(
        this: &impl Referent,
        name: &'static str,
        fallback: Option<R::Value>,
        closure: impl Fn(&C, A::Values) -> Result<R::Value> + Send + Sync + 'static,
    ) -> Result<()>
    where
        R::Value: Clone + Send + Sync,
    {
        let token = Reference::to(this).pointer().map_or(0, token_of);
        if token == 0 {
            let message = format!(
                "{name} can be overridden only for a live object that `new` made with a virtual subclass"
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let handler = move |env: &Env, address, wide| {
            let run = |values| {
                // SAFETY: C++ is calling a method of this object, so it is alive.
                let this = unsafe { C::from_c(ptr::with_exposed_provenance::<u8>(address)) }?;
                unless_null::<R>(closure(&this, values)?, fallback.is_none())
            };
            // An exception ends C++'s work at once, as in Java. But one that nothing catches aborts.
            let may_throw = || FLAGS & flags::CATCHES != 0 && Env::caller_catches();
            let recover = || fallback.clone().filter(|_| !may_throw());
            // SAFETY: C++ passes the arguments that the caller described.
            as_override(address, name, Self::SIGNATURE, || unsafe {
                answer::<A, R>(env, wide, run, recover)
            })
        };
        upcalls::set_handler(token, (name, Self::SIGNATURE.descriptor()), Arc::new(handler));
        Ok(())
    }
}
