//! Accounted allocation of device and pinned memory.

#![allow(unsafe_code)]

use pointer_core::extend::cache::{counts_overhead_in, force_cached};
use pointer_core::extend::{Disposer, bytes_of, report};
use pointer_core::{Budget, Element, Pointer, Result};

use super::enqueue::captured_by_others;
use super::handle::Stream;
use super::recording::OpenRecording;
use super::synchronous;
use super::transfer::Transfer;
use crate::checks::{invalid, unscoped_from_here};
use crate::cuda::c_allocations;
use crate::cuda::context::device::Device;
use crate::cuda::memory::allocation::{Allocation, Source};
use crate::cuda::memory::device_pointer::DevicePointer;
use crate::cuda::memory::driver::{Piece, segment_len};
use crate::cuda::memory::lane::{Contents, Lane};
use crate::cuda::memory::operand::Operand;
use crate::cuda::memory::pools::with_driver_relief;
use crate::cuda::memory::span::rounded;
use crate::cuda::ordering::queue::Queue;
use crate::cuda::ordering::users::Users;
use crate::cuda::sys::*;
use crate::cuda::trouble;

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
        let (bytes, kind) = (bytes_of::<T>(len)?, device.memory_kind());
        let size = segment_len(kind, (bytes as usize).max(1));
        let charged = if counts_overhead_in(budget) { rounded(size) as u64 } else { bytes };
        let charge = budget.reserve(kind, charged)?;
        let piece = with_driver_relief(kind, || Piece::segment(*device, kind, size))?;
        // The driver rounds a large block up to whole pages. What the budget is not charged for
        // counts as cached, so that the root's limit still covers it.
        let rounding = if bytes == 0 { 0 } else { (size as u64).saturating_sub(charged) };
        drop(force_cached(kind, rounding));
        let target = piece.start;
        let block = Allocation::new(*device, Source::Plain(piece, rounding), Users::default());
        let zero = Transfer::Fill { target, byte: 0, bytes: bytes as usize };
        // SAFETY: the block has the bytes, and is kept until the fill is done.
        if let Err(error) = unsafe { synchronous::run(*device, zero, &mut []) } {
            report(block.free());
            return Err(error);
        }
        // SAFETY: the block is device memory for `len` elements.
        unsafe { block.into_pointer(target, len, charge) }
    }

    /// Allocates a copy of `values`, as [`new`](Self::new) does.
    #[track_caller]
    pub fn from_slice(values: &[T], device: &Device) -> Result<Self> {
        let pointer = Self::new(values.len(), device)?;
        pointer.put_slice(values)?;
        Ok(pointer)
    }

    /// Allocates `len` zeroed elements in `stream`'s order, like `cudaMallocAsync`, from natptr's
    /// pool. Neither this nor the release waits for the device, unless the only alternative is a
    /// refusal.
    ///
    /// The safe calls order every use of the memory themselves. Before a generated function uses
    /// it on another stream, call [`Stream::track`] or use [`Stream::enqueue`].
    #[doc(alias = "cuMemAllocAsync", alias = "cudaMallocAsync")]
    #[inline]
    #[track_caller]
    pub fn new_on(len: usize, stream: &Stream) -> Result<Self> {
        Self::allocate_on(len, stream, Contents::Zeros)
    }

    /// Like [`new_on`](Self::new_on), but the memory may hold what the same budget left in it. It
    /// never holds another budget's bytes.
    #[inline]
    #[track_caller]
    pub fn new_unzeroed_on(len: usize, stream: &Stream) -> Result<Self> {
        Self::allocate_on(len, stream, Contents::OwnLeftovers)
    }

    #[track_caller]
    fn allocate_on(len: usize, stream: &Stream, contents: Contents) -> Result<Self> {
        let (size, queue) = ((len, bytes_of::<T>(len)?), stream.queue());
        if let Some(graph) = stream.recording() {
            return Self::allocate_in_graph(size, queue, &graph, contents);
        // `is_capturing` also reports a dead context, so it is called after any sign of one too.
        } else if (queue.is_exposed() || trouble::was_seen()) && queue.is_capturing()? {
            return Err(captured_by_others());
        }
        // SAFETY: `Self` is a device pointer.
        unsafe { Allocation::on_lane(stream.lane(), size, contents, false) }
    }

    /// Allocates a part of the graph's memory. Its backing is charged already, so the part is
    /// charged 0 bytes.
    #[cold]
    #[track_caller]
    fn allocate_in_graph(
        (len, bytes): (usize, u64),
        queue: &Queue,
        graph: &OpenRecording<'_>,
        contents: Contents,
    ) -> Result<Self> {
        graph.keep(queue, &[])?;
        let charge = Budget::current().reserve(queue.device.memory_kind(), 0)?;
        let take = || graph.with_arena(|arena| arena.take(bytes as usize));
        let part = match take() {
            Some(part) => part,
            None => {
                add_backing(queue, graph, bytes as usize)?;
                take().ok_or_else(|| invalid("the current budget changed during the allocation"))?
            }
        };
        let target = part.span.start;
        if contents == Contents::Zeros {
            let (_entered, zero) =
                (queue.device.enter()?, Transfer::Fill { target, byte: 0, bytes: bytes as usize });
            // SAFETY: the context is current, and the graph keeps the backing.
            unsafe { zero.give_to(queue)? };
        }
        let block = Allocation::new(queue.device, Source::Part(part), Users::default());
        // SAFETY: the part is device memory for `len` elements.
        unsafe { block.into_pointer(target, len, charge) }
    }

    /// Takes over device memory that something else allocated, such as cudarc, and charges it to
    /// the current budget. At release `keeper` is dropped, after the work that natptr queued on it.
    ///
    /// # Safety
    /// `len` elements at `address` are memory of `device` for as long as `keeper` lives.
    #[track_caller]
    pub unsafe fn from_raw(
        device: &Device,
        address: CUdeviceptr,
        len: usize,
        keeper: impl std::any::Any + Send + Sync,
    ) -> Result<Self> {
        let bytes = bytes_of::<T>(len)?;
        // One block is charged once, even if it came from a generated function.
        c_allocations::forget(address as usize);
        let charge = Budget::current().reserve(device.memory_kind(), bytes)?;
        let block = Allocation::new(*device, Source::Foreign(Box::new(keeper)), Users::default());
        // SAFETY: the caller guarantees `len` elements of device memory for as long as `keeper`
        // lives, and the block keeps `keeper`.
        unsafe { block.into_pointer(address as usize, len, charge) }
    }
}

