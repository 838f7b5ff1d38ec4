//! Accounted allocation of device and pinned memory.

#![allow(unsafe_code)]

use std::panic::Location;

use pointer_core::backend::cache::{
    LastUser, Served, add_cached, admit_pinned, may_cache, remove_cached, unpark,
};
use pointer_core::backend::{bytes_of, report};
use pointer_core::{
    Budget, Element, ErrorKind, Pointer, Reservation, Result, deallocate_references,
};

use super::allocation::{Allocation, Source};
use super::cache::{Cache, Class, PINNED};
use super::queue::beside_captures;
use super::{Device, DevicePointer, Stream};
use crate::generated::cuda::*;
use crate::handle::RawHandle;

/// What a new allocation may contain.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Contents {
    Zeros,
    /// Zeros, or what the same budget left there.
    OwnLeftovers,
}

impl<T: Element> DevicePointer<T> {
    /// Allocates `len` zeroed elements, like `cudaMalloc`. They are charged to the current
    /// [`Budget`] and join the innermost scope.
    ///
    /// The free waits for the device, so it runs on the deallocator thread, and the bytes show as
    /// pending until then. For many short-lived buffers use [`new_on`](Self::new_on).
    #[doc(alias = "cuMemAlloc", alias = "cudaMalloc")]
    #[track_caller]
    pub fn new(len: usize, device: &Device) -> Result<Self> {
        Self::new_in(len, device, &Budget::current())
    }

    /// Like [`new`](Self::new), charged to `budget`.
    #[track_caller]
    pub fn new_in(len: usize, device: &Device, budget: &Budget) -> Result<Self> {
        let (bytes, cache) = (bytes_of::<T>(len)?, device.cache());
        let charge = reserve(cache, budget, bytes)?;
        let block = from_driver(cache, || {
            let (_entered, mut address) = (device.enter()?, 0u64);
            // SAFETY: the out-parameter is valid, and then holds a new block.
            unsafe {
                cuMemAlloc(&mut address, (bytes as usize).max(1))?;
                Ok(Allocation::new(*device, Source::Plain, address as usize, bytes as usize))
            }
        })?;
        let stream = device.default_stream();
        let block = prepared(block, |block| {
            zero_on(stream, block, block.size).and_then(|()| stream.queue().synchronize())
        })?;
        // SAFETY: the block is device memory for `len` elements.
        unsafe { block.into_pointer(len, charge) }
    }

    /// Allocates `len` zeroed elements in `stream`'s order, like `cudaMallocAsync`, through a cache
    /// of free blocks. Neither this nor the release waits for the device.
    ///
    /// The safe calls order every use of the memory themselves. Before a generated function uses
    /// it on another stream, call [`Stream::track`].
    #[doc(alias = "cuMemAllocAsync", alias = "cudaMallocAsync")]
    #[inline]
    #[track_caller]
    pub fn new_on(len: usize, stream: &Stream) -> Result<Self> {
        let (block, charge) = pooled(bytes_of::<T>(len)?, stream, Contents::Zeros)?;
        // SAFETY: the block is device memory for at least `len` elements.
        unsafe { block.into_pointer(len, charge) }
    }

    /// Like [`new_on`](Self::new_on), but the memory may hold what the same budget left in it. It
    /// never holds another budget's bytes.
    #[inline]
    #[track_caller]
    pub fn new_unzeroed_on(len: usize, stream: &Stream) -> Result<Self> {
        let (block, charge) = pooled(bytes_of::<T>(len)?, stream, Contents::OwnLeftovers)?;
        // SAFETY: the block is device memory for at least `len` elements.
        unsafe { block.into_pointer(len, charge) }
    }

    /// Takes over device memory that something else allocated, such as cudarc, and charges it to
    /// the current budget. At release `owner` is dropped, after the work that natptr queued on it.
    ///
    /// # Safety
    /// `len` elements at `address` are memory of `device` for as long as `owner` lives.
    #[track_caller]
    pub unsafe fn from_raw(
        device: &Device,
        address: CUdeviceptr,
        len: usize,
        owner: impl std::any::Any + Send + Sync,
    ) -> Result<Self> {
        let bytes = bytes_of::<T>(len)?;
        let charge = reserve(device.cache(), &Budget::current(), bytes)?;
        // SAFETY: the caller's promise.
        unsafe {
            Allocation::new(
                *device,
                Source::Foreign(Box::new(owner)),
                address as usize,
                bytes as usize,
            )
            .into_pointer(len, charge)
        }
    }
}

