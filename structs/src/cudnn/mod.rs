//! cuDNN, for neural networks, under its C names.

mod status;
#[rustfmt::skip]
mod sys;

pub use self::sys::*;
