//! NVTX, which marks events and ranges for profilers, under its C names.

mod files;
#[rustfmt::skip]
mod sys;

pub use self::files::LIBNVTX;
pub use self::sys::*;
