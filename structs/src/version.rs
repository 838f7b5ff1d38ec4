//! Asking a library for its version.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::fmt;
use std::mem::transmute;
use std::ptr::NonNull;

use pointer_core::ffi::Library;
use pointer_core::{Error, Result};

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
#[derive(Clone, Copy)]
pub(crate) enum Api {
    #[cfg(feature = "cuda")]
    Driver,
    #[cfg(feature = "cuda")]
    Runtime,
    #[cfg(feature = "nvml")]
    Nvml,
    #[cfg(feature = "nvrtc")]
    Nvrtc,
    #[cfg(feature = "npp")]
    Npp,
}

impl Api {
    /// Its name in messages, and the function that tells its version.
    pub(crate) fn parts(self) -> (&'static str, &'static str) {
        match self {
            #[cfg(feature = "cuda")]
            Self::Driver => ("CUDA driver", "cuDriverGetVersion"),
            #[cfg(feature = "cuda")]
            Self::Runtime => ("CUDA runtime", "cudaRuntimeGetVersion"),
            #[cfg(feature = "nvml")]
            Self::Nvml => ("NVML", "nvmlSystemGetNVMLVersion"),
            #[cfg(feature = "nvrtc")]
            Self::Nvrtc => ("NVRTC", "nvrtcVersion"),
            #[cfg(feature = "npp")]
            Self::Npp => ("NPP", "nppGetLibVersion"),
        }
    }

    /// Asks `library`, a candidate for this API's, which the generated functions cannot reach yet.
    pub(crate) fn version_of(self, library: &Library) -> Result<Version> {
        let (_, function) = self.parts();
        // SAFETY: the address is of the function that `parts` names, in a library never unloaded.
        unsafe { self.ask(library.symbol(function)?) }.map_err(|status| {
            Error::status(function, status.into(), "a status", "the library's version is unknown")
        })
    }

    /// # Safety
    /// `function` is this API's version query.
    unsafe fn ask(self, function: NonNull<c_void>) -> Result<Version, c_int> {
        type Address = NonNull<c_void>;
        // SAFETY: each arm spells the C signature that the query has had in every version.
        let (status, version) = unsafe {
            match self {
                #[cfg(feature = "nvrtc")]
                Self::Nvrtc => {
                    type Query = unsafe extern "C" fn(&mut c_int, &mut c_int) -> c_int;
                    let (mut major, mut minor) = (0, 0);
                    let status = transmute::<Address, Query>(function)(&mut major, &mut minor);
                    (status, v(major, minor, 0))
                }
                #[cfg(feature = "npp")]
                Self::Npp => {
                    type Query = unsafe extern "C" fn() -> Option<&'static [c_int; 3]>;
                    let &[major, minor, patch] =
                        transmute::<Address, Query>(function)().ok_or(-1)?;
                    (0, v(major, minor, patch))
                }
                #[cfg(feature = "nvml")]
                Self::Nvml => {
                    type Query = unsafe extern "C" fn(*mut u8, u32) -> c_int;
                    let mut text = [0; 80];
                    let status = transmute::<Address, Query>(function)(text.as_mut_ptr(), 80);
                    let version = toolkit_of_nvml(&String::from_utf8_lossy(&text));
                    (status, version.ok_or(if status == 0 { -1 } else { status })?)
                }
                #[cfg(feature = "cuda")]
                Self::Driver | Self::Runtime => {
                    type Query = unsafe extern "C" fn(&mut c_int) -> c_int;
                    let mut number = 0;
                    let status = transmute::<Address, Query>(function)(&mut number);
                    (status, v(number / 1000, number % 1000 / 10, 0))
                }
            }
        };
        if status == 0 { Ok(version) } else { Err(status) }
    }
}

/// The toolkit whose `nvml.h` describes the NVML that calls itself, say, `12.535.54.03`.
///
/// NVML's CUDA version would not do: it is that of libcuda, which a container may have replaced.
#[cfg(feature = "nvml")]
fn toolkit_of_nvml(text: &str) -> Option<Version> {
    /// The first driver branch of each CUDA 12.x.
    const BRANCHES: [i32; 10] = [525, 530, 535, 545, 550, 555, 560, 565, 570, 575];
    let mut numbers = text.split('.').map(str::parse::<i32>);
    let (major, branch) = (numbers.next()?.ok()?, numbers.next()?.ok()?);
    let minor = BRANCHES.iter().rposition(|&first| major == 12 && first <= branch).unwrap_or(0);
    Some(v(major, minor as i32, 0))
}
