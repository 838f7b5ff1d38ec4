//! Pointers to C functions, and Rust closures that C can call.

#![allow(unsafe_code)]

use std::any::{Any, TypeId};
use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr::NonNull;

use bytemuck::{Pod, Zeroable};

use super::callback::{RegisteredClosure, dispatch, new_tokens, number_of};
use super::prepared::{Anchored, Prepared};
use super::thunks::{self, Entry, TRAMPOLINES};
use crate::base::error::{Error, ErrorKind, Result};
use crate::block::state::Access;
use crate::pointer::block_borrow::BlockBorrow;
use crate::pointer::foreign::adopt;
use crate::pointer::{Pointer, SealedPointerType};

mod sealed {
    pub trait Sealed {}
}

/// An `unsafe extern "C" fn` type with at most 12 parameters. Sealed.
pub trait Signature: sealed::Sealed + Copy + Send + Sync + 'static {}

/// The element type of a [`FunctionPointer`].
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Code(u8);

// SAFETY: the type is a transparent wrapper of an integer, for which zero is a value.
unsafe impl Zeroable for Code {}
// SAFETY: an integer has no padding, and any bytes are a value of it.
unsafe impl Pod for Code {}

/// A C function of type `F`, or a Rust closure that C can call as one.
///
/// A closure lives like an allocation of no bytes. It joins the current scope, a pointer field
/// keeps it alive, and it is dropped at its release, though never while it runs.
///
/// Each closure has a *fallback* value. If the closure panics, C gets the fallback, and the panic
/// goes to [`take_faults`](crate::take_faults). If C calls the closure after its release, C gets
/// the fallback, and that is a fault too. Such a call never reaches another closure.
///
/// ```
/// # use pointer_core::*;
/// type Compare = FunctionPointer<unsafe extern "C" fn(i32, i32) -> i32>;
///
/// let descending = Compare::new(0, |a, b| b.cmp(&a) as i32)?;
/// // SAFETY: the function is the closure above.
/// assert_eq!(unsafe { descending.call(1, 2)? }, 1);
/// # Result::<()>::Ok(())
/// ```
pub struct FunctionPointer<F>(Pointer<Code>, PhantomData<F>);

impl<F: Signature> SealedPointerType for FunctionPointer<F> {}
crate::__pointer_view!(FunctionPointer<F: Signature>, Code, PhantomData);

impl<F: Signature> FunctionPointer<F> {
    /// The function at `address`, such as one from [`Library::symbol`](super::Library::symbol).
    pub const fn from_address(address: usize) -> Self {
        Self(Pointer::from_address(address), PhantomData)
    }

    /// A function that is linked into the program.
    pub fn from_fn(function: F) -> Self {
        Self::from_address(code_of(function).as_ptr().expose_provenance())
    }

    /// What to give C as the user data of a closure from `with_user_data`. It is a token, and not
    /// an address.
    pub fn user_data(&self) -> Result<Pointer> {
        let borrow = BlockBorrow::new(self, 0, Access::Anchor)?;
        borrow
            .deallocator::<RegisteredClosure>()
            .filter(|registration| registration.is_user_data)
            .map(|registration| Pointer::from_address(registration.token))
            .ok_or_else(|| Error::invalid("this callback has no user data"))
    }

    #[track_caller]
    fn registered(code: NonNull<u8>, registration: RegisteredClosure) -> Result<Self> {
        // SAFETY: the length is 0, so no memory has to be valid.
        unsafe { adopt(code, 0, 0, 0, Box::new(registration)) }
    }

    /// Runs `call` on the function, which is not released meanwhile.
    #[inline]
    fn with_function<R>(&self, call: impl FnOnce(F) -> R) -> Result<R> {
        let mut anchored = Anchored::new(&self.0, 0, Access::Anchor)?;
        let null = || Error::new(ErrorKind::NullPointer, "the function pointer is null");
        let address = NonNull::new(anchored.address()).ok_or_else(null)?;
        // SAFETY: `F` is an `unsafe fn` pointer, for which any address but null is a valid value.
        Ok(call(unsafe { std::mem::transmute_copy(&address) }))
    }
}

fn code_of<F: Signature>(function: F) -> NonNull<u8> {
    // SAFETY: `F` is a function pointer, which is an address and never null.
    unsafe { std::mem::transmute_copy(&function) }
}

/// The token that C passed as the user data in argument number `index`. 0 is no closure's token.
fn token_in(arguments: &[&dyn Any], index: usize) -> usize {
    let user_data =
        arguments.get(index).and_then(|argument| argument.downcast_ref::<*mut c_void>());
    user_data.map_or(0, |token| token.addr())
}

/// `[$function::<0, ..>, $function::<1, ..>, ..]`, for the given numbers.
macro_rules! instances {
    ($function:ident $rest:tt: $($number:literal)*) => { [$(instances!(@one $function $number $rest)),*] };
    (@one $function:ident $number:literal [$($rest:tt)*]) => { $function::<$number, $($rest)*> };
}

