//! `cudaGetDeviceProperties` for either major version, since nearly every program calls it.

use bytemuck::Zeroable;
use pointer_core::Result;
use pointer_core::extend::{load, store};
use pointer_core::ffi::Out;

use super::files::RUNTIME;
use super::sys::{self, cudaDeviceProp_cuda12_raw, cudaDeviceProp_raw};

/// Fills `prop` with the properties of a device, whether CUDA 12 or 13 is loaded.
///
/// CUDA 12's answer is converted, with zero in the fields that it lacks. For the fields that
/// CUDA 13 removed, such as `clockRate`, call `cudaDeviceGetAttribute`.
#[allow(non_snake_case)]
pub fn cudaGetDeviceProperties(prop: impl Out<cudaDeviceProp_raw>, device: i32) -> Result<()> {
    const PLACE: &str = "cudaGetDeviceProperties(prop)";
    load(&prop, PLACE)?;
    if RUNTIME.version()?.major >= 13 {
        return sys::cudaGetDeviceProperties(prop, device);
    }
    let mut answer = cudaDeviceProp_cuda12_raw::zeroed();
    sys::cudaGetDeviceProperties_v2(&mut answer, device)?;
    store(prop, sys::upgrade_cudaDeviceProp(&answer), PLACE)
}
