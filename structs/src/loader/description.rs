//! The description that a preset gives of a library which builds on the CUDA runtime.

#![allow(dead_code, unused_imports, unused_macros, reason = "only some features use it")]

use pointer_core::ffi::Library;
use pointer_core::{Error, ErrorKind, Result};

use super::version::{Api, Version};

/// Declares a library's [`Api`] and the statics of its files.
///
/// ```text
/// CUBLAS = "cuBLAS", wheel "cublas", from (12, 0, 0) through 13,
///     asking "cublasGetProperty" with ask_properties;
/// LIBCUBLAS = ["libcublas.so.13", "libcublas.so.12"], "NATPTR_CUBLAS_LIBRARY";
/// LIBCUBLASLT = ["libcublasLt.so.13", "libcublasLt.so.12"], "NATPTR_CUBLASLT_LIBRARY";
/// ```
///
/// The first line has the name for messages, the folder of the CUDA 12 wheel below `nvidia`, the
/// oldest version and the newest major version that are accepted, and the query for the version
/// with its form from [`queries`](super::queries). The first file has that query. Each further
/// file is looked for beside the first, and has to be of the same major version.
macro_rules! describe {
    (
        $api:ident = $title:literal, wheel $wheel:literal,
            from ($major:literal, $minor:literal, $patch:literal) through $newest:literal,
            asking $query:literal with $ask:expr;
        $main:ident = [$file:literal $(, $older:literal)*], $variable:literal;
        $($other:ident = [$other_file:literal $(, $other_older:literal)*], $other_variable:literal;)*
    ) => {
        use $crate::loader::queries::*;
        use $crate::loader::version::Binding::{Symbol, Use};
        use $crate::loader::version::{Api, Version, v};

        pub(crate) static $api: Api =
            Api { name: $title, library: &$main, query: $query, ask: $ask };

        $crate::loader::description::describe!(@file $main, $wheel, [$file $(, $older)*], $variable,
            .accept_if(|library| $api.check_range(library, v($major, $minor, $patch), $newest)));
        $($crate::loader::description::describe!(@file $other, $wheel, [$other_file $(, $other_older)*], $other_variable,
            .after(&$main).accept_if(|library| $api.check_companion(library)));)*
    };
    (@file $name:ident, $wheel:literal, [$file:literal $(, $older:literal)*], $variable:literal, $($checks:tt)*) => {
        #[doc = concat!("`", $file, $("` or `", $older,)* "`. `", $variable, "` can give its path.")]
        pub static $name: pointer_core::ffi::Library =
            $crate::loader::nvidia($crate::loader::description::stem($file), &[$file $(, $older)*], $variable)
                .search_first_in(|| $crate::loader::locations::chosen_toolkit($wheel))
                .search_in(|| $crate::loader::locations::toolkit($wheel))
                $($checks)*;
    };
}

pub(crate) use describe;

/// A file's name up to its first dot.
pub(crate) const fn stem(file: &'static str) -> &'static str {
    let mut end = 0;
    while end < file.len() && file.as_bytes()[end] != b'.' {
        end += 1;
    }
    file.split_at(end).0
}

impl Api {
    /// Fails unless `library` is of a version whose headers the bindings were made from.
    pub(crate) fn check_range(
        &self,
        library: &Library,
        oldest: Version,
        newest_major: i32,
    ) -> Result<()> {
        let found = match self.version_of(library) {
            Ok(version) if version >= oldest && version.major <= newest_major => return Ok(()),
            Ok(version) => format!("it is version {version}"),
            Err(cause) => cause.to_string(),
        };
        let message = format!("{found}, and these bindings are for {oldest} to {newest_major}.x");
        Err(Error::new(ErrorKind::Unsupported, message))
    }

    /// Fails if the file name of `companion` has another major version than the loaded main library.
    pub(crate) fn check_companion(&self, companion: &Library) -> Result<()> {
        let (name, loaded) = (self.name, self.version()?);
        let file = companion.load()?.file_name().unwrap_or_default().to_string_lossy();
        let numbers = file.split_once(".so.").map(|(_, numbers)| numbers.split('.'));
        match numbers.and_then(|mut numbers| numbers.next()?.parse::<i32>().ok()) {
            Some(major) if major != loaded.major => {
                let message =
                    format!("it belongs to {name} {major}, but {name} {loaded} is loaded");
                Err(Error::new(ErrorKind::Unsupported, message))
            }
            _ => Ok(()),
        }
    }
}