/// Gives a graph a new backing with space for a part of `bytes`. The backing is allocated and
/// zeroed on a temporary stream, since a fill on the captured stream would become part of the
/// graph.
#[track_caller]
fn add_backing(captured: &Queue, graph: &OpenRecording<'_>, bytes: usize) -> Result<()> {
    let lane = Lane::new(Queue::new(captured.device)?);
    let (ample, kind) =
        (graph.with_arena(|arena| arena.next_backing_len(bytes)), captured.device.memory_kind());
    // The backing gets spare space only if every limit allows that easily. Spare space is not worth
    // a refusal, or a reclaimer's work.
    let has_room = |budget: Budget| {
        let usage = budget.usage(kind);
        usage.limit().is_none_or(|limit| {
            usage.used_bytes() + usage.cached_bytes() + 2 * ample as u64 <= limit
        })
    };
    let is_affordable =
        std::iter::successors(Some(Budget::current()), Budget::parent).all(has_room);
    let (len, _scope) = (if is_affordable { ample } else { rounded(bytes) }, unscoped_from_here());
    // SAFETY: `backing` is a device pointer.
    let backing: DevicePointer<u8> =
        unsafe { Allocation::on_lane(&lane, (len, len as u64), Contents::Zeros, true)? };
    let whole = [Operand::new(&backing, len, true)?];
    graph.keep(captured, &whole)?;
    let anchor = whole[0].lasting_anchor()?;
    graph.with_arena(|arena| arena.add(anchor, whole[0].address, len));
    Ok(())
}

impl Device {
    /// Allocates `len` zeroed elements of page-locked host memory, which every device can copy at
    /// full speed. They count as [`MemoryKind::Pinned`](pointer_core::MemoryKind::Pinned) in the
    /// current budget, and come from a pool.
    ///
    /// If a generated function uses the memory asynchronously, call it in [`Stream::enqueue`].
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
        let size = (len, bytes_of::<T>(len)?);
        self.check()?;
        // SAFETY: `Pointer<T>` is a host pointer.
        unsafe { Allocation::pinned(*self, size, contents) }
    }
}
