//! Copies and fills.

#![allow(unsafe_code)]

use pointer_core::{Element, PointerType, Result};

use super::handle::Stream;
use crate::checks::{about, invalid};
use crate::cuda::context::device::Device;
use crate::cuda::memory::device_pointer::DevicePointer;
use crate::cuda::memory::operand::{Operand, window_bytes};
use crate::cuda::ordering::queue::Queue;
use crate::cuda::sys::*;

/// A copy or a fill whose ranges have been checked.
#[derive(Clone, Copy)]
pub(super) enum Transfer {
    Copy {
        target: usize,
        source: usize,
        bytes: usize,
    },
    /// The devices are the target's and the source's.
    PeerCopy {
        target: usize,
        source: usize,
        bytes: usize,
        devices: [Device; 2],
    },
    Fill {
        target: usize,
        byte: u8,
        bytes: usize,
    },
}

impl Transfer {
    /// A copy of `source`'s window, on a stream of `device`.
    #[inline]
    pub(super) fn copy<'a, P: PointerType>(
        target: &'a impl PointerType<Element = P::Element>,
        source: &'a P,
        device: Device,
    ) -> Result<(Self, [Operand<'a>; 2])> {
        let bytes = window_bytes(source).map_err(about("the source"))?;
        let from = Operand::new(source, bytes, false).map_err(about("the source"))?;
        let to = Operand::new(target, bytes, true).map_err(about("the target"))?;
        if !from.is_on_device() && !to.is_on_device() {
            return Err(invalid("both sides are host memory; use Pointer::copy_from"));
        } else if from.overlaps(bytes, &to, bytes) {
            return Err(invalid("the source and the target overlap"));
        }
        let holders = [&to, &from].into_iter().filter_map(|side| Some(side.allocation()?.device));
        holders.filter(|&holder| holder != device).try_for_each(|holder| holder.check())?;
        let (target, source) = (to.address, from.address);
        let transfer = match to.device().zip(from.device()).map(<[_; 2]>::from) {
            Some(devices) if devices != [device; 2] => {
                Self::PeerCopy { target, source, bytes, devices }
            }
            _ => Self::Copy { target, source, bytes },
        };
        Ok((transfer, [from, to]))
    }

    /// A fill of `target`'s window, on a stream of `device`.
    #[inline]
    pub(super) fn fill<T: Element>(
        target: &DevicePointer<T>,
        byte: u8,
        device: Device,
    ) -> Result<(Self, [Operand<'_>; 1])> {
        let bytes = window_bytes(target)?;
        let target = Operand::new(target, bytes, true)?.on(device)?;
        Ok((Self::Fill { target: target.address, byte, bytes }, [target]))
    }

    /// # Safety
    /// The queue's context is current, and the ranges stay valid until the work is done.
    #[inline]
    pub(super) unsafe fn give_to(self, queue: &Queue) -> Result<()> {
        let stream = queue.raw.get();
        // SAFETY: the stream is live. The caller guarantees that its context is current, and that
        // the ranges stay valid until the work is done.
        unsafe {
            match self {
                Self::Copy { bytes: 0, .. }
                | Self::PeerCopy { bytes: 0, .. }
                | Self::Fill { bytes: 0, .. } => Ok(()),
                Self::Copy { target, source, bytes } => {
                    cuMemcpyAsync(target as u64, source as u64, bytes, stream)
                }
                Self::PeerCopy { target, source, bytes, devices } => {
                    let [to, from] = devices.map(|device| device.raw_context());
                    cuMemcpyPeerAsync(target as u64, &to, source as u64, &from, bytes, stream)
                }
                Self::Fill { target, byte, bytes } => {
                    cuMemsetD8Async(target as u64, byte, bytes, stream)
                }
            }
        }
    }
}

impl Stream {
    /// Queues a copy of `source`, from its position to its limit, to `target`'s position. One or
    /// both are on a device, which need not be this stream's.
    ///
    /// Until the copy is done, a host source acts as if under a read guard and a host target as if
    /// under a write guard. The call returns at once only if the host side is
    /// [pinned](Device::pinned).
    ///
    /// # Errors
    /// If either range is outside its allocation or released, the two overlap, or a guard is open.
    #[doc(alias = "cuMemcpyAsync", alias = "cuMemcpyPeerAsync")]
    pub fn copy<P: PointerType>(
        &self,
        target: &impl PointerType<Element = P::Element>,
        source: &P,
    ) -> Result<()> {
        let (copy, mut operands) = Transfer::copy(target, source, self.device())?;
        // SAFETY: `submit` enters the context, and keeps both ranges.
        self.submit(&mut operands, || unsafe { copy.give_to(self.queue()) })
    }

    /// Queues the setting of every byte from `target`'s position to its limit.
    #[doc(alias = "cuMemsetD8Async")]
    pub fn fill<T: Element>(&self, target: &DevicePointer<T>, byte: u8) -> Result<()> {
        let (fill, mut operands) = Transfer::fill(target, byte, self.device())?;
        // SAFETY: `submit` enters the context, and keeps the range.
        self.submit(&mut operands, || unsafe { fill.give_to(self.queue()) })
    }
}
