//! cuRAND's host API, for random numbers, under its C names.

#[rustfmt::skip]
mod sys;

pub use self::sys::*;
