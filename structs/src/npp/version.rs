//! `nppGetLibVersion` with a result that safe code can read.

use pointer_core::Result;

use super::files::NPP;
use super::sys::NppLibraryVersion;

/// A copy of the loaded NPP's version, whose fields can be read without `unsafe`.
#[allow(non_snake_case)]
#[track_caller]
pub fn nppGetLibVersion() -> Result<NppLibraryVersion> {
    let (loaded, mut copy) = (NPP.version()?, NppLibraryVersion::try_default()?);
    copy.set_major(loaded.major)?.set_minor(loaded.minor)?.set_build(loaded.patch)?;
    Ok(copy)
}
