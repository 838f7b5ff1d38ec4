//! Opening DLLs.

#![allow(unsafe_code)]

use std::path::Path;

use libloading::os::windows::{LOAD_WITH_ALTERED_SEARCH_PATH, Library};

/// Opens a DLL. Given a full path, Windows looks for the DLL's own dependencies beside it. Each DLL
/// names the DLLs that it imports from, so there is nothing to make global.
///
/// # Safety
/// Running the library's initialisers must be sound.
pub(crate) unsafe fn open(
    path: &Path,
    _is_global: bool,
) -> Result<libloading::Library, libloading::Error> {
    let flags = if path.is_absolute() { LOAD_WITH_ALTERED_SEARCH_PATH } else { 0 };
    // The loader wants backslashes, which collecting the components puts in.
    let path: std::path::PathBuf = path.components().collect();
    // SAFETY: the caller vouches for the initialisers.
    unsafe { Library::load_with_flags(path, flags) }.map(Into::into)
}
