//! Asking a library for its version, and choosing a function's symbol by that.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::fmt;
use std::ptr::NonNull;

use pointer_core::ffi::Library;
use pointer_core::{Error, ErrorKind, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version {
    pub(crate) major: i32,
    pub(crate) minor: i32,
    pub(crate) patch: i32,
}

pub(crate) const fn v(major: i32, minor: i32, patch: i32) -> Version {
    Version { major, minor, patch }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)?;
        if self.patch == 0 { Ok(()) } else { write!(f, ".{}", self.patch) }
    }
}

/// What a function does with the libraries from some version on.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "cuda"), allow(dead_code, reason = "NVML has nothing to refuse"))]
pub(crate) enum Binding {
    /// Calls this symbol, which has the declared signature and layouts.
    Symbol(&'static str),
    /// Refuses, and points to the function that has the loaded library's signature.
    Use(&'static str),
}

/// A library, or NPP's family of them, that has a version of its own.
pub(crate) struct Api {
    /// Its name in messages.
    pub(crate) name: &'static str,
    pub(crate) library: &'static Library,
    /// The symbol of the function that tells the version.
    pub(crate) query: &'static str,
    /// Calls that function, given its address. A failure is the function's status.
    pub(crate) ask: unsafe fn(NonNull<c_void>) -> Result<Version, c_int>,
}

impl Api {
    /// Loads the library and asks it.
    pub(crate) fn version(&self) -> Result<Version> {
        self.version_of(self.library)
    }

    /// Asks `library`, a candidate for this API's, which the generated functions cannot reach yet.
    pub(crate) fn version_of(&self, library: &Library) -> Result<Version> {
        // SAFETY: the address is of the function that `ask` expects, in a library never unloaded.
        unsafe { (self.ask)(library.symbol(self.query)?) }.map_err(|status| {
            Error::status(self.query, status.into(), "a status", "the library's version is unknown")
        })
    }

    /// The toolkit changes layouts and signatures between major versions and keeps the symbols' names.
    #[cfg(feature = "cuda")]
    pub(crate) fn check_major(&self, library: &Library) -> Result<()> {
        let version = self.version_of(library)?;
        if matches!(version.major, 12 | 13) {
            return Ok(());
        }
        let message = format!("it is version {version}, and these bindings are for 12 and 13");
        Err(Error::new(ErrorKind::Unsupported, message))
    }

    /// The symbol for the loaded version. Each step holds from its version until the next one's.
    pub(crate) fn choose(
        &self,
        function: &str,
        steps: &[(Version, Binding)],
    ) -> Result<&'static str> {
        let (name, loaded) = (self.name, self.version()?);
        let advice = match steps.iter().rfind(|(from, _)| *from <= loaded) {
            Some((_, Binding::Symbol(symbol))) => return Ok(symbol),
            Some((_, Binding::Use(other))) => format!("; call {other} instead"),
            None => String::new(),
        };
        let first = steps.iter().find(|(_, binding)| matches!(binding, Binding::Symbol(_)));
        let declared = first.map_or(loaded, |(from, _)| *from);
        let message = format!(
            "{function} has the signature and layouts of {name} {declared}, \
             but {name} {loaded} is loaded{advice}"
        );
        Err(Error::new(ErrorKind::Unsupported, message))
    }
}
