//! The files of the driver and the runtime, and their versions.

use pointer_core::ffi::Library;

use crate::loader::queries::ask_number;
use crate::loader::version::Api;
use crate::loader::{locations, nvidia, toolkit};

/// The driver, `libcuda.so.1`. `NATPTR_CUDA_LIBRARY` can give its path.
pub static LIBCUDA: Library =
    nvidia("libcuda", &["libcuda.so.1"], "NATPTR_CUDA_LIBRARY").search_in(locations::driver);

/// The runtime, `libcudart.so.13` or `.12`. `NATPTR_CUDART_LIBRARY` can give its path.
pub static LIBCUDART: Library = toolkit!("libcudart", "NATPTR_CUDART_LIBRARY")
    .search_first_in(|| locations::chosen_toolkit("cuda_runtime"))
    .search_in(|| locations::toolkit("cuda_runtime"))
    .accept_if(|library| RUNTIME.check_major(library));

pub(crate) static DRIVER: Api = Api {
    name: "CUDA driver",
    library: &LIBCUDA,
    query: "cuDriverGetVersion",
    ask: ask_number::<1000, 10>,
};
pub(crate) static RUNTIME: Api = Api {
    name: "CUDA runtime",
    library: &LIBCUDART,
    query: "cudaRuntimeGetVersion",
    ask: ask_number::<1000, 10>,
};
