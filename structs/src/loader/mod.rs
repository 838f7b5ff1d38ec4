//! How one of NVIDIA's libraries is described: its file names, where to look, its version and its
//! statuses. The descriptions themselves are in each library's folder or preset.

#![allow(unsafe_code)]

#[cfg(feature = "cuda")]
pub(crate) mod description;
pub(crate) mod locations;
#[cfg(feature = "cuda")]
pub(crate) mod queries;
pub(crate) mod status;
pub(crate) mod version;

use pointer_core::ffi::Library;

/// A library under versioned file names. An unversioned one is often a stub meant for linking.
pub(crate) const fn nvidia(
    name: &'static str,
    files: &'static [&'static str],
    variable: &'static str,
) -> Library {
    // SAFETY: NVIDIA's libraries are sound to load. Whoever sets up the process vouches for what is
    // installed under their names, as with any shared library.
    let library = unsafe { Library::new(name, files) }.path_variable(variable);
    // On Windows the headers give other types and layouts, so a DLL must not be loaded even by its path.
    if cfg!(target_os = "linux") {
        library
    } else {
        library.unavailable("natptr binds NVIDIA's libraries for Linux only")
    }
}

/// A library of the toolkit, which has one file name for each major version.
#[cfg(feature = "cuda")]
macro_rules! toolkit {
    ($file:literal, $variable:expr) => {
        $crate::loader::nvidia(
            $file,
            &[concat!($file, ".so.13"), concat!($file, ".so.12")],
            $variable,
        )
    };
}

#[cfg(feature = "cuda")]
pub(crate) use toolkit;
