//! NVRTC, the library that compiles CUDA C++ at run time, under its C names.

pub use crate::generated::nvrtc::*;
pub use crate::loader::LIBNVRTC;
