//! The hooks. A generated function passes its arguments to its hook before it calls the C function.
//! Afterwards it calls [`AfterCall::end`] on what the hook returned.
//!
//! Each `unsafe` hook has the contract of its C function: every pointer argument is null, or valid
//! for the type that the header gives it.

#![allow(unsafe_code, clippy::unnecessary_wraps)]

use bytemuck::Pod;
use pointer_core::{MemoryKind, Result};

use super::charges::{self, Context, Entry, Key, is_charging};
use super::shapes::{DeepArray, FlatArray, array_bytes, element_bytes, pitched_bytes};

/// `CU_MEM_LOCATION_TYPE_DEVICE`.
const ON_A_DEVICE: i32 = 1;

/// What is left to do when the C function has returned.
#[derive(Default)]
pub(in crate::cuda) enum AfterCall {
    #[default]
    Nothing,
    /// An allocation has been charged. The C function stores its address or handle through the
    /// pointer, and the `fn` turns that value into the key of the charge.
    Allocation(Entry, fn(usize) -> Key, *const usize),
    /// Pages are being mapped at this address, and the mapping is to share their charge.
    Mapping(Entry, usize),
    /// These entries were taken out of the table before the free, because another thread may be
    /// given the same address before the free returns. They go back if the free fails.
    Free(Vec<(Key, Entry)>),
    /// A device is being reset, which frees its context's allocations. `None` checks every device.
    Reset(Option<i32>),
}

impl AfterCall {
    pub(in crate::cuda) fn end(self, succeeded: bool) {
        match self {
            Self::Allocation(mut entry, key, out) if succeeded && !out.is_null() => {
                // SAFETY: the call has just stored an address or a handle there.
                let name = unsafe { out.read_unaligned() };
                // An empty allocation has no address, and is never freed.
                if name != 0 {
                    entry.context =
                        matches!(key(name), Key::InContext(_)).then(Context::current).flatten();
                    charges::put(key(name), entry);
                }
            }
            Self::Mapping(entry, address) if succeeded => {
                charges::put(Key::Mapping(address), entry)
            }
            Self::Free(entries) if !succeeded => {
                entries.into_iter().for_each(|(key, entry)| charges::put(key, entry));
            }
            Self::Reset(device) if succeeded => {
                let is_hit = |context: Context| {
                    device.is_none_or(|it| it == context.device) && context.was_reset()
                };
                drop(charges::take_if(.., |entry| entry.context.is_some_and(is_hit)));
            }
            _ => {}
        }
    }
}

fn on(device: i32) -> MemoryKind {
    MemoryKind::Device(u16::try_from(device).unwrap_or(0))
}

/// # Safety
/// `pointer` is null, or valid for reading a `T`.
unsafe fn read<T: Pod, U>(pointer: *const U) -> Option<T> {
    // SAFETY: the pointer is not null, so the caller guarantees that a `T` can be read from it.
    (is_charging() && !pointer.is_null()).then(|| unsafe { pointer.cast::<T>().read_unaligned() })
}

/// Charges an allocation that belongs to the current context, if charging is on and `bytes` is
/// known.
///
/// # Safety
/// If the C function succeeds, it has stored an address or a handle at `out`.
#[track_caller]
unsafe fn in_context<T>(
    out: *mut T,
    kind: impl FnOnce() -> MemoryKind,
    bytes: Option<u64>,
) -> Result<AfterCall> {
    let Some(bytes) = bytes.filter(|_| is_charging()) else { return Ok(AfterCall::Nothing) };
    Ok(AfterCall::Allocation(Entry::charge(kind(), bytes)?, Key::InContext, out.cast()))
}

fn current_kind() -> MemoryKind {
    on(charges::current_device())
}

#[track_caller]
pub(in crate::cuda) unsafe fn on_device<T>(out: *mut T, bytes: usize) -> Result<AfterCall> {
    // SAFETY: `out` is the C function's out-parameter for the allocation's address.
    unsafe { in_context(out, current_kind, Some(bytes as u64)) }
}

#[track_caller]
pub(in crate::cuda) unsafe fn pooled<T>(out: *mut T, bytes: usize) -> Result<AfterCall> {
    if !is_charging() {
        return Ok(AfterCall::Nothing);
    }
    Ok(AfterCall::Allocation(Entry::charge(current_kind(), bytes as u64)?, Key::Pooled, out.cast()))
}

#[track_caller]
pub(in crate::cuda) unsafe fn pinned<T>(out: *mut T, bytes: usize) -> Result<AfterCall> {
    // SAFETY: `out` is the C function's out-parameter for the allocation's address.
    unsafe { in_context(out, || MemoryKind::Pinned, Some(bytes as u64)) }
}

#[track_caller]
pub(in crate::cuda) unsafe fn pitched<T>(
    out: *mut T,
    width: usize,
    height: usize,
) -> Result<AfterCall> {
    // SAFETY: `out` is the C function's out-parameter for the allocation's address.
    unsafe { in_context(out, current_kind, Some(pitched_bytes(width, height as u64))) }
}

