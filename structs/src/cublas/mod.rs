//! cuBLAS, cuBLASLt and cuBLASXt, for dense linear algebra, under their C names.
//!
//! `cublasSgemm` and its kin take a handle, as in `cublas_v2.h`. Their forms in `cublas.h` end in
//! `_legacy`.

#[rustfmt::skip]
mod sys;

pub use self::sys::*;