impl Device {
    /// Allocates `len` zeroed elements of page-locked host memory, which every device can copy at
    /// full speed. They count as [`MemoryKind::Pinned`](pointer_core::MemoryKind::Pinned) in the
    /// current budget, and come from a cache of free blocks.
    ///
    /// If a generated function uses the memory asynchronously, synchronise before releasing it.
    #[doc(alias = "cuMemAllocHost", alias = "cudaMallocHost", alias = "cudaHostAlloc")]
    #[track_caller]
    pub fn pinned<T: Element>(&self, len: usize) -> Result<Pointer<T>> {
        self.allocate_pinned(len, Contents::Zeros)
    }

    /// Like [`pinned`](Self::pinned), but the memory may hold what the same budget left in it. It
    /// never holds another budget's bytes.
    #[track_caller]
    pub fn pinned_unzeroed<T: Element>(&self, len: usize) -> Result<Pointer<T>> {
        self.allocate_pinned(len, Contents::OwnLeftovers)
    }

    #[track_caller]
    fn allocate_pinned<T: Element>(&self, len: usize, contents: Contents) -> Result<Pointer<T>> {
        let (bytes, budget) = (bytes_of::<T>(len)?, Budget::current());
        let (mut block, charge) = obtain(
            &PINNED,
            &budget,
            bytes,
            |block| is_from(block, &budget),
            |size| {
                let counted = admit_pinned(&budget, size as u64)?;
                let _entered = self.enter()?;
                // SAFETY: the out-parameter is valid, and then holds a new block.
                unsafe {
                    let raw = RawHandle::created(|raw| {
                        cuMemHostAlloc(raw, size.max(1), CU_MEMHOSTALLOC_PORTABLE)
                    })?;
                    Ok(Allocation::new(*self, Source::Pinned(counted), raw.address(), size))
                }
            },
        )?;
        let dirty = take_over(&mut block, &budget, bytes, contents);
        // SAFETY: the block is host memory that nothing else uses, and has at least `dirty` bytes.
        // Whatever was not zeroed here was zeroed when this budget first got the block.
        unsafe {
            std::ptr::with_exposed_provenance_mut::<u8>(block.address).write_bytes(0, dirty);
            block.into_pointer(len, charge)
        }
    }
}

#[track_caller]
fn pooled(
    bytes: u64,
    stream: &Stream,
    contents: Contents,
) -> Result<(Box<Allocation>, Reservation)> {
    let (device, queue, budget) = (stream.device(), stream.queue(), Budget::current());
    let is_ready =
        |block: &mut Allocation| is_from(block, &budget) && block.users_mut().is_only(queue);
    let (block, charge) = obtain(device.cache(), &budget, bytes, is_ready, |size| {
        let (_entered, mut address) = (device.enter()?, 0u64);
        // SAFETY: the stream is live, the out-parameter is valid, and it then holds a new block.
        unsafe {
            cuMemAllocAsync(&mut address, size.max(1), stream.raw())?;
            Ok(Allocation::new(device, Source::Pool, address as usize, size))
        }
    })?;
    let block = prepared(block, |block| {
        block.users_mut().claim(queue, true)?;
        let dirty = take_over(block, &budget, bytes, contents);
        zero_on(stream, block, dirty)
    })?;
    Ok((block, charge))
}

#[inline]
fn is_from(block: &Allocation, budget: &Budget) -> bool {
    block.last_user.as_ref().is_some_and(|user| user.is(budget))
}

/// Gives a block to `budget`, and returns how many of its bytes must be zeroed.
#[inline]
fn take_over(block: &mut Allocation, budget: &Budget, bytes: u64, contents: Contents) -> usize {
    if is_from(block, budget) {
        return if contents == Contents::Zeros { bytes as usize } else { 0 };
    }
    block.last_user = Some(LastUser::new(budget));
    // All of it, since this budget's next request may reach further.
    block.size
}

