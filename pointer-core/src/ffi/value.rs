//! Structs and strings that cross the C boundary by value.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;

use crate::base::element::Element;
use crate::base::error::{Error, ErrorKind, Result};
use crate::pointer::{Pointer, PointerType};

/// A struct or union declared with `c_struct!`.
///
/// # Safety
/// `Abi` has the size and field offsets of `Self`.
pub unsafe trait Aggregate: Element {
    /// The type as C declares it. Explicit padding would change which registers carry it.
    type Abi: Copy;

    /// This value, to be passed by value.
    #[inline]
    fn into_abi(self) -> MaybeUninit<Self::Abi> {
        // SAFETY: the sizes are equal, and `MaybeUninit` takes any bytes.
        unsafe { std::mem::transmute_copy(&self) }
    }
}

/// Allocates a copy of a struct that C returned.
#[track_caller]
pub fn returned_struct<P: PointerType<Element: Aggregate>>(
    mut returned: MaybeUninit<<P::Element as Aggregate>::Abi>,
) -> Result<P> {
    // SAFETY: the assembly is empty. Since it could have written every byte, the padding that C
    // left out counts as initialised afterwards, and any bytes of that size are an element.
    let value = unsafe {
        std::arch::asm!("/* {0} */", in(reg) returned.as_mut_ptr(), options(nostack, preserves_flags));
        returned.as_ptr().cast::<P::Element>().read_unaligned()
    };
    Pointer::from_slice(&[value]).map(P::from_pointer)
}

/// # Safety
/// `text` is null, or a C string that is never changed or freed.
pub unsafe fn returned_text(text: *const c_char, function: &str) -> Result<&'static CStr> {
    if text.is_null() {
        return Err(Error::new(ErrorKind::NullPointer, format!("{function} returned null")));
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { CStr::from_ptr(text) })
}
