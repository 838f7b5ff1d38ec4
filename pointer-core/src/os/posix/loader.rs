//! Opening shared libraries.

#![allow(unsafe_code)]

use std::path::Path;

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LOCAL, RTLD_NOW};

/// Opens a library with all its symbols bound, so that a missing one is an error now and not a crash
/// later. With `is_global`, the libraries that are loaded later can use its symbols.
///
/// # Safety
/// Running the library's initialisers must be sound.
pub(crate) unsafe fn open(
    path: &Path,
    is_global: bool,
) -> Result<libloading::Library, libloading::Error> {
    let visibility = if is_global { RTLD_GLOBAL } else { RTLD_LOCAL };
    // SAFETY: the caller vouches for the initialisers.
    unsafe { Library::open(Some(path), RTLD_NOW | visibility) }.map(Into::into)
}
