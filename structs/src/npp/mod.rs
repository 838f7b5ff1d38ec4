//! NPP's types and core functions under their C names, and safe calls on [`NppStreamContext`].
//! Each library of primitives has a feature of its name.

mod context;
mod primitives;

pub use crate::adapted::nppGetLibVersion;
pub use crate::generated::npp::*;
pub use crate::loader::LIBNPPC;
pub use crate::loader::primitives::*;
