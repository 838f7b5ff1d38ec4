//! Memory that a piece of work uses.

use std::sync::Arc;

use pointer_core::extend::{Access, BlockBorrow};
use pointer_core::{PointerType, Result};

use super::allocation::Allocation;
use crate::checks::invalid;
use crate::cuda::context::device::Device;
use crate::cuda::ordering::in_flight::Flight;

/// Memory that one call reads or writes. The operand's anchor keeps the memory alive while the work
/// is being queued.
pub(crate) struct Operand<'a> {
    anchor: BlockBorrow<'a>,
    pub(crate) address: usize,
    pub(in crate::cuda) writes: bool,
    /// Tracks the work on host memory. It is `None` for device memory, whose work is tracked by
    /// `Allocation::users`.
    pub(in crate::cuda) flight: Option<Arc<Flight>>,
}

/// The bytes from a pointer's position to its limit. A limit of 0 means one element.
pub(in crate::cuda) fn window_bytes(pointer: &impl PointerType) -> Result<usize> {
    let window = pointer.as_pointer().as_byte_buffer()?;
    Ok(window.limit() - window.position())
}

impl<'a> Operand<'a> {
    /// Checks that `bytes` bytes lie at `pointer`'s position.
    #[inline(always)]
    pub(crate) fn new(pointer: &'a impl PointerType, bytes: usize, writes: bool) -> Result<Self> {
        let (anchor, address) = BlockBorrow::with_address(pointer, bytes, Access::Anchor)?;
        Ok(Self::anchored(anchor, address, writes))
    }

    #[inline(always)]
    pub(in crate::cuda) fn anchored(anchor: BlockBorrow<'a>, address: usize, writes: bool) -> Self {
        let flight = (!anchor.is_on_device()).then(|| Flight::of(&anchor));
        Self { address, anchor, writes, flight }
    }

    /// The anchor of the block by which work is ordered. For a part of a graph's memory, that block
    /// is the part's backing.
    #[inline]
    pub(in crate::cuda) fn block(&self) -> &BlockBorrow<'a> {
        self.anchor.deallocator().and_then(Allocation::backing).unwrap_or(&self.anchor)
    }

    #[inline]
    pub(in crate::cuda) fn allocation(&self) -> Option<&Allocation> {
        self.block().deallocator()
    }

    #[inline]
    pub(in crate::cuda) fn is_on_device(&self) -> bool {
        self.flight.is_none()
    }

    /// Whether this is host memory that natptr has not pinned.
    #[inline]
    pub(in crate::cuda) fn is_pageable(&self) -> bool {
        !self.is_on_device() && self.allocation().is_none()
    }

    /// The device that has the memory. `None` for host memory.
    #[inline]
    pub(in crate::cuda) fn device(&self) -> Option<Device> {
        self.allocation().filter(|_| self.is_on_device()).map(|allocation| allocation.device)
    }

    /// Fails unless this is memory of `device`.
    pub(crate) fn on(self, device: Device) -> Result<Self> {
        match self.device() {
            Some(own) if own == device => Ok(self),
            Some(own) => {
                own.check()?;
                Err(invalid(format!("the memory is on {own:?}, and the stream on {device:?}")))
            }
            None => Err(invalid("this is host memory, where device memory is needed")),
        }
    }

    /// Fails if this is another device's memory, which the kernels of `user` would fault on.
    #[inline]
    pub(in crate::cuda) fn check_reach(&self, user: Device) -> Result<()> {
        let Some(other) = self.allocation().filter(|it| it.device != user) else { return Ok(()) };
        other.device.check()?;
        if !self.is_on_device() || other.is_shared_with(user, self.address)? {
            return Ok(());
        }
        Err(invalid(format!(
            "the memory is on {:?}, which {user:?} cannot reach without Device::enable_peer_access",
            other.device
        )))
    }

    /// An anchor on [`block`](Self::block) that can outlive the pointer.
    pub(in crate::cuda) fn lasting_anchor(&self) -> Result<BlockBorrow<'static>> {
        self.block().again(Access::Anchor)
    }

    pub(crate) fn overlaps(&self, bytes: usize, other: &Operand<'_>, other_bytes: usize) -> bool {
        self.address < other.address + other_bytes && other.address < self.address + bytes
    }
}
