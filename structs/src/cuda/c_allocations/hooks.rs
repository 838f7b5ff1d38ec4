//! What the generated functions call before the C function, with its arguments.
//!
//! Each `unsafe` hook relies on the promise that its caller makes to the C function: a pointer is
//! null, or valid for the type that the header gives it.

#![allow(unsafe_code, clippy::unnecessary_wraps)]

use bytemuck::Pod;
use pointer_core::{MemoryKind, Result};

use super::charges::{self, Context, Entry, Key, is_charging};
use super::shapes::{DeepArray, FlatArray, array_bytes, element_bytes, pitched_bytes};

/// `CU_MEM_LOCATION_TYPE_DEVICE`.
const ON_A_DEVICE: i32 = 1;

/// What is left to do when the C function has returned.
#[derive(Default)]
pub(in crate::cuda) enum Begun {
    #[default]
    Nothing,
    /// The call stores the block's name at the address.
    Allocation(Entry, fn(usize) -> Key, *const usize),
    Mapping(Entry, usize),
    /// The entries left first, since another thread may get the same address before the call returns.
    Free(Vec<(Key, Entry)>),
    Reset(Option<i32>),
}

impl Begun {
    pub(in crate::cuda) fn end(self, succeeded: bool) {
        match self {
            Self::Allocation(mut entry, key, out) if succeeded && !out.is_null() => {
                // SAFETY: the call has just stored an address or a handle there.
                let name = unsafe { out.read_unaligned() };
                // An empty block has no address, and is never freed.
                if name != 0 {
                    entry.context =
                        matches!(key(name), Key::Block(_)).then(Context::current).flatten();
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
    // SAFETY: the caller's promise.
    (is_charging() && !pointer.is_null()).then(|| unsafe { pointer.cast::<T>().read_unaligned() })
}

/// # Safety
/// If the call succeeds, it has stored an address or a handle at `out`.
#[track_caller]
unsafe fn block<T>(
    out: *mut T,
    kind: impl FnOnce() -> MemoryKind,
    bytes: Option<u64>,
) -> Result<Begun> {
    let Some(bytes) = bytes.filter(|_| is_charging()) else { return Ok(Begun::Nothing) };
    Ok(Begun::Allocation(Entry::charge(kind(), bytes)?, Key::Block, out.cast()))
}

fn current_kind() -> MemoryKind {
    on(charges::current_device())
}

#[track_caller]
pub(in crate::cuda) unsafe fn on_device<T>(out: *mut T, bytes: usize) -> Result<Begun> {
    // SAFETY: the caller's promise.
    unsafe { block(out, current_kind, Some(bytes as u64)) }
}

#[track_caller]
pub(in crate::cuda) unsafe fn pooled<T>(out: *mut T, bytes: usize) -> Result<Begun> {
    if !is_charging() {
        return Ok(Begun::Nothing);
    }
    Ok(Begun::Allocation(Entry::charge(current_kind(), bytes as u64)?, Key::Pooled, out.cast()))
}

#[track_caller]
pub(in crate::cuda) unsafe fn pinned<T>(out: *mut T, bytes: usize) -> Result<Begun> {
    // SAFETY: the caller's promise.
    unsafe { block(out, || MemoryKind::Pinned, Some(bytes as u64)) }
}

#[track_caller]
pub(in crate::cuda) unsafe fn pitched<T>(
    out: *mut T,
    width: usize,
    height: usize,
) -> Result<Begun> {
    // SAFETY: the caller's promise.
    unsafe { block(out, current_kind, Some(pitched_bytes(width, height as u64))) }
}

/// `out` is a `cudaPitchedPtr`, which starts with the address.
#[track_caller]
pub(in crate::cuda) unsafe fn volume<T>(
    out: *mut T,
    [width, height, depth]: [usize; 3],
) -> Result<Begun> {
    // SAFETY: the caller's promise.
    unsafe { pitched(out, width, height.saturating_mul(depth)) }
}

/// # Safety
/// `extent` is a `cudaExtent`, which is a width, a height and a depth.
pub(in crate::cuda) unsafe fn sides<E: Copy>(extent: E) -> [usize; 3] {
    // SAFETY: the caller's promise.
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
) -> Result<Begun> {
    let bytes = |bits: [u32; 4]| {
        let element = bits.map(u64::from).iter().sum::<u64>().div_ceil(8);
        array_bytes(sides, element, levels, flags)
    };
    // SAFETY: the caller's promise.
    unsafe { block(out, current_kind, read(format).map(bytes)) }
}

#[track_caller]
pub(in crate::cuda) unsafe fn driver_array<T, D>(
    out: *mut T,
    shape: *const D,
    levels: u32,
) -> Result<Begun> {
    let bytes = |it: DeepArray| {
        array_bytes(it.sides, element_bytes(it.format, it.channels), levels, it.flags)
    };
    // SAFETY: the caller's promise.
    unsafe { block(out, current_kind, read(shape).map(bytes)) }
}

#[track_caller]
pub(in crate::cuda) unsafe fn flat_driver_array<T, D>(
    out: *mut T,
    shape: *const D,
) -> Result<Begun> {
    let bytes = |FlatArray { sides: [width, height], format, channels }| {
        array_bytes([width, height, 0], element_bytes(format, channels), 1, 0)
    };
    // SAFETY: the caller's promise.
    unsafe { block(out, current_kind, read(shape).map(bytes)) }
}

/// `properties` is a `CUmemAllocationProp`, whose third and fourth words are the location.
#[track_caller]
pub(in crate::cuda) unsafe fn physical<T, P>(
    out: *mut T,
    bytes: usize,
    properties: *const P,
) -> Result<Begun> {
    // SAFETY: the caller's promise.
    let Some([_, _, place, id]) = (unsafe { read::<[i32; 4], P>(properties) }) else {
        return Ok(Begun::Nothing);
    };
    let kind = if place == ON_A_DEVICE { on(id) } else { MemoryKind::Pinned };
    Ok(Begun::Allocation(Entry::charge(kind, bytes as u64)?, Key::Pages, out.cast()))
}

pub(in crate::cuda) fn map(address: u64, pages: u64) -> Result<Begun> {
    let entry = charges::find(Key::Pages(pages as usize));
    Ok(entry.map_or(Begun::Nothing, |entry| Begun::Mapping(entry, address as usize)))
}

pub(in crate::cuda) fn unmap(address: u64, bytes: usize) -> Result<Begun> {
    let start = address as usize;
    Ok(Begun::Free(charges::take(Key::Mapping(start)..Key::Mapping(start.saturating_add(bytes)))))
}

pub(in crate::cuda) fn release(pages: u64) -> Result<Begun> {
    let key = Key::Pages(pages as usize);
    Ok(Begun::Free(charges::take(key..=key)))
}

pub(in crate::cuda) fn free(name: usize) -> Result<Begun> {
    Ok(Begun::Free(charges::take_block(name)))
}

/// `None` is the runtime's current device.
pub(in crate::cuda) fn reset(device: Option<i32>) -> Result<Begun> {
    crate::cuda::trouble::note();
    Ok(Begun::Reset(device))
}

pub(in crate::cuda) fn destroy_context<T>(context: *mut T) -> Result<Begun> {
    let is_its = |entry: &Entry| entry.context.is_some_and(|it| it.raw.address() == context.addr());
    Ok(Begun::Free(charges::take_if(.., is_its)))
}
