//! natptr.

#![forbid(unsafe_code)]

pub use pointer_core::*;
#[cfg(feature = "cuda")]
pub use pointer_structs::cuda;
#[cfg(feature = "npp")]
pub use pointer_structs::npp;
#[cfg(feature = "nvml")]
pub use pointer_structs::nvml;
#[cfg(feature = "nvrtc")]
pub use pointer_structs::nvrtc;

/// The pointer types, scopes, budgets and traits that most programs use.
pub mod prelude {
    pub use pointer_core::indexer::{
        Bfloat16Indexer, BooleanIndexer, ByteIndexer, CharIndexer, DoubleIndexer, FloatIndexer,
        HalfIndexer, Index, Indexer, IntIndexer, LongIndexer, ShortIndexer, UByteIndexer,
        UIntIndexer, ULongIndexer, UShortIndexer,
    };
    pub use pointer_core::{
        BoolPointer, BooleanPointer, Budget, BytePointer, CLongPointer, CharPointer, DoublePointer,
        FloatPointer, FunctionPointer, FutureExt as _, IntPointer, LongPointer, MemoryKind,
        Pointer, PointerPointer, PointerScope, PointerType, ShortPointer, SizeTPointer,
    };
}

#[cfg(doctest)]
#[doc = include_str!("../docs/porting.md")]
struct PortingGuide;

#[cfg(all(doctest, feature = "cuda"))]
#[doc = include_str!("../docs/bindings.md")]
struct BindingsGuide;

#[cfg(all(doctest, feature = "json"))]
#[doc = include_str!("../docs/accounting.md")]
struct AccountingGuide;
