//! Structs and strings that cross the C boundary by value.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use std::fmt;
use std::mem::MaybeUninit;

use crate::base::element::Element;
use crate::base::error::{Error, ErrorKind, Result};
use crate::pointer::{Pointer, PointerType};

/// A struct or union declared with `c_struct!`.
///
/// # Safety
/// `Abi` has the size of `Self`.
pub unsafe trait Aggregate: Element {
    /// The struct as C declares it, without the fields that spell out its padding. Those fields
    /// would change which registers the struct is passed in.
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
    returned: MaybeUninit<<P::Element as Aggregate>::Abi>,
    is_trusted: bool,
) -> Result<P> {
    let copy = Pointer::from_slice(&[Passed::<P::Element>(returned).get()])?;
    copy.handle.block.iter().filter(|_| is_trusted).for_each(|block| block.trust_fields());
    Ok(P::from_pointer(copy))
}

/// A struct that a callback takes or returns by value. `T` is the plain `<name>_raw` struct.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Passed<T: Aggregate>(MaybeUninit<T::Abi>);

// SAFETY: `MaybeUninit` takes any bytes.
unsafe impl<T: Aggregate> bytemuck::Zeroable for Passed<T> {}

/// All zeros, which suits a callback's fallback.
impl<T: Aggregate> Default for Passed<T> {
    fn default() -> Self {
        T::zeroed().into()
    }
}

impl<T: Aggregate> From<T> for Passed<T> {
    #[inline]
    fn from(value: T) -> Self {
        Self(value.into_abi())
    }
}

impl<T: Aggregate + fmt::Debug> fmt::Debug for Passed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}

impl<T: Aggregate> Passed<T> {
    /// The struct itself.
    #[inline]
    pub fn get(self) -> T {
        bytemuck::pod_read_unaligned(bytes_with_padding(&mut { self.0 }))
    }
}

/// The bytes of a value, padding included. Padding gets arbitrary but initialised contents.
#[inline]
pub(super) fn bytes_with_padding<T>(value: &mut MaybeUninit<T>) -> &[u8] {
    // SAFETY: the assembly is empty, so it changes nothing. But the compiler must assume that it
    // wrote every byte of `value`, so all bytes count as initialised afterwards.
    unsafe {
        std::arch::asm!("/* {0} */", in(reg) value.as_mut_ptr(), options(nostack, preserves_flags));
        std::slice::from_raw_parts(value.as_ptr().cast(), size_of::<T>())
    }
}

/// The string that the C function `function` returned. Null is an error.
///
/// # Safety
/// `text` is null, or a C string that is never changed or freed.
pub unsafe fn returned_text(text: *const c_char, function: &str) -> Result<&'static CStr> {
    if text.is_null() {
        return Err(Error::new(ErrorKind::NullPointer, format!("{function} returned null")));
    }
    // SAFETY: `text` is not null, so the caller promises a C string that lives unchanged for ever.
    Ok(unsafe { CStr::from_ptr(text) })
}
