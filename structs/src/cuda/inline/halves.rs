//! Conversions to and from the 16-bit floats.

use pointer_core::Result;
use pointer_core::ffi::ByValue;
use pointer_core::indexer::{bf16, f16};

use super::view_of;
use crate::cuda::sys::*;

macro_rules! conversions {
    ($number:ident, $plain:ident, $view:ident: $from_float:ident $to_float:ident) => {
        #[doc = concat!("The nearest [`", stringify!($view), "`]. A tie goes to the even one.")]
        #[inline]
        #[track_caller]
        pub fn $from_float(value: f32) -> Result<$view> {
            view_of($plain { x: $number::from_f32(value).to_bits() })
        }

        /// The same number as a `float`.
        #[inline]
        pub fn $to_float(value: impl ByValue<$plain>) -> Result<f32> {
            Ok($number::from_bits(value.into_value()?.x).to_f32())
        }
    };
}

conversions!(f16, __half_raw_raw, __half: __float2half __half2float);
conversions!(bf16, __nv_bfloat16_raw_raw, __nv_bfloat16: __float2bfloat16 __bfloat162float);

pub use self::{__float2bfloat16 as __float2bfloat16_rn, __float2half as __float2half_rn};
