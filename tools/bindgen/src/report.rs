//! What a run tells its caller.

use std::fmt;
use std::path::PathBuf;

/// What a run bound, and what it could not. It displays as a summary.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub(crate) functions: usize,
    pub(crate) types: usize,
    pub(crate) constants: usize,
    pub(crate) omitted: Vec<(String, String)>,
    pub(crate) warnings: Vec<String>,
    /// The headers, or the jars.
    pub(crate) headers: Vec<PathBuf>,
    /// How many native methods of jars Java can call, and how many of those are bound.
    pub(crate) native_methods: Option<(usize, usize)>,
    pub(crate) presets: Vec<PathBuf>,
    pub(crate) stale: Vec<PathBuf>,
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

    /// For a `build.rs`: prints the warnings, and has Cargo run it again when a header, a preset
    /// or a jar changes.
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
        if let Some((all, bound)) = self.native_methods {
            write!(f, "; {bound} of {all} native methods are callable")?;
        }
        match self.omitted.len() {
            0 => Ok(()),
            count => {
                write!(f, "; the output's end lists {count} names that are not bound, and why")
            }
        }
    }
}
