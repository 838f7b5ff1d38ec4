//! The two queries that do more than their generated twins, since nearly every program calls them.

use bytemuck::Zeroable;
use pointer_core::__internal::{load, store};
use pointer_core::Result;
use pointer_core::ffi::Out;

use crate::generated::cuda::{self, cudaDeviceProp_cuda12_raw, cudaDeviceProp_raw};
#[cfg(feature = "npp")]
use crate::generated::npp::NppLibraryVersion;
use crate::version::Api;

/// Fills `prop` with the properties of a device, whether CUDA 12 or 13 is loaded.
///
/// CUDA 12's answer is converted, with zero in the fields that it lacks. For the fields that
/// CUDA 13 removed, such as `clockRate`, call `cudaDeviceGetAttribute`.
#[allow(non_snake_case)]
pub fn cudaGetDeviceProperties(prop: impl Out<cudaDeviceProp_raw>, device: i32) -> Result<()> {
    const PLACE: &str = "cudaGetDeviceProperties(prop)";
    load(&prop, PLACE)?;
    if Api::Runtime.version()?.major >= 13 {
        return cuda::cudaGetDeviceProperties(prop, device);
    }
    let mut answer = cudaDeviceProp_cuda12_raw::zeroed();
    cuda::cudaGetDeviceProperties_v2(&mut answer, device)?;
    store(prop, cuda::upgrade_cudaDeviceProp(&answer), PLACE)
}

/// A copy of the loaded NPP's version, whose fields can be read without `unsafe`.
#[cfg(feature = "npp")]
#[allow(non_snake_case)]
#[track_caller]
pub fn nppGetLibVersion() -> Result<NppLibraryVersion> {
    let (loaded, mut copy) = (Api::Npp.version()?, NppLibraryVersion::try_default()?);
    copy.set_major(loaded.major)?.set_minor(loaded.minor)?.set_build(loaded.patch)?;
    Ok(copy)
}
