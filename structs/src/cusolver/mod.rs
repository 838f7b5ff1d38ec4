//! cuSOLVER, for factorisations and linear systems, under its C names.

#[rustfmt::skip]
mod sys;

pub use self::sys::*;
