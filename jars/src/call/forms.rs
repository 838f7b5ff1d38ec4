//! Forms, and the one function that calls C++.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use pointer_core::extend::Access;
use pointer_core::extend::objects::part_of;
use pointer_core::{Error, ErrorKind, Pointer, Result};
use pointer_natives::{flags, how};

use super::arguments::Args;
use super::budget::Watch;
use super::kinds::Ended;
use super::pointers::locate;
use super::results::{Origin, Returned};
use super::tuples::{Natives, Parameters, Values};
use crate::class::{Class, Referent, typed, untyped};
use crate::jni::env::Env;
use crate::jni::object::{Object, Raw};
use crate::jni::table::new_env;
use crate::jni::upcalls;
use crate::signature::{ClassInfo, Dispatch, Forwarder, Reference, Signature};

/// One Java signature of a name, with what it does.
pub trait Form: 'static {
    /// A tuple of markers.
    type Parameters: Parameters;
    /// What a call gives.
    type Output;

    /// Calls the method `name`. A static method and a constructor get a null `this`.
    ///
    /// # Safety
    /// The call is valid in C++, and so is each later access through what it gives.
    #[track_caller]
    unsafe fn call(
        name: &'static str,
        this: Reference<'_>,
        values: Values<'_, Self::Parameters>,
    ) -> Result<Self::Output>;
}

/// A class that declares native methods, which need not be a pointer type.
pub trait Declaring: 'static {
    /// The class as a value.
    const CLASS_INFO: &'static ClassInfo;
}

impl<C: Referent> Declaring for C {
    const CLASS_INFO: &'static ClassInfo = C::INFO;
}

/// A native method of `C`, with the markers of its parameters and result, and its [`flags`].
#[derive(Debug)]
pub struct Native<C, P, R, const FLAGS: u8>(PhantomData<(C, P, R)>);

/// `F` for the arguments that fit it, and otherwise the more general `G`. Java too chooses the most
/// specific form by the arguments' declared types.
#[derive(Debug)]
pub struct Or<F, G>(PhantomData<(F, G)>);

/// `F`, which gives nothing, with its receiver as the result.
#[derive(Debug)]
pub struct Chained<C, F>(PhantomData<(C, F)>);

impl<F: Form, G: Form<Output = F::Output>> Form for Or<F, G>
where
    F::Parameters: Parameters<Kinds = <G::Parameters as Parameters>::Kinds>,
{
    type Parameters = G::Parameters;
    type Output = F::Output;

    #[inline(always)]
    unsafe fn call(
        name: &'static str,
        this: Reference<'_>,
        values: Values<'_, G::Parameters>,
    ) -> Result<F::Output> {
        // SAFETY: the caller promises that the call is valid.
        unsafe {
            if F::Parameters::fit(&values) {
                F::call(name, this, values)
            } else {
                G::call(name, this, values)
            }
        }
    }
}

impl<C: Referent, F: Form<Output = ()>> Form for Chained<C, F> {
    type Parameters = F::Parameters;
    type Output = C;

    #[inline(always)]
    unsafe fn call(
        name: &'static str,
        this: Reference<'_>,
        values: Values<'_, F::Parameters>,
    ) -> Result<C> {
        // SAFETY: the caller promises that the call is valid.
        unsafe { F::call(name, this, values) }.map(|()| this.again())
    }
}

impl<C: Declaring, P: Natives, R: Returned, const FLAGS: u8> Form for Native<C, P, R, FLAGS> {
    type Parameters = P;
    type Output = R::Value;

    #[inline(always)]
    unsafe fn call(
        name: &'static str,
        this: Reference<'_>,
        values: Values<'_, P>,
    ) -> Result<R::Value> {
        let name = if FLAGS & flags::ARRAY != 0 { "allocateArray" } else { name };
        // SAFETY: the caller promises that the call is valid.
        unsafe { Self::invoke(name, this, &values) }
            .map_err(|error| in_method(error, C::CLASS_INFO, name))
    }
}

#[cold]
fn in_method(error: Error, class: &ClassInfo, name: &str) -> Error {
    match name {
        "allocate" | "allocateArray" => error.context(format_args!("new {}", class.simple_name())),
        _ => error.context(format_args!("{}.{name}", class.simple_name())),
    }
}

