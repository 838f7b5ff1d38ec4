//! NPP's types and core functions, under their C names. Each library of primitives has a feature.

pub use crate::generated::npp::*;
pub use crate::loader::LIBNPPC;
#[allow(unused_imports, reason = "each library has a feature of its own")]
pub use crate::loader::primitives::*;
