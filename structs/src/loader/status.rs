//! Turns each API's status into a `Result` whose error names the function, status and cause.

use std::ffi::CStr;

use pointer_core::{Error, ErrorKind};

#[cold]
pub(crate) fn failure(
    function: &str,
    code: i64,
    name: Option<&str>,
    text: Option<&CStr>,
    no_memory: bool,
) -> Error {
    let text = text.map(CStr::to_string_lossy).unwrap_or_default();
    let error = Error::status(function, code, name.unwrap_or("an unknown status"), &text);
    if no_memory { error.with_kind(ErrorKind::OutOfMemory) } else { error }
}

/// Implements `Status` for an enum in which all but zero is a failure. `seen` hears of each.
macro_rules! zero_is_success {
    ($status:ty, no_memory: $no_memory:path, text: $text:path $(, seen: $seen:path)?) => {
        impl pointer_core::ffi::Status for $status {
            type Success = ();

            #[inline]
            fn check(self, function: &'static str) -> pointer_core::Result<()> {
                if self.0 == 0 {
                    return Ok(());
                }
                $($seen(self.0);)?
                Err($crate::loader::status::failure(
                    function,
                    self.0.into(),
                    self.name(),
                    $text(self).ok(),
                    self == $no_memory,
                ))
            }
        }
    };
}

pub(crate) use zero_is_success;
