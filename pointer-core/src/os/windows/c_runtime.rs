//! The functions of the C runtime whose names differ between platforms.

#![allow(unsafe_code)]

unsafe extern "C" {
    fn strerror_s(message: *mut u8, len: usize, code: std::ffi::c_int) -> std::ffi::c_int;
}

/// Writes C's message for an `errno` value to `message`. An unknown code gets a message too.
pub(crate) fn describe_errno(code: i32, message: &mut [u8]) {
    if !message.is_empty() {
        // SAFETY: C writes at most the given number of bytes.
        unsafe { strerror_s(message.as_mut_ptr(), message.len(), code) };
    }
}
