//! cuSPARSE, for sparse linear algebra, under its C names.

#[rustfmt::skip]
mod sys;

pub use self::sys::*;
