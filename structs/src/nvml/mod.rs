//! NVML, the library that monitors and manages GPUs, under its C names.

pub use crate::generated::nvml::*;
pub use crate::loader::LIBNVML;