impl<C: Declaring, P: Natives, R: Returned, const FLAGS: u8> Native<C, P, R, FLAGS> {
    pub(crate) const SIGNATURE: &'static Signature =
        &Signature { class: C::CLASS_INFO, parameters: P::TYPES };

    const fn has(flag: u8) -> bool {
        FLAGS & flag != 0
    }

    #[inline(always)]
    #[track_caller]
    unsafe fn invoke(
        name: &'static str,
        this: Reference<'_>,
        values: &Values<'_, P>,
    ) -> Result<R::Value> {
        let function = Self::SIGNATURE.function(name)?;
        let needs = if Self::has(flags::READS) { Access::Anchor } else { Access::Write };
        let ((address, _), anchor) = locate(this, 0, needs, true)?;
        let mut ready = P::prepare(values)?;
        let watch = match !Self::has(flags::ACCESSOR) && Watch::is_needed() {
            true => Some(Watch::begin(
                R::IS_POINTER && !Self::has(flags::LENDS),
                Self::has(flags::CATCHES),
                P::copied_bytes(values),
            )?),
            false => None,
        };
        let (mut receiver, mut place) = (MaybeUninit::<Object>::uninit(), MaybeUninit::uninit());
        let (receiver, places) = (receiver.as_mut_ptr(), u32::from(R::Raw::IS_OBJECT));
        let env = new_env(Self::has(flags::CATCHES), places);
        // SAFETY: both are locals that outlive the environment. Of a receiver that cannot be the
        // result, JNI code reads only these two fields.
        unsafe {
            match R::IS_POINTER {
                true => receiver.write(Object { address, source: this.pointer, ..Object::EMPTY }),
                false => ((*receiver).address, (*receiver).position) = (address, 0),
            }
            if R::Raw::IS_OBJECT {
                env.place_locals_at(place.as_mut_ptr());
            }
        }
        let wide = P::widen(&mut ready);
        let wide = wide.as_ref().as_ptr();
        let overriding = Self::has(flags::VIRTUAL)
            .then(|| upcalls::override_to_call(address, name, Self::SIGNATURE));
        // SAFETY: the function and the closure are those of this signature, and the caller promises
        // that the call is valid.
        let call = || unsafe {
            match overriding.flatten() {
                Some(handler) => Raw::narrow(&handler(&env, address, wide)),
                None => P::call(function, &env, receiver, wide),
            }
        };
        let raw: R::Raw = if Self::has(flags::ACCESSOR) { call() } else { env.calling(call) };
        let mut ended = Ended {
            name,
            flags: FLAGS,
            holder: None,
            is_new: false,
            has_failed: false,
            key: 0,
            argument: 0,
        };
        let result = match watch.and_then(|watch| watch.end().err()).or_else(|| env.failure()) {
            // SAFETY: the method gave `raw`, and the caller promises that each access is valid.
            None => unsafe { R::take(raw, Origin::Call(this, receiver)) },
            Some(error) => Err(error),
        };
        // Keeping the `Result` until the end would put it in memory, and double a getter's time.
        let value = match result {
            Ok(value) => value,
            Err(error) => {
                env.clear();
                // SAFETY: the call has returned. The receiver is whole if the result is a pointer,
                // and a constructor may have given it something to free.
                unsafe {
                    R::IS_POINTER.then(|| (*receiver).discard());
                    _ = P::finish(values, &mut ready, &mut Ended { has_failed: true, ..ended });
                }
                return Err(error);
            }
        };
        env.end(places);
        if P::HOW & (how::KEPT | how::HELD) != 0 {
            let made = R::pointer(&value).filter(|it| !it.is_null()).map(|it| (it, it.address()));
            ended.holder = this.pointer().map(|it| (it, address)).or(made);
            ended.is_new = this.pointer.is_none() && made.is_some();
        }
        // SAFETY: the call has returned.
        unsafe { P::finish(values, &mut ready, &mut ended) }?;
        drop(anchor);
        Ok(value)
    }

    /// For a virtual method that no closure overrides: C++'s own implementation.
    pub fn forwarder() -> Forwarder {
        Forwarder { signature: Self::SIGNATURE, call: Self::forward }
    }

