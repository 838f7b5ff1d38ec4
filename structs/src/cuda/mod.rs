//! CUDA's driver API and runtime API, under their C names.

pub use crate::device_properties::cudaGetDeviceProperties;
pub use crate::generated::cuda::*;
pub use crate::loader::{LIBCUDA, LIBCUDART};
