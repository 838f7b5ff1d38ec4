//! The process's one heap in a file.
//!
//! A large allocation gets units of the file to itself. Small ones share a *slab*, which is a
//! unit that talc divides up. Units go back to the disk as soon as they hold nothing.

#![allow(unsafe_code)]

use std::alloc::Layout;
use std::io;
use std::path::Path;
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Mutex, MutexGuard};

use talc::DefaultBinning;
use talc::base::Talc;
use talc::source::Manual;

use super::backed_range::{BackedRange, UNIT};
use crate::base::fork::{self, Thaw};
use crate::base::sync::lock;

/// The most that an allocation takes in a slab.
const LARGEST_IN_SLAB: usize = UNIT / 2;
const ALIGN: usize = 16;

/// Lies just before each allocation.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
struct Header {
    usable: usize,
    /// The bytes that were taken before the allocation's start, the header's included.
    lead: usize,
}

struct FileHeap {
    range: BackedRange,
    slabs: Mutex<Slabs>,
    live_bytes: AtomicUsize,
    /// Whether this is the child of a `fork`. Another thread may have been changing the slabs at the
    /// fork, so a child neither allocates nor frees here.
    is_inherited: AtomicBool,
}

struct Slabs {
    talc: Talc<Manual, DefaultBinning>,
    /// The slab that was emptied last. It stays, or a loop could claim and release one at each turn.
    spare: Option<usize>,
}

static HEAP: AtomicPtr<FileHeap> = AtomicPtr::new(null_mut());
/// The start and the length of the heap's range, which each `free` reads.
static ADDRESSES: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

/// Whether `memory` is an allocation of this heap.
#[inline(always)]
pub(crate) fn contains(memory: *mut u8) -> bool {
    // The length is stored after the start, so it is never paired with a start of 0.
    let len = ADDRESSES[1].load(Acquire);
    memory.addr().wrapping_sub(ADDRESSES[0].load(Relaxed)) < len
}

fn heap() -> Option<&'static FileHeap> {
    // SAFETY: a heap that was stored is never freed.
    unsafe { HEAP.load(Acquire).as_ref() }
}

fn own_heap() -> Option<&'static FileHeap> {
    heap().filter(|heap| !heap.is_inherited.load(Relaxed))
}

/// Opens the heap, unless it is open. One thread at a time may call this.
pub(crate) fn open(folder: &Path, most_bytes: u64) -> io::Result<()> {
    if heap().is_some() {
        let inherited = || io::Error::other("this process was forked while its parent overflowed");
        return own_heap().map(drop).ok_or_else(inherited);
    }
    let (range, mut talc) = (BackedRange::open(folder, most_bytes)?, Talc::new(Manual));
    // SAFETY: unit 0 is for this. Talc keeps its lists in the first memory that it gets, and is left
    // none of the rest to hand out.
    unsafe { talc.claim(range.unit(0).as_ptr(), UNIT).map(|end| talc.truncate(end, null_mut())) };
    let (addresses, slabs) = (range.addresses(), Mutex::new(Slabs { talc, spare: None }));
    fork::copy_last(copy_for_child);
    let heap = Box::new(FileHeap {
        range,
        slabs,
        live_bytes: AtomicUsize::new(0),
        is_inherited: AtomicBool::new(false),
    });
    HEAP.store(Box::into_raw(heap), Release);
    ADDRESSES[0].store(addresses.start, Relaxed);
    ADDRESSES[1].store(addresses.len(), Release);
    Ok(())
}

/// A shared mapping would let parent and child change each other's memory.
fn copy_for_child() -> Thaw {
    let Some(heap) = heap() else { return Box::new(drop) };
    let is_used = heap.range.claimed_bytes() > 0;
    let copy = is_used.then(|| heap.range.copy().ok()).flatten();
    Box::new(move |is_child| {
        if is_child {
            heap.is_inherited.store(true, Relaxed);
            // SAFETY: the child has one thread, and this is the range's copy.
            unsafe { heap.range.part_from_parent(copy) };
            if !is_used {
                ADDRESSES[1].store(0, Relaxed);
                HEAP.store(null_mut(), Relaxed);
            }
        }
    })
}

/// The disk space that the heap takes, if it is open.
pub(crate) fn bytes() -> Option<u64> {
    own_heap().map(|heap| heap.range.claimed_bytes())
}