/// `out` is a `cudaPitchedPtr`, which starts with the address.
#[track_caller]
pub(in crate::cuda) unsafe fn volume<T>(
    out: *mut T,
    [width, height, depth]: [usize; 3],
) -> Result<AfterCall> {
    // SAFETY: `out` is the C function's out-parameter, and its first member is the address.
    unsafe { pitched(out, width, height.saturating_mul(depth)) }
}

/// # Safety
/// `extent` is a `cudaExtent`, which is a width, a height and a depth.
pub(in crate::cuda) unsafe fn sides<E: Copy>(extent: E) -> [usize; 3] {
    // SAFETY: the caller guarantees that `E` is a `cudaExtent`, which is three `usize`s.
    unsafe { std::mem::transmute_copy(&extent) }
}

/// `format` is a `cudaChannelFormatDesc`, which starts with the bits of four channels.
#[track_caller]
pub(in crate::cuda) unsafe fn array<T, F>(
    out: *mut T,
    format: *const F,
    sides: [usize; 3],
    levels: u32,
    flags: u32,
) -> Result<AfterCall> {
    let bytes = |bits: [u32; 4]| {
        let element = bits.map(u64::from).iter().sum::<u64>().div_ceil(8);
        array_bytes(sides, element, levels, flags)
    };
    // SAFETY: `out` receives the array's handle. `format` is null, or starts with four 32-bit
    // integers.
    unsafe { in_context(out, current_kind, read(format).map(bytes)) }
}

#[track_caller]
pub(in crate::cuda) unsafe fn driver_array<T, D>(
    out: *mut T,
    shape: *const D,
    levels: u32,
) -> Result<AfterCall> {
    let bytes = |it: DeepArray| {
        array_bytes(it.sides, element_bytes(it.format, it.channels), levels, it.flags)
    };
    // SAFETY: `out` receives the array's handle. `shape` is null, or has the layout of `DeepArray`.
    unsafe { in_context(out, current_kind, read(shape).map(bytes)) }
}

#[track_caller]
pub(in crate::cuda) unsafe fn flat_driver_array<T, D>(
    out: *mut T,
    shape: *const D,
) -> Result<AfterCall> {
    let bytes = |it: FlatArray| {
        let [width, height] = it.sides;
        array_bytes([width, height, 0], element_bytes(it.format, it.channels), 1, 0)
    };
    // SAFETY: `out` receives the array's handle. `shape` is null, or has the layout of `FlatArray`.
    unsafe { in_context(out, current_kind, read(shape).map(bytes)) }
}

/// `properties` is a `CUmemAllocationProp`, whose third and fourth words are the location.
#[track_caller]
pub(in crate::cuda) unsafe fn physical<T, P>(
    out: *mut T,
    bytes: usize,
    properties: *const P,
) -> Result<AfterCall> {
    // SAFETY: `properties` is null, or a struct that starts with four 32-bit words.
    let Some([_, _, place, id]) = (unsafe { read::<[i32; 4], P>(properties) }) else {
        return Ok(AfterCall::Nothing);
    };
    let kind = if place == ON_A_DEVICE { on(id) } else { MemoryKind::Pinned };
    Ok(AfterCall::Allocation(Entry::charge(kind, bytes as u64)?, Key::Pages, out.cast()))
}

pub(in crate::cuda) fn map(address: u64, pages: u64) -> Result<AfterCall> {
    let entry = charges::find(Key::Pages(pages as usize));
    Ok(entry.map_or(AfterCall::Nothing, |entry| AfterCall::Mapping(entry, address as usize)))
}

pub(in crate::cuda) fn unmap(address: u64, bytes: usize) -> Result<AfterCall> {
    let start = address as usize;
    Ok(AfterCall::Free(charges::take(
        Key::Mapping(start)..Key::Mapping(start.saturating_add(bytes)),
    )))
}

pub(in crate::cuda) fn release(pages: u64) -> Result<AfterCall> {
    let key = Key::Pages(pages as usize);
    Ok(AfterCall::Free(charges::take(key..=key)))
}

pub(in crate::cuda) fn free(name: usize) -> Result<AfterCall> {
    Ok(AfterCall::Free(charges::take_allocation(name)))
}

/// `None` is the runtime's current device.
pub(in crate::cuda) fn reset(device: Option<i32>) -> Result<AfterCall> {
    crate::cuda::trouble::note();
    Ok(AfterCall::Reset(device))
}

pub(in crate::cuda) fn destroy_context<T>(context: *mut T) -> Result<AfterCall> {
    let is_its = |entry: &Entry| entry.context.is_some_and(|it| it.raw.address() == context.addr());
    Ok(AfterCall::Free(charges::take_if(.., is_its)))
}
