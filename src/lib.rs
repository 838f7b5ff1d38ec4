//! JavaCPP's `Pointer` for Rust: native memory with positions, reference counts and scopes, under
//! hard limits, with views and calls for CUDA, NVML, NVRTC and NPP.
//!
//! ```
//! use natptr::prelude::*;
//!
//! let tenant = Budget::root().get_or_create("tenant-a");
//! tenant.set_limit(Some(1 << 20));
//!
//! let scope = PointerScope::open();
//! let mut samples = FloatPointer::new_in(1024, &tenant)?;
//! samples.set_position(4).put(0, 1.5)?;
//! assert!(BytePointer::new_in(1 << 20, &tenant).is_err());
//!
//! drop(scope);
//! assert!(samples.get(0).is_err());
//! assert_eq!(tenant.used_bytes(), 0);
//! # natptr::Result::<()>::Ok(())
//! ```
//!
//! | To | Start at |
//! |---|---|
//! | port JavaCPP code | [`Pointer`], [`PointerScope`], [`indexer`]; or search for the Java name |
//! | call OpenCV, PyTorch or another of JavaCPP's presets | natptr-bindgen, and the module `jars` |
//! | bind a C library | natptr-bindgen, which writes calls of these: [`c_struct!`], [`c_library!`], [`FunctionPointer`] |
//! | limit memory | [`Budget`], [`set_max_bytes`], [`set_max_physical_bytes`], [`FutureExt`] |
//! | charge every `Vec` and `malloc` too | [`heap`], [`io::Checked`], [`in_current_budget`] |
//! | find who holds it | [`report`], [`set_track_call_sites`] |
//! | use a GPU | the modules `cuda`, `nvml`, `nvrtc` and `npp` |
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `cuda`, `nvml`, `nvrtc`, `npp` (default) | those modules. Nothing is linked: each library loads at its first call |
//! | `nppial`, `nppicc`, `nppidei`, `nppif`, `nppig`, `nppim`, `nppist`, `nppisu`, `nppitc`, `npps` | the primitives of that NPP library |
//! | `cublas`, `cudnn`, `cufft`, `cufile`, `cupti`, `curand`, `cusolver`, `cusparse`, `nccl`, `nvjitlink`, `nvjpeg`, `nvtx` | the C functions of that library |
//! | `jars` | the runtime for bindings of JavaCPP's jars |
//! | `html`, `json`, `metrics`, `pprof`, `tracing` | those outputs of the accounting |
//! | `axum` | a router with the operator's endpoints |
//! | `governor` | a thread that keeps the process inside its container |
//! | `cli` | the `natptr` command, which shows saved snapshots |
//! | `stacks` | sampled stacks |
//! | `tokio` | `spawn` and `spawn_blocking`, whose work keeps its budget |
//! | `tower` | a layer that gives each HTTP request a budget |
//! | `rayon` | a budget that follows a parallel iterator |
//! | `allocator-api2` | a budget as the allocator of a collection |
//! | `bytes`, `ndarray` | `Bytes` and ndarray views without a copy |
//!
//! The API uses types of bytemuck 1 and half 2, and with their features those of allocator-api2
//! 0.2, axum 0.8, bytes 1, http 1, http-body 1, metrics 0.25, ndarray 0.17, rayon 1, tokio 1,
//! tower-layer and tower-service 0.3, and tracing 0.1. These versions stay; a later one would get a new feature.
//!
//! natptr is independent of Bytedeco and NVIDIA.

#![forbid(unsafe_code)]

pub use pointer_core::*;
#[cfg(feature = "jars")]
#[doc(inline)]
pub use pointer_jars as jars;
pub use pointer_service::*;
#[cfg(any(feature = "cuda", feature = "nvml"))]
pub use pointer_structs::*;

/// The pointer types, scopes, budgets and traits that most programs use.
pub mod prelude {
    pub use pointer_core::indexer::{
        Bfloat16Indexer, BooleanIndexer, ByteIndexer, CharIndexer, DoubleIndexer, FloatIndexer,
        HalfIndexer, Index, Indexer, IntIndexer, LongIndexer, ShortIndexer, UByteIndexer,
        UIntIndexer, ULongIndexer, UShortIndexer,
    };
    pub use pointer_core::{
        BoolPointer, BooleanPointer, Budget, BytePointer, CLongPointer, CharPointer, DoublePointer,
        FloatPointer, FunctionPointer, IntPointer, LongPointer, MemoryKind, Pointer,
        PointerPointer, PointerScope, PointerType, ShortPointer, SizeTPointer,
    };
    #[cfg(feature = "jars")]
    pub use pointer_jars::Class as _;
    pub use pointer_service::FutureExt as _;
    #[cfg(feature = "rayon")]
    pub use pointer_service::ParallelIteratorExt as _;
}

#[cfg(doctest)]
#[doc = include_str!("../docs/porting.md")]
struct PortingGuide;

#[cfg(all(doctest, feature = "cuda"))]
#[doc = include_str!("../docs/bindings.md")]
struct BindingsGuide;

#[cfg(all(doctest, feature = "cublas"))]
#[doc = include_str!("../docs/libraries.md")]
struct LibrariesGuide;

#[cfg(doctest)]
#[doc = include_str!("../docs/accounting.md")]
struct AccountingGuide;

#[cfg(all(doctest, feature = "governor"))]
#[doc = include_str!("../docs/containers.md")]
struct ContainersGuide;

#[cfg(all(doctest, feature = "axum"))]
#[doc = include_str!("../docs/monitoring.md")]
struct MonitoringGuide;

#[cfg(all(doctest, feature = "axum", feature = "governor", feature = "tower"))]
#[doc = include_str!("../docs/heap.md")]
struct HeapGuide;

#[cfg(all(doctest, feature = "nvml", feature = "nvrtc"))]
#[doc = include_str!("../docs/gpu.md")]
struct GpuGuide;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
