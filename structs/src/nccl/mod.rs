//! NCCL, for communication between devices, under its C names.

#[rustfmt::skip]
mod sys;

pub use self::sys::*;
