//! The files of NPP's family of libraries, and their version.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ptr::NonNull;

use pointer_core::ffi::Library;
use pointer_core::{Error, ErrorKind, Result};

use crate::loader::version::{Api, Version, v};
use crate::loader::{locations, toolkit};

/// NPP's core, `libnppc.so.13` or `.12`. `NATPTR_NPPC_LIBRARY` can give its path, and NPP's other
/// libraries are looked for beside it.
pub static LIBNPPC: Library = toolkit!("libnppc", "NATPTR_NPPC_LIBRARY")
    .search_first_in(|| locations::chosen_toolkit("npp"))
    .search_in(|| locations::toolkit("npp"))
    .accept_if(|library| NPP.check_major(library));

macro_rules! npp_libraries {
    ($($name:ident $file:literal $variable:literal;)*) => {$(
        #[doc = concat!("NPP's `", $file, "`, of the same version as [`LIBNPPC`]. `", $variable, "` can give its path.")]
        pub static $name: Library = toolkit!($file, $variable)
            .after(&LIBNPPC)
            .search_first_in(|| locations::chosen_toolkit("npp")).search_in(|| locations::toolkit("npp"))
            .accept_if(shares_npp_core);
    )*};
}

npp_libraries! {
    LIBNPPIAL "libnppial" "NATPTR_NPPIAL_LIBRARY";
    LIBNPPICC "libnppicc" "NATPTR_NPPICC_LIBRARY";
    LIBNPPIDEI "libnppidei" "NATPTR_NPPIDEI_LIBRARY";
    LIBNPPIF "libnppif" "NATPTR_NPPIF_LIBRARY";
    LIBNPPIG "libnppig" "NATPTR_NPPIG_LIBRARY";
    LIBNPPIM "libnppim" "NATPTR_NPPIM_LIBRARY";
    LIBNPPIST "libnppist" "NATPTR_NPPIST_LIBRARY";
    LIBNPPISU "libnppisu" "NATPTR_NPPISU_LIBRARY";
    LIBNPPITC "libnppitc" "NATPTR_NPPITC_LIBRARY";
    LIBNPPS "libnpps" "NATPTR_NPPS_LIBRARY";
}

/// Signatures are chosen by the core's version, so every library must have come with that core.
fn shares_npp_core(library: &Library) -> Result<()> {
    // A lookup goes on into a library's dependencies, so this reaches the core that it links to.
    let (linked, core) = (NPP.version_of(library)?, NPP.version_of(&LIBNPPC)?);
    if linked == core {
        return Ok(());
    }
    let message = format!("it belongs to NPP {linked}, but libnppc {core} is loaded");
    Err(Error::new(ErrorKind::Unsupported, message))
}

pub(crate) static NPP: Api = Api { name: "NPP", library: &LIBNPPC, query: "nppGetLibVersion", ask };

/// # Safety
/// `function` is `nppGetLibVersion`.
unsafe fn ask(function: NonNull<c_void>) -> Result<Version, c_int> {
    // SAFETY: the query has had this signature in every version.
    let query: extern "C" fn() -> Option<&'static [c_int; 3]> =
        unsafe { std::mem::transmute(function) };
    query().map(|&[major, minor, patch]| v(major, minor, patch)).ok_or(-1)
}
