//! CUPTI, for tracing and profiling, under its C names.

mod status;
#[rustfmt::skip]
mod sys;
mod version;

pub use self::sys::*;
