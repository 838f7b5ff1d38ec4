//! NVRTC, the library that compiles CUDA C++ at run time: a safe [`compile`], and the whole API
//! under its C names.

mod compile;
mod files;
mod status;
#[rustfmt::skip]
mod sys;

pub use self::compile::compile;
pub use self::files::LIBNVRTC;
pub use self::sys::*;
