//! NPP's types and core functions under their C names, and safe calls on [`NppStreamContext`].
//! Each library of primitives has a feature of its name.

mod context;
mod files;
mod primitives;
mod status;
#[rustfmt::skip]
mod sys;
mod version;

pub use self::files::*;
pub use self::sys::*;
pub use self::version::nppGetLibVersion;
