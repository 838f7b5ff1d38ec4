//! NVTX's file. It has no query for its version, and no function that differs between versions.

use pointer_core::ffi::Library;

use crate::loader::{locations, nvidia};

/// `libnvtx3interop.so.1`, or `libnvToolsExt.so.1` before CUDA 12.9. `NATPTR_NVTX_LIBRARY` can give
/// its path.
pub static LIBNVTX: Library = nvidia(
    "libnvtx3interop",
    &["libnvtx3interop.so.1", "libnvToolsExt.so.1"],
    "NATPTR_NVTX_LIBRARY",
)
.search_first_in(|| locations::chosen_toolkit("nvtx"))
.search_in(|| locations::toolkit("nvtx"));
