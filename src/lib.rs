//! natptr.

#![forbid(unsafe_code)]

pub use pointer_core::*;

/// The pointer types, scopes, budgets and traits that most programs use.
pub mod prelude {
    pub use pointer_core::{
        BoolPointer, BooleanPointer, Budget, BytePointer, CLongPointer, CharPointer, DoublePointer,
        FloatPointer, FunctionPointer, FutureExt as _, IntPointer, LongPointer, MemoryKind,
        Pointer, PointerPointer, PointerScope, PointerType, ShortPointer, SizeTPointer,
    };
}
