//! The static conversions of JavaCPP's two 16-bit indexers.

use super::{Bfloat16Indexer, HalfIndexer, kind};

impl HalfIndexer {
    /// The value of a half's bits. It is exact, and a NaN keeps its payload.
    #[doc(alias = "toFloat")]
    #[inline]
    pub fn to_float(bits: u16) -> f32 {
        kind::half_to_float(bits)
    }

    /// The bits of the nearest half, with ties to even. Every NaN gives `0x7e00`.
    #[doc(alias = "fromFloat")]
    #[inline]
    pub fn from_float(value: f32) -> u16 {
        kind::half_from_float(value)
    }
}

impl Bfloat16Indexer {
    /// The value of a bfloat16's bits.
    #[doc(alias = "toFloat")]
    #[inline]
    pub fn to_float(bits: u16) -> f32 {
        kind::bfloat16_to_float(bits)
    }

    /// The high 16 bits: as in Java, this rounds towards zero. Every NaN gives `0x7fc0`.
    #[doc(alias = "fromFloat")]
    #[inline]
    pub fn from_float(value: f32) -> u16 {
        kind::bfloat16_from_float(value)
    }
}
