//! The calls that get memory from the driver and give it back.

#![allow(unsafe_code)]

use std::ffi::c_void;

use bytemuck::Zeroable;
use pointer_core::extend::cache::{PinnedBytes, admit_pinned};
use pointer_core::extend::report;
use pointer_core::{MemoryKind, PointerType, Result};

use super::span::PAGE;
use crate::cuda::c_allocations::uncharged;
use crate::cuda::context::captures::beside_captures;
use crate::cuda::context::device::Device;
use crate::cuda::context::exit::before_exit;
use crate::cuda::sys::*;
use crate::handle::RawHandle;

/// Memory that the driver handed out in one call, and takes back only as a whole.
pub(in crate::cuda) struct Piece {
    pub(super) device: Device,
    pub(in crate::cuda) start: usize,
    pub(in crate::cuda) len: usize,
    origin: Origin,
}

enum Origin {
    /// Pages in a reserved range. They are unmapped without waiting for the device.
    Mapped,
    /// A segment from `cuMemAlloc`.
    Plain,
    /// A segment from `cuMemHostAlloc`.
    Pinned(#[allow(dead_code, reason = "held for its drop")] PinnedBytes),
}

/// The memory that a segment of `bytes` really takes. The driver rounds a device segment of more
/// than half a page up to whole pages, and packs smaller ones into shared pages.
pub(in crate::cuda) fn segment_len(kind: MemoryKind, bytes: usize) -> usize {
    let takes_pages = kind != MemoryKind::Pinned && bytes > PAGE / 2;
    if takes_pages { bytes.next_multiple_of(PAGE) } else { bytes }
}

/// Makes a driver call with the context current, without charging it or disturbing a capture.
fn call<R>(device: Device, allocate: impl FnOnce() -> Result<R>) -> Result<R> {
    let _entered = device.enter()?;
    uncharged(|| beside_captures(allocate))
}

fn location(device: Device) -> <CUmemLocation as PointerType>::Element {
    bytemuck::cast([CU_MEM_LOCATION_TYPE_DEVICE.0 as i32, device.as_raw()])
}

fn properties(device: Device) -> <CUmemAllocationProp as PointerType>::Element {
    let mut properties = <CUmemAllocationProp as PointerType>::Element::zeroed();
    (properties.type_, properties.location) = (CU_MEM_ALLOCATION_TYPE_PINNED, location(device));
    properties
}

/// Reserves addresses for twice the device's memory, which leaves space for holes. `None` if the
/// device cannot map pages, as on a vGPU, or the process has no addresses to spare.
pub(super) fn reserve_addresses(device: Device) -> Option<(usize, usize)> {
    let can_map = CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED;
    device.attribute(can_map).ok().filter(|&is_supported| is_supported != 0)?;
    let (_, total) = device.free_and_total_bytes().ok()?;
    let (len, mut start, mut page) = ((2 * total as usize).next_multiple_of(PAGE), 0u64, 0usize);
    let smallest = CU_MEM_ALLOC_GRANULARITY_MINIMUM;
    // SAFETY: the properties are a complete struct, and the out-parameter is valid.
    unsafe { cuMemGetAllocationGranularity(&mut page, &[properties(device)], smallest) }.ok()?;
    PAGE.is_multiple_of(page).then_some(())?;
    // SAFETY: the out-parameter is valid. The addresses stay reserved until the process ends.
    call(device, || unsafe { cuMemAddressReserve(&mut start, len, PAGE, 0, 0) }).ok()?;
    Some((start as usize, len))
}

impl Piece {
    /// Allocates a segment of device or pinned memory.
    pub(in crate::cuda) fn segment(device: Device, kind: MemoryKind, len: usize) -> Result<Self> {
        let (start, origin) = if kind == MemoryKind::Pinned {
            let counted = admit_pinned(len as u64)?;
            // SAFETY: the out-parameter is valid.
            let pin = |raw: &mut *mut c_void| unsafe {
                cuMemHostAlloc(raw, len, CU_MEMHOSTALLOC_PORTABLE)
            };
            (call(device, || RawHandle::created(pin))?.address(), Origin::Pinned(counted))
        } else {
            let mut start = 0u64;
            // SAFETY: the out-parameter is valid.
            call(device, || unsafe { cuMemAlloc(&mut start, len) })?;
            (start as usize, Origin::Plain)
        };
        Ok(Self { device, start, len, origin })
    }

    /// New pages at `start`, which only `device` can reach.
    ///
    /// # Safety
    /// The addresses came from `reserve_addresses`, are whole pages, and nothing else maps them.
    pub(super) unsafe fn mapped(device: Device, start: usize, len: usize) -> Result<Self> {
        let mut pages = 0u64;
        // SAFETY: the caller guarantees that the addresses are reserved, whole pages and not
        // mapped. The mapping keeps the pages after their handle is released.
        call(device, || unsafe {
            cuMemCreate(&mut pages, len, &[properties(device)], 0)?;
            let mapped = cuMemMap(start as u64, len, 0, pages, 0);
            report(cuMemRelease(pages));
            mapped
        })?;
        let piece = Self { device, start, len, origin: Origin::Mapped };
        match piece.share_with(device) {
            Ok(()) => Ok(piece),
            // SAFETY: nothing has used the pages.
            Err(error) => unsafe { piece.free() }.and(Err(error)),
        }
    }

    pub(super) fn is_mapped(&self) -> bool {
        matches!(self.origin, Origin::Mapped)
    }

    /// Lets `user` read and write mapped pages. A segment needs no such call, because peer access
    /// between the contexts covers it.
    pub(super) fn share_with(&self, user: Device) -> Result<()> {
        if !self.is_mapped() {
            return Ok(());
        }
        let mut access = <CUmemAccessDesc as PointerType>::Element::zeroed();
        (access.location, access.flags) = (location(user), CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
        // SAFETY: the pages are mapped, and there is one description.
        call(self.device, || unsafe { cuMemSetAccess(self.start as u64, self.len, &[access], 1) })
    }

    /// # Safety
    /// Nothing uses the memory any more, on the host or on a device.
    pub(in crate::cuda) unsafe fn free(self) -> Result<()> {
        let Self { device, start, len, .. } = self;
        // SAFETY: the caller guarantees that nothing uses the memory. Each origin is freed by its
        // matching call, and only once, since this consumes the piece.
        let free = || unsafe {
            match self.origin {
                Origin::Mapped => cuMemUnmap(start as u64, len),
                Origin::Plain => cuMemFree(start as u64),
                Origin::Pinned(_) => cuMemFreeHost(start as *mut c_void),
            }
        };
        // Mapped pages belong to no context, and so outlive a reset.
        uncharged(|| match self.is_mapped() && device.is_gone() {
            true => before_exit(free).unwrap_or(Ok(())),
            false => device.clean_up(free),
        })
    }
}
