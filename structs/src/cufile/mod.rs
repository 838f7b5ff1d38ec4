//! cuFile, which moves data between files and device memory, under its C names.

mod status;
#[rustfmt::skip]
mod sys;
mod version;

pub use self::sys::*;