#[inline]
fn zero_on(stream: &Stream, block: &Allocation, bytes: usize) -> Result<()> {
    if bytes == 0 {
        return Ok(());
    }
    let _entered = stream.device().enter()?;
    // SAFETY: the block has that many bytes, and its free waits for this stream.
    unsafe { stream.fill_bytes(block.address, 0, bytes) }
}

/// Frees the block if `prepare` fails.
#[inline]
fn prepared(
    mut block: Box<Allocation>,
    prepare: impl FnOnce(&mut Allocation) -> Result<()>,
) -> Result<Box<Allocation>> {
    match prepare(&mut block) {
        Ok(()) => Ok(block),
        Err(error) => {
            report(block.free_unowned());
            Err(error)
        }
    }
}

/// A block of at least `bytes` with its charge: from the cache, else from `allocate`.
#[inline(always)]
#[track_caller]
fn obtain(
    cache: &'static Cache,
    budget: &Budget,
    bytes: u64,
    is_ready: impl Fn(&mut Allocation) -> bool,
    allocate: impl Fn(usize) -> Result<Box<Allocation>>,
) -> Result<(Box<Allocation>, Reservation)> {
    let (class, caller) = (Class::of(bytes as usize), Location::caller());
    let mut woken_after_the_lock = Served::default();
    let pay = || unpark(budget, cache.kind, bytes, caller, &mut woken_after_the_lock);
    let cached = class.and_then(|class| cache.take(class, is_ready, pay));
    drop(woken_after_the_lock);
    if let Some((block, charge)) = cached {
        return Ok((block, charge));
    }
    // Taken apart, or both results would share one place on the stack and be copied from it.
    let (block, charge) = obtain_new(cache, budget, bytes, class, &allocate)?;
    Ok((block, charge))
}

#[inline(never)]
#[track_caller]
fn obtain_new(
    cache: &Cache,
    budget: &Budget,
    bytes: u64,
    class: Option<Class>,
    allocate: &dyn Fn(usize) -> Result<Box<Allocation>>,
) -> Result<(Box<Allocation>, Reservation)> {
    let charge = reserve(cache, budget, bytes)?;
    // The rounding is real memory too. Without room for it, the block is exact and is not kept.
    if let Some(class) = class.filter(|class| add_cached(cache.kind, class.size as u64 - bytes)) {
        let rounding = class.size as u64 - bytes;
        match from_driver(cache, || allocate(class.size)) {
            Ok(mut block) => {
                (block.cached, block.is_cacheable) = (rounding, true);
                return Ok((block, charge));
            }
            Err(error) => {
                remove_cached(cache.kind, rounding);
                if error.kind() != ErrorKind::OutOfMemory {
                    return Err(error);
                }
            }
        }
    }
    Ok((from_driver(cache, || allocate(bytes as usize))?, charge))
}

/// The cache gives way through its reclaimer, or here if it is past the limit already or if
/// reclaimers are switched off.
#[track_caller]
fn reserve(cache: &Cache, budget: &Budget, bytes: u64) -> Result<Reservation> {
    if !may_cache(cache.kind) {
        cache.shrink_to(0);
    } else if pointer_core::max_retries() == 0 {
        let usage = Budget::root().usage(cache.kind);
        let needed = usage.used_bytes().saturating_add(usage.cached_bytes()).saturating_add(bytes);
        if usage.limit().is_some_and(|limit| needed > limit) {
            cache.shrink_to(0);
        }
    }
    budget.reserve(cache.kind, bytes)
}

/// When the driver is out of memory, gives it back all that is free and asks once more.
fn from_driver(
    cache: &Cache,
    allocate: impl Fn() -> Result<Box<Allocation>>,
) -> Result<Box<Allocation>> {
    let allocate = || beside_captures(&allocate);
    match allocate() {
        Err(error) if error.kind() == ErrorKind::OutOfMemory => {
            deallocate_references();
            cache.shrink_to(0);
            allocate()
        }
        outcome => outcome,
    }
}
