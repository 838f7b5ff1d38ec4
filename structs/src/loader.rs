//! NVIDIA's libraries: their file names, where to look, and which versions to accept.

#![allow(unsafe_code)]

use pointer_core::ffi::Library;
#[cfg(feature = "cuda")]
use pointer_core::{Error, ErrorKind, Result};

use crate::locations;
#[cfg(feature = "cuda")]
use crate::version::Api;

/// A library under versioned file names. An unversioned one is often a stub meant for linking.
const fn nvidia(
    name: &'static str,
    files: &'static [&'static str],
    variable: &'static str,
) -> Library {
    // SAFETY: NVIDIA's libraries are sound to load. Whoever sets up the process vouches for what is
    // installed under their names, as with any shared library.
    unsafe { Library::new(name, files) }.path_variable(variable)
}

/// A library of the toolkit, which has one file name for each major version.
#[cfg(feature = "cuda")]
macro_rules! toolkit {
    ($file:literal, $variable:expr) => {
        nvidia($file, &[concat!($file, ".so.13"), concat!($file, ".so.12")], $variable)
    };
}

/// The driver, `libcuda.so.1`. `NATPTR_CUDA_LIBRARY` can give its path.
#[cfg(feature = "cuda")]
pub static LIBCUDA: Library =
    nvidia("libcuda", &["libcuda.so.1"], "NATPTR_CUDA_LIBRARY").search_in(locations::driver);

/// The runtime, `libcudart.so.13` or `.12`. `NATPTR_CUDART_LIBRARY` can give its path.
#[cfg(feature = "cuda")]
pub static LIBCUDART: Library = toolkit!("libcudart", "NATPTR_CUDART_LIBRARY")
    .search_in(|| locations::toolkit("cuda_runtime"))
    .accept_if(|library| is_known_major(Api::Runtime, library));

/// NVML, `libnvidia-ml.so.1`. `NATPTR_NVML_LIBRARY` can give its path.
#[cfg(feature = "nvml")]
pub static LIBNVML: Library = nvidia("libnvidia-ml", &["libnvidia-ml.so.1"], "NATPTR_NVML_LIBRARY")
    .search_in(locations::driver);

/// NVRTC, `libnvrtc.so.13` or `.12`. `NATPTR_NVRTC_LIBRARY` can give its path.
#[cfg(feature = "nvrtc")]
pub static LIBNVRTC: Library = toolkit!("libnvrtc", "NATPTR_NVRTC_LIBRARY")
    .search_in(|| locations::toolkit("cuda_nvrtc"))
    .accept_if(|library| is_known_major(Api::Nvrtc, library).and_then(|()| load_builtins(library)));

/// NVRTC opens its built-ins by bare name, which from a wheel's folder works only once they are
/// loaded. If they are not there, NVRTC may find them elsewhere, or says so in its log.
#[cfg(feature = "nvrtc")]
fn load_builtins(nvrtc: &Library) -> Result<()> {
    let crate::version::Version { major, minor, .. } = Api::Nvrtc.version_of(nvrtc)?;
    let file = nvrtc.load()?.with_file_name(format!("libnvrtc-builtins.so.{major}.{minor}"));
    // SAFETY: the file is a part of the NVRTC that has just been loaded.
    let _ = unsafe { Library::new("libnvrtc-builtins", &[]).load_from(file) };
    Ok(())
}

/// NPP's core, `libnppc.so.13` or `.12`. `NATPTR_NPPC_LIBRARY` can give its path, and NPP's other
/// libraries are looked for beside it.
#[cfg(feature = "npp")]
pub static LIBNPPC: Library = toolkit!("libnppc", "NATPTR_NPPC_LIBRARY")
    .search_in(|| locations::toolkit("npp"))
    .accept_if(|library| is_known_major(Api::Npp, library));

#[cfg(feature = "npp")]
macro_rules! npp_libraries {
    ($($name:ident $file:literal $variable:literal;)*) => {$(
        #[doc = concat!("NPP's `", $file, "`, of the same version as [`LIBNPPC`]. `", $variable, "` can give its path.")]
        pub static $name: Library = toolkit!($file, $variable)
            .after(&LIBNPPC)
            .search_in(|| locations::toolkit("npp"))
            .accept_if(shares_npp_core);
    )*};
}

/// The libraries of NPP's primitives.
#[cfg(feature = "npp")]
pub(crate) mod primitives {
    use super::*;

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
        let (linked, core) = (Api::Npp.version_of(library)?, Api::Npp.version_of(&LIBNPPC)?);
        if linked == core {
            return Ok(());
        }
        let message = format!("it belongs to NPP {linked}, but libnppc {core} is loaded");
        Err(Error::new(ErrorKind::Unsupported, message))
    }
}

/// The toolkit changes layouts and signatures between major versions and keeps the symbols' names.
#[cfg(feature = "cuda")]
fn is_known_major(api: Api, library: &Library) -> Result<()> {
    let version = api.version_of(library)?;
    if matches!(version.major, 12 | 13) {
        return Ok(());
    }
    let message = format!("it is version {version}, and these bindings are for 12 and 13");
    Err(Error::new(ErrorKind::Unsupported, message))
}
