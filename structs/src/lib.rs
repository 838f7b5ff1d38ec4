//! The CUDA, NVML, NVRTC and NPP views and calls of natptr.
//!
//! Use them through the `natptr` crate, which re-exports all four modules.

#![cfg(any(feature = "cuda", feature = "nvml"))]

#[cfg(feature = "cuda")]
pub mod cuda;
#[cfg(feature = "npp")]
pub mod npp;
#[cfg(feature = "nvml")]
pub mod nvml;
#[cfg(feature = "nvrtc")]
pub mod nvrtc;

mod checks;
mod handle;
mod loader;
