//! Lets the C functions of every library take natptr's types, such as `&Stream`, in place of CUDA's
//! own.

use pointer_core::extend::{PreparePointer, PrepareTable, Prepared};
use pointer_core::ffi::{PassesAs, Untyped};
use pointer_core::indexer::{bf16, f16};
use pointer_core::{Address, Result};

use super::memory::device_pointer::DevicePointer;
use super::stream::event::Event;
use super::stream::handle::Stream;
use super::sys::*;

impl PreparePointer<CUstream_st_raw> for &Stream {
    #[inline]
    fn prepare(self, _: usize) -> Result<impl Prepared> {
        self.queue().expose();
        Ok(self.raw())
    }
}

impl PreparePointer<CUevent_st_raw> for &Event {
    #[inline]
    fn prepare(self, _: usize) -> Result<impl Prepared> {
        Ok(self.as_raw().as_ptr()?.cast::<std::ffi::c_void>())
    }
}

/// A batched call takes a table of addresses that is in device memory.
macro_rules! device_tables {
    ($($address:ty),*) => {$(
        impl<T> PrepareTable<T> for &DevicePointer<$address> {
            #[inline]
            fn prepare(self, least: usize) -> Result<impl Prepared> {
                PreparePointer::<Untyped>::prepare(self, least)
            }
        }
    )*};
}

device_tables!(Address, CUdeviceptr);

macro_rules! same_layout {
    ($($expected:ty: $($given:ty),*;)*) => {$($(impl PassesAs<$expected> for $given {})*)*};
}

// Java keeps 16-bit floats in a `ShortPointer`.
same_layout! {
    __half_raw_raw: f16, u16, i16;
    __nv_bfloat16_raw_raw: bf16, u16, i16;
    float2_raw: [f32; 2];
    double2_raw: [f64; 2];
}