macro_rules! signatures {
    ($($(#[$meta:meta])* ($($argument:ident: $A:ident),*);)*) => {$(
        impl<R: 'static, $($A: 'static),*> sealed::Sealed for unsafe extern "C" fn($($A),*) -> R {}
        impl<R: 'static, $($A: 'static),*> Signature for unsafe extern "C" fn($($A),*) -> R {}

        $(#[$meta])*
        #[allow(clippy::too_many_arguments)]
        impl<R: 'static, $($A: 'static),*> FunctionPointer<unsafe extern "C" fn($($A),*) -> R> {
            /// Calls the function.
            ///
            /// # Safety
            /// The address is that of a function of this type, and the arguments meet its contract.
            #[inline]
            pub unsafe fn call(&self, $($argument: $A),*) -> Result<R> {
                // SAFETY: the caller promises that the function has this type, and that the
                // arguments meet its contract.
                self.with_function(|function| unsafe { function($($argument),*) })
            }

            /// Makes `closure` callable from C, which gets `fallback` if it panics.
            ///
            /// Each closure gets an address that is never reused. After the first 128 closures of a
            /// signature, each address costs 16 bytes of executable memory. So prefer
            /// `with_user_data` in a loop.
            ///
            /// # Errors
            /// If that memory is needed, and the system forbids making code at run time.
            #[track_caller]
            pub fn new(fallback: R, closure: impl Fn($($A),*) -> R + Send + Sync + 'static) -> Result<Self>
            where
                R: Copy + Zeroable,
            {
                extern "C" fn trampoline<const LOW: usize, const HIGH: usize, R: Copy + Zeroable + 'static, $($A: 'static),*>(
                    $($argument: $A),*
                ) -> R {
                    let signature = TypeId::of::<unsafe extern "C" fn($($A),*) -> R>();
                    dispatch(thunks::token_of_trampoline(signature, HIGH * 16 + LOW), ($($argument,)*))
                }

                extern "C" fn behind_thunk<R: Copy + Zeroable + 'static, $($A: 'static),*>($($argument: $A),*) -> R {
                    dispatch(thunks::token_of_thunk(), ($($argument,)*))
                }

                fn row<const HIGH: usize, R: Copy + Zeroable + 'static, $($A: 'static),*>(
                    low: usize,
                ) -> unsafe extern "C" fn($($A),*) -> R {
                    instances!(trampoline [HIGH, R, $($A),*]: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)[low]
                }

                let closure = Box::new(move |($($argument,)*)| closure($($argument),*));
                let rows: [fn(usize) -> unsafe extern "C" fn($($A),*) -> R; TRAMPOLINES / 16] =
                    instances!(row [R, $($A),*]: 0 1 2 3 4 5 6 7);
                let common: unsafe extern "C" fn($($A),*) -> R = behind_thunk::<R, $($A),*>;
                let (token, entry) = thunks::take(common.type_id(), code_of(common), number_of(fallback))?;
                let code = match entry {
                    Entry::Trampoline(number) => code_of(rows[number / 16](number % 16)),
                    Entry::Thunk(code) => code,
                };
                Self::registered(code, RegisteredClosure::new(token, false, fallback, closure))
            }

            /// Like `new`, for a C API that passes a `void*` back as argument number `AT`, counted
            /// from 0. Give C [`user_data`](FunctionPointer::user_data) as that `void*`.
            #[track_caller]
            pub fn with_user_data<const AT: usize>(
                fallback: R,
                closure: impl Fn($($A),*) -> R + Send + Sync + 'static,
            ) -> Result<Self>
            where
                R: Copy + Zeroable,
            {
                extern "C" fn trampoline<const AT: usize, R: Copy + Zeroable + 'static, $($A: 'static),*>(
                    $($argument: $A),*
                ) -> R {
                    dispatch(token_in(&[$(&$argument),*], AT), ($($argument,)*))
                }

                let parameters: &[TypeId] = &[$(TypeId::of::<$A>()),*];
                if parameters.get(AT) != Some(&TypeId::of::<*mut c_void>()) {
                    return Err(Error::invalid(format!("parameter {AT} is not a `*mut c_void`")));
                }
                let closure = Box::new(move |($($argument,)*)| closure($($argument),*));
                let code: unsafe extern "C" fn($($A),*) -> R = trampoline::<AT, R, $($A),*>;
                let token = new_tokens(number_of(fallback), 1);
                Self::registered(code_of(code), RegisteredClosure::new(token, true, fallback, closure))
            }
        }
    )*};
}

signatures! {
    #[doc(hidden)] ();
    #[doc(hidden)] (a: A);
    /// These three methods exist for every number of parameters from 0 to 12.
    (a: A, b: B);
    #[doc(hidden)] (a: A, b: B, c: C);
    #[doc(hidden)] (a: A, b: B, c: C, d: D);
    #[doc(hidden)] (a: A, b: B, c: C, d: D, e: E);
    #[doc(hidden)] (a: A, b: B, c: C, d: D, e: E, f: F);
    #[doc(hidden)] (a: A, b: B, c: C, d: D, e: E, f: F, g: G);
    #[doc(hidden)] (a: A, b: B, c: C, d: D, e: E, f: F, g: G, h: H);
    #[doc(hidden)] (a: A, b: B, c: C, d: D, e: E, f: F, g: G, h: H, i: I);
    #[doc(hidden)] (a: A, b: B, c: C, d: D, e: E, f: F, g: G, h: H, i: I, j: J);
    #[doc(hidden)] (a: A, b: B, c: C, d: D, e: E, f: F, g: G, h: H, i: I, j: J, k: K);
    #[doc(hidden)] (a: A, b: B, c: C, d: D, e: E, f: F, g: G, h: H, i: I, j: J, k: K, l: L);
}
