//! Writes natptr bindings for a C library from its headers.
//!
//! The output consists of calls of `c_struct!` and `c_library!`, and builds without libclang. In a
//! `build.rs`:
//!
//! ```no_run
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let output = std::path::Path::new(&std::env::var("OUT_DIR")?).join("sqlite.rs");
//! natptr_bindgen::Builder::new()
//!     .header("sqlite3.h")
//!     .library("libsqlite3.so.0")
//!     .write(output)?
//!     .tell_cargo();
//! # Ok(())
//! # }
//! ```
//!
//! The crate then has `mod sqlite { include!(concat!(env!("OUT_DIR"), "/sqlite.rs")); }`.

mod compiler;
mod emit;
mod error;
mod exports;
mod generate;
mod layout;
mod merge;
mod model;
mod naming;
mod output;
mod parse;
mod pattern;
mod preset;
mod probe;
mod validate;
mod wrapping;

use std::fmt;
use std::path::{Path, PathBuf};

pub use self::error::Error;

/// The options of a run. The command has the same ones.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    headers: Vec<String>,
    bind: Vec<String>,
    libraries: Vec<String>,
    clang_args: Vec<String>,
    preset: Option<PathBuf>,
    releases: Option<PathBuf>,
    layout_test: Option<PathBuf>,
    compiles_inline: bool,
}

impl Default for Builder {
    fn default() -> Self {
        Self::new()
    }
}

impl Builder {
    /// A run without headers or libraries.
    pub fn new() -> Self {
        let (headers, bind, libraries, clang_args, preset, releases, layout_test) =
            Default::default();
        Self {
            headers,
            bind,
            libraries,
            clang_args,
            preset,
            releases,
            layout_test,
            compiles_inline: true,
        }
    }

    /// Binds what a header declares. It is a path, or a name as in `#include <name>`.
    pub fn header(mut self, header: impl AsRef<Path>) -> Self {
        self.headers.push(header.as_ref().to_string_lossy().into());
        self
    }

    /// Also binds the included headers whose whole path matches a regular expression.
    pub fn bind(mut self, pattern: impl Into<String>) -> Self {
        self.bind.push(pattern.into());
        self
    }

    /// Adds a shared library, by its file's name or path. Each function is bound to the first
    /// library that exports it.
    pub fn library(mut self, file: impl AsRef<Path>) -> Self {
        self.libraries.push(file.as_ref().to_string_lossy().into());
        self
    }

    /// Adds an argument for libclang and for the C compiler, such as `-I/opt/foo/include`.
    pub fn clang_arg(mut self, argument: impl Into<String>) -> Self {
        self.clang_args.push(argument.into());
        self
    }

    /// Reads a preset file, which says what the headers cannot.
    pub fn preset(self, path: impl Into<PathBuf>) -> Self {
        Self { preset: Some(path.into()), ..self }
    }

    /// The folder that has the releases which the preset names. The default is the preset's own
    /// folder.
    pub fn releases(self, folder: impl Into<PathBuf>) -> Self {
        Self { releases: Some(folder.into()), ..self }
    }

    /// Also writes a test that compares every size, offset, bit-field and constant with the C
    /// compiler's answer. Include it in a module that uses the bindings.
    pub fn layout_test(self, path: impl Into<PathBuf>) -> Self {
        Self { layout_test: Some(path.into()), ..self }
    }

    /// Whether to build the library of `static inline` functions beside the output, and to put its
    /// path into the bindings. The default is true.
    pub fn compile_inline(self, compiles_inline: bool) -> Self {
        Self { compiles_inline, ..self }
    }

    /// Writes the bindings: one file if `output` ends in `.rs`, and else a folder of modules.
    ///
    /// # Errors
    /// If libclang or a header is missing, the headers do not compile, or the preset is wrong.
    pub fn write(&self, output: impl AsRef<Path>) -> Result<Report, Error> {
        self.run(output.as_ref(), false)
    }

    /// Like [`write`](Self::write), but it leaves the bindings as they are.
    ///
    /// # Errors
    /// Also if writing would change a file.
    pub fn check(&self, output: impl AsRef<Path>) -> Result<Report, Error> {
        let report = self.run(output.as_ref(), true)?;
        let stale: Vec<String> = report
            .stale
            .iter()
            .map(|path| format!("generating would change {}", path.display()))
            .collect();
        if stale.is_empty() { Ok(report) } else { Err(Error::new(stale.join("\n"))) }
    }
}

/// What a run bound, and what it could not. It displays as a summary.
#[derive(Clone, Debug, Default)]
pub struct Report {
    functions: usize,
    types: usize,
    constants: usize,
    omitted: Vec<(String, String)>,
    warnings: Vec<String>,
    headers: Vec<PathBuf>,
    presets: Vec<PathBuf>,
    stale: Vec<PathBuf>,
}

impl Report {
    /// Each name that is not bound, with the reason. The output lists them at its end too.
    pub fn omitted(&self) -> impl Iterator<Item = (&str, &str)> {
        self.omitted.iter().map(|(name, reason)| (name.as_str(), reason.as_str()))
    }

    /// What the caller should know or do.
    pub fn warnings(&self) -> impl Iterator<Item = &str> {
        self.warnings.iter().map(String::as_str)
    }

    /// For a `build.rs`: prints the warnings, and has Cargo run it again when a header or a
    /// preset changes.
    pub fn tell_cargo(&self) {
        self.warnings().for_each(|warning| println!("cargo::warning={warning}"));
        self.headers
            .iter()
            .chain(&self.presets)
            .for_each(|file| println!("cargo::rerun-if-changed={}", file.display()));
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "bound {} functions, {} types and {} constants",
            self.functions, self.types, self.constants
        )?;
        match self.omitted.len() {
            0 => Ok(()),
            count => {
                write!(f, "; the output's end lists {count} names that are not bound, and why")
            }
        }
    }
}
