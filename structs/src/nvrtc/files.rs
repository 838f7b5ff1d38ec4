//! NVRTC's files, and its version.

#![allow(unsafe_code)]

use pointer_core::Result;
use pointer_core::ffi::Library;

use crate::loader::queries::ask_two_numbers;
use crate::loader::version::{Api, Version};
use crate::loader::{locations, toolkit};

/// NVRTC, `libnvrtc.so.13` or `.12`. `NATPTR_NVRTC_LIBRARY` can give its path.
pub static LIBNVRTC: Library = toolkit!("libnvrtc", "NATPTR_NVRTC_LIBRARY")
    .search_first_in(|| locations::chosen_toolkit("cuda_nvrtc"))
    .search_in(|| locations::toolkit("cuda_nvrtc"))
    .accept_if(|library| NVRTC.check_major(library).and_then(|()| load_builtins(library)));

/// NVRTC opens its built-ins by bare name, which from a wheel's folder works only once they are
/// loaded. If they are not there, NVRTC may find them elsewhere, or says so in its log.
fn load_builtins(nvrtc: &Library) -> Result<()> {
    let Version { major, minor, .. } = NVRTC.version_of(nvrtc)?;
    let file = nvrtc.load()?.with_file_name(format!("libnvrtc-builtins.so.{major}.{minor}"));
    // SAFETY: the file is a part of the NVRTC that has just been loaded.
    let _ = unsafe { Library::new("libnvrtc-builtins", &[]).load_from(file) };
    Ok(())
}

pub(crate) static NVRTC: Api =
    Api { name: "NVRTC", library: &LIBNVRTC, query: "nvrtcVersion", ask: ask_two_numbers };
