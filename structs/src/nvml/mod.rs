//! NVML, the library that monitors GPUs: safe everyday queries on [`Device`], and the whole API
//! under its C names.

mod device;
mod gpm;
#[cfg(feature = "cuda")]
mod report;

pub use self::device::{Device, Memory, Process, Utilization};
pub use self::gpm::GpmSample;
#[cfg(feature = "cuda")]
pub use self::report::report;
pub use crate::generated::nvml::*;
pub use crate::loader::LIBNVML;
