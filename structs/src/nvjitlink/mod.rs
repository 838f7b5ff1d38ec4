//! nvJitLink, which links device code at run time, under its C names.

#[rustfmt::skip]
mod sys;

pub use self::sys::*;
