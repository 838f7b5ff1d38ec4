//! The functions of the C runtime whose names differ between platforms.

#![allow(unsafe_code)]

/// Writes C's message for an `errno` value to `message`. An unknown code gets a message too.
pub(crate) fn describe_errno(code: i32, message: &mut [u8]) {
    // SAFETY: C writes at most the given number of bytes.
    unsafe { libc::strerror_r(code, message.as_mut_ptr().cast(), message.len()) };
}
