//! natptr's views and calls for CUDA and NVIDIA's other libraries.
//!
//! Use them through the `natptr` crate, which re-exports each module.

#![cfg(any(feature = "cuda", feature = "nvml"))]

#[cfg(feature = "cublas")]
pub mod cublas;
#[cfg(feature = "cuda")]
pub mod cuda;
#[cfg(feature = "cudnn")]
pub mod cudnn;
#[cfg(feature = "cufft")]
pub mod cufft;
#[cfg(feature = "cufile")]
pub mod cufile;
#[cfg(feature = "cupti")]
pub mod cupti;
#[cfg(feature = "curand")]
pub mod curand;
#[cfg(feature = "cusolver")]
pub mod cusolver;
#[cfg(feature = "cusparse")]
pub mod cusparse;
#[cfg(feature = "nccl")]
pub mod nccl;
#[cfg(feature = "npp")]
pub mod npp;
#[cfg(feature = "nvjitlink")]
pub mod nvjitlink;
#[cfg(feature = "nvjpeg")]
pub mod nvjpeg;
#[cfg(feature = "nvml")]
pub mod nvml;
#[cfg(feature = "nvrtc")]
pub mod nvrtc;
#[cfg(feature = "nvtx")]
pub mod nvtx;

mod checks;
mod handle;
mod loader;
