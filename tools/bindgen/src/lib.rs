//! Writes natptr bindings from a C library's headers, or from JavaCPP's jars.
//!
//! For headers, the output consists of calls of `c_struct!` and `c_library!`, and builds without libclang. In a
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
//!
//! For jars, call [`maven`](Builder::maven) or [`jar`](Builder::jar) in place of `header` and
//! `library`. That needs no libclang, and the output needs natptr's feature `jars`.
//!
//! The features `headers` and `jars` are the two front ends. A `build.rs` is built faster with only
//! the one that it uses.

#![cfg_attr(not(all(feature = "headers", feature = "jars")), allow(dead_code, unused_variables))]

#[cfg(feature = "headers")]
mod compiler;
#[cfg(feature = "headers")]
mod emit;
mod error;
#[cfg(feature = "headers")]
mod exports;
#[cfg(feature = "headers")]
mod generate;
#[cfg(feature = "jars")]
mod jars;
mod keywords;
#[cfg(feature = "headers")]
mod layout;
#[cfg(feature = "headers")]
mod merge;
#[cfg(feature = "headers")]
mod model;
#[cfg(feature = "headers")]
mod naming;
mod output;
#[cfg(feature = "headers")]
mod parse;
#[cfg(feature = "headers")]
mod pattern;
#[cfg(feature = "headers")]
mod preset;
#[cfg(feature = "headers")]
mod probe;
mod report;
mod symbols;
#[cfg(feature = "headers")]
mod validate;
#[cfg(feature = "headers")]
mod wrapping;

use std::path::{Path, PathBuf};

pub use self::error::Error;
pub use self::report::Report;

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
    jars: JarOptions,
}

#[derive(Clone, Debug, Default)]
struct JarOptions {
    artifacts: Vec<String>,
    files: Vec<PathBuf>,
    packages: Vec<String>,
}

impl JarOptions {
    fn is_empty(&self) -> bool {
        self.artifacts.is_empty() && self.files.is_empty()
    }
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
            jars: JarOptions::default(),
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

    /// Binds a preset, such as `org.bytedeco:opencv:4.13.0-1.5.13`, and what it needs of the presets
    /// that it depends on. Jars that are not in the caches of Maven or Gradle are fetched by `mvn`.
    pub fn maven(mut self, coordinates: impl Into<String>) -> Self {
        self.jars.artifacts.push(coordinates.into());
        self
    }

    /// Binds a jar that JavaCPP built. Add the jar with its native libraries too.
    pub fn jar(mut self, file: impl Into<PathBuf>) -> Self {
        self.jars.files.push(file.into());
        self
    }

    /// Limits the bindings of jars to these Java packages, and those whose classes they use. A
    /// package is named in full, or by its last part, as in `opencv_imgproc`.
    pub fn package(mut self, name: impl Into<String>) -> Self {
        self.jars.packages.push(name.into());
        self
    }

    /// Copies the jars' native files into `folder`, where a program in that folder finds them.
    /// `platform` is JavaCPP's name, such as `linux-arm64`; the default is this machine's.
    ///
    /// # Errors
    /// If a jar is missing or damaged, or the folder cannot be written.
    #[cfg(feature = "jars")]
    pub fn gather(&self, folder: impl AsRef<Path>, platform: Option<&str>) -> Result<(), Error> {
        self.jars.gather(folder.as_ref(), platform)
    }

    /// Writes the bindings: one file if `output` ends in `.rs`, and else a folder of modules.
    ///
    /// # Errors
    /// If libclang or a header is missing, the headers do not compile, or the preset is wrong. If
    /// a jar is missing, damaged or not JavaCPP's.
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

    fn run(&self, output: &Path, is_check: bool) -> Result<Report, Error> {
        let has_headers =
            !self.headers.is_empty() || !self.libraries.is_empty() || self.preset.is_some();
        match (!self.jars.is_empty(), has_headers) {
            (true, true) => {
                Err(Error::new("one run takes either headers or jars; give each its own output"))
            }
            #[cfg(feature = "headers")]
            (false, _) => self.run_on_headers(output, is_check),
            #[cfg(feature = "jars")]
            (true, _) => {
                let (files, report) = self.jars.generate(output)?;
                Ok(Report { stale: files.write_or_check(is_check)?, ..report })
            }
            #[cfg(not(all(feature = "headers", feature = "jars")))]
            (has_jars, _) => {
                let feature = if has_jars { "jars" } else { "headers" };
                Err(Error::new(format!("this needs natptr-bindgen's feature `{feature}`")))
            }
        }
    }
}
