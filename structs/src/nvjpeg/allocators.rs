//! natptr's device and pinned memory as nvJPEG's allocators.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{c_int, c_uint, c_void};

use parking_lot::Mutex;
use pointer_core::extend::report;
use pointer_core::{Error, Pointer, PointerScope, PointerType, Result};

use super::sys::*;
use crate::cuda::{Device, DevicePointer, cuCtxGetDevice};

/// A block that nvJPEG has. If the block is pinned, the device that uses it comes too.
type HeldBlock = (Pointer<u8>, Option<Device>);

/// The blocks that nvJPEG has, by their addresses.
static BLOCKS: Mutex<BTreeMap<usize, HeldBlock>> = Mutex::new(BTreeMap::new());

thread_local! {
    /// Why an allocation failed during the call of nvJPEG that this thread is making.
    static REFUSAL: Cell<Option<Error>> = const { Cell::new(None) };
}

pub(super) fn take_refusal() -> Option<Error> {
    REFUSAL.try_with(Cell::take).ok().flatten()
}

fn allocate(bytes: usize, is_pinned: bool) -> Result<usize> {
    // If no context is current, the ordinal stays 0: the device that the runtime is about to
    // choose.
    let mut ordinal = 0;
    _ = cuCtxGetDevice(&mut ordinal);
    let device = Device::new(ordinal as u16)?;
    // The block joins this scope, so that the caller's scope cannot free it while nvJPEG has it.
    let _scope = PointerScope::open();
    // An empty block would have no address of its own.
    let block = match is_pinned {
        true => device.pinned_unzeroed::<u8>(bytes.max(1))?,
        false => DevicePointer::<u8>::new(bytes.max(1), &device)?.as_pointer().clone(),
    };
    let address = block.retain_reference().address();
    BLOCKS.lock().insert(address, (block, is_pinned.then_some(device)));
    Ok(address)
}

/// Stores a new block's address at `place`, and returns the status for nvJPEG. An error is saved in
/// `REFUSAL`.
///
/// # Safety
/// `place` is valid for a write.
unsafe fn answer(place: *mut *mut c_void, outcome: Result<usize>) -> c_int {
    let address = outcome.map_err(|cause| _ = REFUSAL.try_with(|it| it.set(Some(cause))));
    // SAFETY: the caller guarantees that `place` can be written.
    unsafe { place.write(std::ptr::with_exposed_provenance_mut(address.unwrap_or(0))) };
    address.is_err().into()
}

extern "C" fn free(address: *mut c_void) -> c_int {
    let found = BLOCKS.lock().remove(&address.addr());
    let Some((block, user)) = found else { return (!address.is_null()).into() };
    // natptr does not know which of nvJPEG's copies are still running, and the pool would reuse
    // pinned memory at once. So a pinned block is released only when the device is idle. A device
    // block needs no such care, because its free waits for the device anyway.
    let release = move || Ok(_ = block.release_reference());
    report(match user {
        Some(device) => device.when_idle(release),
        None => release(),
    });
    0
}

unsafe extern "C" fn on_device(place: *mut *mut c_void, bytes: usize) -> c_int {
    // SAFETY: nvJPEG passes the place for the address.
    unsafe { answer(place, allocate(bytes, false)) }
}

unsafe extern "C" fn pinned(place: *mut *mut c_void, bytes: usize, _flags: c_uint) -> c_int {
    // SAFETY: nvJPEG passes the place for the address.
    unsafe { answer(place, allocate(bytes, true)) }
}

/// A block is ready for every stream at once, so the stream does not matter.
unsafe extern "C" fn allocate_v2<const IS_PINNED: bool>(
    _context: *mut c_void,
    place: *mut *mut c_void,
    bytes: usize,
    _stream: *mut c_void,
) -> c_int {
    // SAFETY: nvJPEG passes the place for the address.
    unsafe { answer(place, allocate(bytes, IS_PINNED)) }
}

extern "C" fn free_v2(
    _context: *mut c_void,
    address: *mut c_void,
    _bytes: usize,
    _stream: *mut c_void,
) -> c_int {
    free(address)
}

/// The allocator of device memory for `nvjpegCreateEx` and `nvjpegBufferDeviceCreate`.
///
/// Each block is charged to the budget that is current when nvJPEG asks for it. If a limit refuses,
/// the call of nvJPEG fails with that limit's error. No scope frees a block; nvJPEG does.
#[track_caller]
pub fn device_allocator() -> Result<nvjpegDevAllocator_t> {
    let mut allocator = nvjpegDevAllocator_t::try_default()?;
    allocator.set_dev_malloc(&tDevMalloc::from_address(on_device as *const () as usize))?;
    allocator.set_dev_free(&tDevFree::from_address(free as *const () as usize))?;
    Ok(allocator)
}

/// Like [`device_allocator`], for pinned memory.
#[track_caller]
pub fn pinned_allocator() -> Result<nvjpegPinnedAllocator_t> {
    let mut allocator = nvjpegPinnedAllocator_t::try_default()?;
    allocator.set_pinned_malloc(&tPinnedMalloc::from_address(pinned as *const () as usize))?;
    allocator.set_pinned_free(&tPinnedFree::from_address(free as *const () as usize))?;
    Ok(allocator)
}

/// [`device_allocator`] for `nvjpegCreateExV2` and `nvjpegBufferDeviceCreateV2`.
#[track_caller]
pub fn device_allocator_v2() -> Result<nvjpegDevAllocatorV2_t> {
    let (mut allocator, allocate) = (nvjpegDevAllocatorV2_t::try_default()?, allocate_v2::<false>);
    allocator.set_dev_malloc(&tDevMallocV2::from_address(allocate as *const () as usize))?;
    allocator.set_dev_free(&tDevFreeV2::from_address(free_v2 as *const () as usize))?;
    Ok(allocator)
}

/// [`pinned_allocator`] for `nvjpegCreateExV2` and `nvjpegBufferPinnedCreateV2`.
#[track_caller]
pub fn pinned_allocator_v2() -> Result<nvjpegPinnedAllocatorV2_t> {
    let (mut allocator, allocate) =
        (nvjpegPinnedAllocatorV2_t::try_default()?, allocate_v2::<true>);
    allocator.set_pinned_malloc(&tPinnedMallocV2::from_address(allocate as *const () as usize))?;
    allocator.set_pinned_free(&tPinnedFreeV2::from_address(free_v2 as *const () as usize))?;
    Ok(allocator)
}