/// The bytes of the heap's allocations. A few small ones can take far more of the disk.
pub(crate) fn live_bytes() -> u64 {
    own_heap().map_or(0, |heap| heap.live_bytes.load(Relaxed) as u64)
}

/// Gives the spare slab back, and has the disk start on the changed pages.
pub(crate) fn tidy() {
    if let Some(heap) = own_heap().filter(|heap| heap.range.claimed_bytes() > 0) {
        heap.replace_spare(lock!(heap.slabs), None);
        heap.range.start_writing();
    }
}

/// `None` if the heap is not open, or it or its disk is full.
pub(crate) fn allocate(size: usize, align: usize, is_zeroed: bool) -> Option<NonNull<u8>> {
    let (heap, align) = (own_heap()?, align.max(ALIGN));
    let len = size.checked_add(align)?;
    let (start, len) = match len <= LARGEST_IN_SLAB {
        true => (heap.allocate_in_slab(Layout::from_size_align(len, ALIGN).ok()?)?, len),
        false => {
            let units = len.div_ceil(UNIT);
            (heap.range.unit(heap.range.claim(units)?), units * UNIT)
        }
    };
    heap.live_bytes.fetch_add(len, Relaxed);
    let lead =
        (start.addr().get() + size_of::<Header>()).next_multiple_of(align) - start.addr().get();
    // SAFETY: `start` is aligned to 16, so `lead` is at most `align`. The header and `size` bytes
    // thus lie in the `len` bytes that were taken. Units that were just claimed are zeros already.
    unsafe {
        let memory = start.add(lead);
        memory.cast::<Header>().sub(1).write(Header { usable: len - lead, lead });
        if is_zeroed && len <= LARGEST_IN_SLAB {
            memory.write_bytes(0, len - lead);
        }
        Some(memory)
    }
}

/// # Safety
/// `memory` is a live allocation of this heap.
pub(crate) unsafe fn usable_size(memory: *mut u8) -> usize {
    // SAFETY: such an allocation has a header.
    unsafe { memory.cast::<Header>().sub(1).read() }.usable
}

/// # Safety
/// `memory` is a live allocation of this heap, and is not used again.
#[cold]
pub(crate) unsafe fn free(memory: *mut u8) {
    let Some(heap) = own_heap() else { return };
    // SAFETY: the header says what `allocate` took, which the caller gives up.
    unsafe {
        let Header { usable, lead } = memory.cast::<Header>().sub(1).read();
        let (start, len) = (memory.sub(lead), lead + usable);
        heap.live_bytes.fetch_sub(len, Relaxed);
        let unit = heap.range.unit_at(start.addr());
        if len > LARGEST_IN_SLAB {
            return heap.range.release(unit..unit + len / UNIT);
        }
        let mut slabs = lock!(heap.slabs);
        slabs.talc.deallocate(start, Layout::from_size_align_unchecked(len, ALIGN));
        if slabs.spare != Some(unit) && !slabs.talc.reserved(heap.range.unit(unit + 1)).any {
            heap.replace_spare(slabs, Some(unit));
        }
    }
}

impl FileHeap {
    fn allocate_in_slab(&self, layout: Layout) -> Option<NonNull<u8>> {
        let mut slabs = lock!(self.slabs);
        // SAFETY: the size is not 0, and talc gets a unit that was just claimed for it.
        unsafe {
            slabs.talc.try_allocate(layout).or_else(|| {
                let slab = self.range.claim(1)?;
                self.range.advise(slab..slab + 1, true);
                slabs.talc.claim(self.range.unit(slab).as_ptr(), UNIT)?;
                slabs.talc.try_allocate(layout)
            })
        }
    }

    /// Releases the spare slab if it is still empty.
    fn replace_spare(&self, mut slabs: MutexGuard<'_, Slabs>, new: Option<usize>) {
        let Some(old) = std::mem::replace(&mut slabs.spare, new) else { return };
        // SAFETY: talc has that slab, whole. Once it is truncated to nothing, talc has forgotten it.
        unsafe {
            if !slabs.talc.reserved(self.range.unit(old + 1)).any {
                slabs.talc.truncate(self.range.unit(old + 1), null_mut());
                drop(slabs);
                self.range.advise(old..old + 1, false);
                self.range.release(old..old + 1);
            }
        }
    }
}
