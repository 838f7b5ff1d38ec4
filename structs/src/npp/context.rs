//! `NppStreamContext`: building one, and checking one before NPP relies on it.

#![allow(unsafe_code)]

use bytemuck::Zeroable;
use pointer_core::extend::{Access, BlockBorrow};
use pointer_core::{Address, Deallocator, Pointer, PointerType, Result};

use super::sys::*;
use crate::checks::{about, invalid, unscoped};
use crate::cuda::*;

/// The deallocator of the `hStream` field that `for_stream` sets. It keeps the stream alive, and
/// lets `checked` find the `Stream` behind the handle.
struct KeptStream(Stream);

impl Deallocator for KeptStream {
    fn deallocate(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

impl NppStreamContext {
    /// The context for running NPP's primitives on `stream`, built from the device's attributes.
    /// It keeps the stream alive, and needs no NPP library.
    #[track_caller]
    pub fn for_stream(stream: &Stream) -> Result<Self> {
        let (fields, mut context) = (fields_for(stream)?, Self::try_default()?);
        context.put(0, fields)?;
        if fields.hStream != Address(0) {
            let handle = CUstream::from_address(fields.hStream.0);
            // SAFETY: the capacity is 0, so no bytes are wrapped.
            let handle =
                unscoped(|| unsafe { handle.with_deallocator(KeptStream(stream.clone())) })?;
            context.set_h_stream(&handle)?;
        }
        Ok(context)
    }

    /// libnppc's own context for `device`, which is for the default stream unless `nppSetStream`
    /// chose another. NPP 13 no longer declares this call; prefer [`for_stream`](Self::for_stream).
    #[doc(alias = "nppGetStreamContext")]
    #[track_caller]
    pub fn from_library(device: &Device) -> Result<Self> {
        let (_entered, mut fields) = (device.enter()?, NppStreamContext_raw::zeroed());
        // SAFETY: the out-parameter is valid. Without a driver NPP would return garbage and report
        // success, but `device` proves that there is a driver.
        unsafe { nppGetStreamContext(&mut fields)? };
        Pointer::from_slice(&[fields]).map(Self::from_pointer)
    }

    /// The stream that the context names, and a copy of the context's fields. It fails if any field
    /// does not describe that stream, because NPP itself notices few such mistakes.
    pub(super) fn checked(&self) -> Result<(Stream, NppStreamContext_raw)> {
        let given = self.get(0)?;
        let stream = self.stream(given.nCudaDeviceId).map_err(about("hStream"))?;
        let right = fields_for(&stream)?;
        let (given_bytes, right_bytes) = (bytemuck::bytes_of(&given), bytemuck::bytes_of(&right));
        let Some(wrong) =
            given_bytes.iter().zip(right_bytes).position(|(given, right)| given != right)
        else {
            return Ok((stream, right));
        };
        let fields = <Self as pointer_core::extend::SealedPointerType>::FIELDS;
        let field = fields
            .iter()
            .rfind(|&&(_, offset)| offset <= wrong)
            .map_or("a field", |&(name, _)| name);
        Err(invalid(format!("{field} of the NppStreamContext does not describe {stream:?}")))
    }

    fn stream(&self, ordinal: i32) -> Result<Stream> {
        let handle = self.h_stream()?;
        if handle.current_address()? == 0 {
            let ordinal = u16::try_from(ordinal)
                .map_err(|_| invalid(format!("there is no device {ordinal}")))?;
            return Ok(Device::new(ordinal)?.default_stream().clone());
        }
        let borrow = BlockBorrow::new(&handle, 0, Access::Anchor).ok();
        let kept = borrow.as_ref().and_then(BlockBorrow::deallocator::<KeptStream>);
        kept.map(|kept| kept.0.clone())
            .ok_or_else(|| invalid("this stream was not set by for_stream"))
    }
}

fn fields_for(stream: &Stream) -> Result<NppStreamContext_raw> {
    let device = stream.device();
    let ((major, minor), _entered, mut flags) =
        (device.compute_capability()?, device.enter()?, 0u32);
    // SAFETY: the stream is live, and the out-parameter is valid.
    unsafe { cuStreamGetFlags(stream.raw(), &mut flags)? };
    Ok(NppStreamContext_raw {
        hStream: Address(stream.as_raw().address()),
        nCudaDeviceId: device.ordinal().into(),
        nMultiProcessorCount: device.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        nMaxThreadsPerMultiProcessor: device
            .attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?,
        nMaxThreadsPerBlock: device.attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
        nSharedMemPerBlock: device.attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?
            as usize,
        nCudaDevAttrComputeCapabilityMajor: major,
        nCudaDevAttrComputeCapabilityMinor: minor,
        nStreamFlags: flags,
        ..Zeroable::zeroed()
    })
}
