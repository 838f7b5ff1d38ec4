//! Strings that C owns, and the string functions that depend on C's locale.

#![allow(unsafe_code)]

use std::cmp::Ordering;
use std::ffi::CStr;

use super::{CodeUnit, before_zero};
use crate::base::error::{Error, ErrorKind, Result};
use crate::block::Extent;
use crate::os::c_runtime::describe_errno;
use crate::pointer::{BytePointer, Pointer};

impl<T: CodeUnit> Pointer<T> {
    /// [`assume_capacity`](Self::assume_capacity) for a string from C, which ends at its first 0.
    /// The capacity then includes the terminator, and the limit does not.
    ///
    /// ```
    /// # use pointer_core::*;
    /// let mut from_c = BytePointer::from_ptr(c"1.2.13".as_ptr());
    /// // SAFETY: a literal is terminated and lives for good, and nothing writes to it.
    /// assert_eq!(unsafe { from_c.assume_string()? }.get_string()?, "1.2.13");
    /// # Result::<()>::Ok(())
    /// ```
    ///
    /// # Safety
    /// As for `assume_capacity`, for the elements from the address to the first 0 at or after the
    /// position.
    pub unsafe fn assume_string(&mut self) -> Result<&mut Self> {
        let len = if self.handle.block.is_some() {
            let (block, from) = self.handle.byte_range(Self::SIZE, 0, 0)?;
            let bytes = |all: &[u8]| before_zero::<T>(all, usize::MAX).map(<[u8]>::len);
            block.read(
                Extent::Text { start: from.start, unit: Self::SIZE, most: usize::MAX },
                bytes,
            )?? / Self::SIZE
        } else {
            let start = self.as_ptr()?;
            if start.is_null() {
                return Err(Error::new(ErrorKind::NullPointer, "the pointer is null"));
            }
            // SAFETY: the caller promises every element up to the first 0, where this stops.
            let unit = |at: usize| unsafe { start.add(at).read_unaligned() };
            (0..)
                .take_while(|&at| bytemuck::bytes_of(&unit(at)).iter().any(|&byte| byte != 0))
                .count()
        };
        let limit = self.position() + len;
        // SAFETY: the caller promises the elements up to and including the terminator.
        Ok(unsafe { self.assume_capacity(limit + 1) }?.set_limit(limit))
    }
}

impl BytePointer {
    /// Compares two strings in C's current locale, which is `C` until the program sets another.
    pub fn strcoll(&self, other: &Self) -> Result<Ordering> {
        let (own, other) = (self.to_c_string()?, other.to_c_string()?);
        // SAFETY: both are terminated.
        Ok(unsafe { libc::strcoll(own.as_ptr(), other.as_ptr()) }.cmp(&0))
    }

    /// Returns the length of a key for `source` that [`strcmp`](Self::strcmp) orders as
    /// [`strcoll`](Self::strcoll) orders the strings. If that is below `space`, writes the key
    /// here.
    pub fn strxfrm(&self, source: &Self, space: usize) -> Result<usize> {
        let source = source.to_c_string()?;
        // SAFETY: the source is terminated, and C writes nothing where there is no space.
        let len = unsafe { libc::strxfrm(std::ptr::null_mut(), source.as_ptr(), 0) };
        if len < space {
            let mut key = vec![0u8; len + 1];
            // SAFETY: the source is terminated, and C writes at most `key.len()` bytes.
            unsafe { libc::strxfrm(key.as_mut_ptr().cast(), source.as_ptr(), key.len()) };
            self.put_slice(&key)?;
        }
        Ok(len)
    }

    /// Allocates a copy of C's message for an `errno` value.
    #[track_caller]
    pub fn strerror(code: i32) -> Result<Self> {
        let mut message = [0u8; 256];
        // The last byte stays 0, so that a message that was cut short is terminated too.
        describe_errno(code, &mut message[..255]);
        Self::from_c_str(CStr::from_bytes_until_nul(&message).unwrap_or_default())
    }
}
