//! `make_float4` and its kin.

use pointer_core::{PointerType, Result};

use super::view_of;
use crate::cuda::sys::*;

macro_rules! constructors {
    ($($number:ty: $($function:ident $view:ident ($($member:ident)*)),*;)*) => {$($(
        #[doc = concat!("A new [`", stringify!($view), "`].")]
        #[inline]
        #[track_caller]
        pub fn $function($($member: $number),*) -> Result<$view> {
            type Plain = <$view as PointerType>::Element;
            view_of(Plain { $($member),* })
        }
    )*)*};
}

constructors! {
    i8: make_char1 char1 (x), make_char2 char2 (x y),
        make_char3 char3 (x y z), make_char4 char4 (x y z w);
    u8: make_uchar1 uchar1 (x), make_uchar2 uchar2 (x y),
        make_uchar3 uchar3 (x y z), make_uchar4 uchar4 (x y z w);
    i16: make_short1 short1 (x), make_short2 short2 (x y),
        make_short3 short3 (x y z), make_short4 short4 (x y z w);
    u16: make_ushort1 ushort1 (x), make_ushort2 ushort2 (x y),
        make_ushort3 ushort3 (x y z), make_ushort4 ushort4 (x y z w);
    i32: make_int1 int1 (x), make_int2 int2 (x y),
        make_int3 int3 (x y z), make_int4 int4 (x y z w);
    u32: make_uint1 uint1 (x), make_uint2 uint2 (x y),
        make_uint3 uint3 (x y z), make_uint4 uint4 (x y z w);
    i64: make_long1 long1 (x), make_long2 long2 (x y),
        make_long3 long3 (x y z), make_long4 long4 (x y z w),
        make_long4_16a long4_16a (x y z w), make_long4_32a long4_32a (x y z w);
    u64: make_ulong1 ulong1 (x), make_ulong2 ulong2 (x y),
        make_ulong3 ulong3 (x y z), make_ulong4 ulong4 (x y z w),
        make_ulong4_16a ulong4_16a (x y z w), make_ulong4_32a ulong4_32a (x y z w);
    i64: make_longlong1 longlong1 (x), make_longlong2 longlong2 (x y),
        make_longlong3 longlong3 (x y z), make_longlong4 longlong4 (x y z w),
        make_longlong4_16a longlong4_16a (x y z w), make_longlong4_32a longlong4_32a (x y z w);
    u64: make_ulonglong1 ulonglong1 (x), make_ulonglong2 ulonglong2 (x y),
        make_ulonglong3 ulonglong3 (x y z), make_ulonglong4 ulonglong4 (x y z w),
        make_ulonglong4_16a ulonglong4_16a (x y z w), make_ulonglong4_32a ulonglong4_32a (x y z w);
    f32: make_float1 float1 (x), make_float2 float2 (x y),
        make_float3 float3 (x y z), make_float4 float4 (x y z w);
    f64: make_double1 double1 (x), make_double2 double2 (x y),
        make_double3 double3 (x y z), make_double4 double4 (x y z w),
        make_double4_16a double4_16a (x y z w), make_double4_32a double4_32a (x y z w);
    usize: make_cudaPos cudaPos (x y z), make_cudaExtent cudaExtent (width height depth);
}

/// A new [`cudaPitchedPtr`]. Like any field that points to memory, it keeps that memory alive.
#[inline]
#[track_caller]
pub fn make_cudaPitchedPtr(
    memory: &impl PointerType,
    pitch: usize,
    xsize: usize,
    ysize: usize,
) -> Result<cudaPitchedPtr> {
    let mut pitched = cudaPitchedPtr::try_default()?;
    pitched.set_ptr(memory)?.set_pitch(pitch)?.set_xsize(xsize)?.set_ysize(ysize)?;
    Ok(pitched)
}
