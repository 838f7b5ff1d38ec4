//! NVML, the library that monitors GPUs: safe everyday queries on [`Device`], and the whole API
//! under its C names.

mod device;
mod files;
mod gpm;
#[cfg(feature = "cuda")]
mod report;
mod status;
#[rustfmt::skip]
mod sys;

pub use self::device::{Device, Memory, Process, Utilization};
pub use self::files::LIBNVML;
pub use self::gpm::GpmSample;
#[cfg(feature = "cuda")]
pub use self::report::report;
pub use self::sys::*;