    unsafe fn forward(
        name: &'static str,
        outer: *const (),
        address: usize,
        wide: *const u64,
    ) -> u64 {
        // SAFETY: an upcall passes its environment.
        let (outer, env) = (unsafe { &*outer.cast::<Env>() }, new_env(false, 0));
        let mut this = Object { address, ..Object::EMPTY };
        let raw = Self::SIGNATURE.function(name).and_then(|function| {
            // SAFETY: C++ made this very call of the virtual method.
            let raw: R::Raw = unsafe { P::call(function, &env, &raw mut this, wide) };
            env.thrown().map_or(Ok(raw), Err)
        });
        let wide = match raw.map(|raw| (raw, raw.object())) {
            Ok((_, Some(mut object))) => {
                // SAFETY: the result is a live object.
                outer.give(unsafe { object.as_mut() }.take(), Box::new(())).widen()
            }
            Ok((raw, None)) => raw.widen(),
            Err(error) => {
                if Self::has(flags::CATCHES) {
                    outer.throw(error)
                } else {
                    Env::fail_caller(error)
                }
                0
            }
        };
        env.clear();
        wide
    }
}

/// Calls a static method or a constructor.
///
/// # Safety
/// As for [`Form::call`].
#[inline(always)]
#[track_caller]
pub unsafe fn call<F: Form>(
    name: &'static str,
    arguments: impl Args<F::Parameters>,
) -> Result<F::Output> {
    // SAFETY: the caller promises that the call is valid.
    unsafe { F::call(name, Reference::NULL, arguments.values()) }
}

/// Calls a method.
///
/// # Safety
/// As for [`Form::call`].
#[inline(always)]
#[track_caller]
pub unsafe fn method<F: Form>(
    this: &impl Referent,
    name: &'static str,
    arguments: impl Args<F::Parameters>,
) -> Result<F::Output> {
    // SAFETY: the caller promises that the call is valid.
    unsafe { F::call(name, Reference::to(this), arguments.values()) }
}

/// Calls a method that returns its receiver.
///
/// # Safety
/// As for [`Form::call`].
#[inline(always)]
#[track_caller]
pub unsafe fn setter<'a, F: Form, C: Referent>(
    this: &'a C,
    name: &'static str,
    arguments: impl Args<F::Parameters>,
) -> Result<&'a C> {
    // SAFETY: the caller promises that the call is valid.
    unsafe { F::call(name, Reference::to(this), arguments.values()) }.map(|_| this)
}

/// The function of a [`Dispatch::Upcast`], whose native method is `F`.
///
/// # Safety
/// `object` is of the class that `F` takes.
pub unsafe fn upcast_by<F>(name: &'static str, object: Reference<'_>) -> Result<Pointer>
where
    F: Form<Parameters: Parameters<Kinds = (super::pointers::Pointers,)>, Output: Referent>,
{
    // SAFETY: the caller promises the right class.
    unsafe { F::call(name, Reference::NULL, (object,)) }.map(untyped)
}

/// The result of a cast of `original` in C++. Unless it has an owner of its own, it shares the
/// lifetime of `original`.
///
/// # Safety
/// Each access through `cast` is valid.
pub unsafe fn cast_of<C: Class>(original: Reference<'_>, cast: C) -> Result<C> {
    match cast.as_pointer().deallocator() {
        Some(_) => Ok(cast),
        // SAFETY: the caller promises valid accesses.
        None => unsafe { part_of(original.pointer(), cast.as_pointer().address()) }.map(typed),
    }
}

/// `object` as its base class `B`, by the method `name` of the class that it was made as.
///
/// # Safety
/// `object` is a `B`.
pub unsafe fn upcast<B: Class>(name: &'static str, object: Reference<'_>) -> Result<B> {
    if object.pointer.is_none() {
        return Err(Error::new(ErrorKind::NullPointer, format!("{name}: the pointer is null")));
    }
    let convert = object.class().dispatch.iter().find_map(|entry| match *entry {
        Dispatch::Upcast(method, convert) if method == name => Some(convert),
        _ => None,
    });
    let Some(convert) = convert else { return Ok(object.again()) };
    // SAFETY: the function is that of the object's own class.
    unsafe { cast_of(object, typed(convert(name, object)?)) }
}
