//! NVRTC, the library that compiles CUDA C++ at run time: a safe [`compile`], and the whole API
//! under its C names.

mod compile;

pub use self::compile::compile;
pub use crate::generated::nvrtc::*;
pub use crate::loader::LIBNVRTC;
