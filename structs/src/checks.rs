//! Small helpers for the checks that come before a call into NVIDIA's libraries.

use std::ffi::CStr;

use pointer_core::{Error, ErrorKind, Result};

#[cold]
pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}

/// Puts the name of a field or an argument in front of an error.
#[cfg(feature = "cuda")]
pub(crate) fn about(name: &str) -> impl FnOnce(Error) -> Error {
    move |error| error.context(name)
}

/// Opens a scope that releases nothing when it closes, so pointers that are allocated under it stay
/// out of the caller's scope.
///
/// Use this for a pointer that only a struct's field or a graph will own. The caller's scope would
/// collect more and more such pointers, or release one while its holder still needs it.
pub(crate) fn unscoped_from_here() -> pointer_core::PointerScope {
    let scope = pointer_core::PointerScope::open();
    scope.extend();
    scope
}

/// Runs `allocate` under [`unscoped_from_here`].
#[cfg(any(feature = "npp", feature = "nvml"))]
pub(crate) fn unscoped<T>(allocate: impl FnOnce() -> T) -> T {
    let _scope = unscoped_from_here();
    allocate()
}

/// The text that `fill` writes into a buffer of `capacity` bytes.
pub(crate) fn text_from(
    capacity: usize,
    fill: impl FnOnce(&mut [u8]) -> Result<()>,
) -> Result<String> {
    let mut buffer = vec![0; capacity];
    fill(&mut buffer)?;
    let text = CStr::from_bytes_until_nul(&buffer).map_or(&*buffer, CStr::to_bytes);
    Ok(String::from_utf8_lossy(text).into_owned())
}
