//! Loading a JNI library, after the libraries that it needs.
//!
//! A library is named as in JavaCPP's `@Platform(link, preload)`: `avutil@.60` has a version,
//! `a#b` is the file of `a` under the name of `b`, and a final `!` makes its symbols global.

#![allow(unsafe_code)]

use std::error::Error;
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

/// A library that stays loaded until the process ends, as C++ libraries expect.
#[derive(Debug)]
pub struct Loaded {
    library: ManuallyDrop<libloading::Library>,
    /// The library's file.
    pub path: PathBuf,
}

impl Loaded {
    /// The address of an exported function.
    pub fn symbol(&self, name: &str) -> Option<usize> {
        // SAFETY: only the symbol's address is read.
        let symbol = unsafe { self.library.get::<*mut u8>(name.as_bytes()) };
        symbol.ok().map(|symbol| symbol.expose_provenance())
    }
}

/// The names that the file of `library` can have, on any platform.
pub fn file_names(library: &str) -> [String; 6] {
    let library = library.trim_start_matches(':').trim_end_matches('!');
    let library = library.rsplit('#').next().unwrap_or(library);
    let (name, version) = library.split_once('@').unwrap_or((library, ""));
    [
        format!("lib{name}.so{version}"),
        format!("lib{name}{version}.so"),
        format!("lib{name}{version}.dylib"),
        format!("{name}{version}.dll"),
        format!("lib{name}{version}.dll"),
        // Some presets give a whole file name.
        name.to_owned(),
    ]
}

fn file_of(library: &str, folders: &[PathBuf]) -> Option<PathBuf> {
    let in_folder = |folder: &PathBuf| file_names(library).map(|name| folder.join(name));
    folders.iter().flat_map(in_folder).find(|file| file.is_file())
}

/// The file of a program that a jar ships.
pub fn program(name: &str, folders: &[PathBuf]) -> Option<PathBuf> {
    let name = format!("{name}{}", std::env::consts::EXE_SUFFIX);
    folders.iter().map(|folder| folder.join(&name)).find(|file| file.is_file())
}

/// Loads the JNI library `name` from `folders`, and first those of `preloads` that are there.
///
/// # Safety
/// Loading runs the libraries' initialisers, which must be sound.
pub unsafe fn load(name: &str, preloads: &[&str], folders: &[PathBuf]) -> Result<Loaded, String> {
    let path = file_of(name, folders)
        .ok_or_else(|| format!("the jar for {} has no library {name}", super::platform()))?;
    let mut waiting: Vec<(PathBuf, bool)> = preloads
        .iter()
        .filter_map(|library| Some((file_of(library, folders)?, library.ends_with('!'))))
        .collect();
    // A preset lists libraries for all its platforms, and not always after those that they need. So
    // failures are tried again for as long as others succeed, and matter only if the JNI library
    // fails too.
    let mut failures = Vec::new();
    loop {
        let before = waiting.len();
        failures.clear();
        waiting.retain(|(file, is_global)| {
            // SAFETY: the caller vouches for the initialisers.
            let opened = unsafe { open(file, true, *is_global) };
            opened.map_err(|failure| failures.push(failure)).is_err()
        });
        if waiting.is_empty() || waiting.len() == before {
            break;
        }
    }
    // A JNI library keeps its VM in static variables, so a JVM's copy of it cannot be shared.
    // SAFETY: the caller vouches for the initialisers.
    let library = unsafe { open(&path, false, false) }.map_err(|failure| {
        failures.push(failure);
        failures.dedup();
        format!(
            "{name} could not be loaded: {}. If a library is missing that no jar has, install the \
             system's package for it",
            failures.join("; ")
        )
    })?;
    Ok(Loaded { library, path })
}

/// If `is_shared`, a library of the same name that the process has already is taken instead.
unsafe fn open(
    file: &Path,
    is_shared: bool,
    is_global: bool,
) -> Result<ManuallyDrop<libloading::Library>, String> {
    let name = file.file_name().filter(|_| is_shared);
    #[cfg(unix)]
    let opened = {
        use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY, RTLD_LOCAL};
        let flags = RTLD_LAZY | if is_global { RTLD_GLOBAL } else { RTLD_LOCAL };
        // SAFETY: `RTLD_NOLOAD` runs no code.
        let present =
            name.and_then(|it| unsafe { Library::open(Some(it), flags | libc::RTLD_NOLOAD) }.ok());
        // SAFETY: the caller of `load` vouches for the initialisers.
        present.map_or_else(|| unsafe { Library::open(Some(file), flags) }, Ok)
    };
    #[cfg(windows)]
    let opened = {
        use libloading::os::windows::{LOAD_WITH_ALTERED_SEARCH_PATH, Library};
        _ = is_global;
        let present = name.and_then(|name| Library::open_already_loaded(name).ok());
        let file = std::path::absolute(file).unwrap_or_else(|_| file.into());
        // SAFETY: the caller of `load` vouches for the initialisers.
        let load = || unsafe { Library::load_with_flags(file, LOAD_WITH_ALTERED_SEARCH_PATH) };
        present.map_or_else(load, Ok)
    };
    match opened {
        Ok(library) => Ok(ManuallyDrop::new(library.into())),
        Err(failure) => Err(match failure.source() {
            Some(cause) => format!("{}: {cause}", file.display()),
            None => failure.to_string(),
        }),
    }
}
