//! Overflow: when the room is nearly gone, the heaps grow in a file, whose pages the kernel can take
//! back. Work that reaches no check then gets slow, and the process lives.
//!
//! The allocating thread decides this itself, since the governor may be waiting for a core. It needs
//! no lock and no allocation for that. The governor publishes a *ceiling*, the most private bytes that
//! the process may have, and the thread compares the kernel's figure with it. So that this happens
//! seldom, all threads count their allocations against an estimate of the room.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::path::Path;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};
use std::thread::Thread;

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::fork::{Global, is_forking};
use crate::base::refusal::Heap;
use crate::budget::admission::physical::blame::{CRITICAL_SHARE, MODEST_SHARE};
use crate::budget::admission::physical::gauge::Gauge;
use crate::budget::admission::physical::unwritten;
use crate::budget::ledger::settings::settings;
use crate::budget::meter::tag::TAG_BYTES;
use crate::budget::meter::{self, Standing};
use crate::os::file_heap;
use crate::os::process::physical_bytes;
use crate::os::written::move_and_discard;

/// Whether the build has the overflow file. Without it, the allocators make no test at all.
const IS_BUILT: bool = cfg!(all(target_os = "linux", feature = "overflow"));

/// The bytes that a thread allocates in one place before it decides again.
const STRETCH: usize = 64 << 10;
/// About what an allocator adds to a small allocation.
const OVERHEAD: usize = 16;

/// An overdrawn budget leaves this share of the limit to the others, and to the file's pages.
const OVERDRAWN_SHARE: i64 = 4;
/// The file's default size, as a multiple of the limit. Its page tables take 1/512 of that in RAM.
const FILE_FACTOR: u64 = 16;

/// The limit with the least room. 0 while no governor publishes it.
static LIMIT: AtomicI64 = AtomicI64::new(0);
static CEILING: AtomicI64 = AtomicI64::new(0);
/// The room when it was last measured, less twice what was allocated since.
static ESTIMATE: AtomicI64 = AtomicI64::new(0);
/// The bytes of large allocations that are being made, and so are not listed as unwritten yet.
static PROMISED: AtomicI64 = AtomicI64::new(0);
/// Counts the stretches and the large allocations that went to the file.
static OVERFLOWS: AtomicU64 = AtomicU64::new(0);

static GOVERNOR: Global<Option<Thread>> = Global::new(None, |governor| {
    LIMIT.store(0, Relaxed);
    std::mem::forget(governor.take());
});
/// Whether the governor was woken since it last published.
static HAS_CALLED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// What is left of the thread's stretch, in RAM or else in the file.
    static LEFT_IN_RAM: Cell<usize> = const { Cell::new(0) };
    static LEFT_IN_FILE: Cell<usize> = const { Cell::new(0) };
}

/// Opens the file in `folder`, for a process whose limit is `limit`. It stays open for good.
///
/// # Errors
/// If the folder is in memory or not writable, or its file system has no nameless files.
pub fn open(folder: &Path, limit: u64) -> Result<()> {
    static OPENING: Global<()> = Global::new((), |()| {});
    let most_bytes = settings().max_overflow_bytes.unwrap_or(limit.saturating_mul(FILE_FACTOR));
    let _opening = OPENING.lock();
    if most_bytes == 0 {
        return Ok(());
    }
    file_heap::open(folder, most_bytes).map_err(|cause| {
        Error::caused(ErrorKind::Os, format_args!("the heaps cannot overflow to {folder:?}"), cause)
    })
}

/// Tells the allocators how much room there is, or with `None` that they need not care. They unpark
/// this thread when the room gets short.
pub fn publish(gauge: Option<Gauge>) {
    // The first use of a lock allocates, which the allocators must not be the ones to do.
    static IS_PREPARED: AtomicBool = AtomicBool::new(false);
    if !IS_PREPARED.swap(true, Relaxed) {
        unwritten::recount();
    }
    *GOVERNOR.lock() = gauge.map(|_| std::thread::current());
    let Some(gauge) = gauge else { return LIMIT.store(0, Relaxed) };
    let room = gauge.room().clamp((i64::MIN / 4).into(), (i64::MAX / 4).into()) as i64;
    CEILING.store(room.saturating_add_unsigned(gauge.private), Relaxed);
    ESTIMATE.store(room - PROMISED.load(SeqCst), Relaxed);
    LIMIT.store(gauge.limit_bytes().min(i64::MAX as u64 / 4) as i64, SeqCst);
    HAS_CALLED.store(false, Relaxed);
}

/// The disk space that the file takes. `None` if there is no file.
pub fn bytes() -> Option<u64> {
    file_heap::bytes()
}

/// A number that changes whenever something goes to the file.
pub fn count() -> u64 {
    OVERFLOWS.load(Relaxed)
}

/// Gives spare space back to the disk, and has the disk start on the changed pages.
pub fn tidy() {
    file_heap::tidy();
}

#[inline(always)]
fn take(left: &Cell<usize>, size: usize) -> bool {
    left.get().checked_sub(size.saturating_add(OVERHEAD)).map(|rest| left.set(rest)).is_some()
}

/// Whether `size` bytes may come from RAM with no further test. Otherwise call [`allocate`].
///
/// A batch of the meter is no larger than what was [left](left_in_ram) of the stretch. So what fits in a
/// batch is granted, and is taken off the stretch later.
#[inline(always)]
pub(super) fn is_granted(heap: Heap, size: usize) -> bool {
    !IS_BUILT || meter::has_space(heap, size) || take_from_ram(size)
}

#[inline(never)]
fn take_from_ram(size: usize) -> bool {
    left_in_ram() > 0 && LEFT_IN_RAM.with(|left| take(left, size))
}

/// What is left of this thread's stretch in RAM.
pub(super) fn left_in_ram() -> u64 {
    if !IS_BUILT {
        return u64::MAX;
    }
    LEFT_IN_RAM.set(LEFT_IN_RAM.get().saturating_sub(meter::newly_batched() as usize));
    LEFT_IN_RAM.get() as u64
}

/// An allocation that is about to be made.
#[derive(Clone, Copy)]
pub(super) struct Wanted {
    size: usize,
    /// In the file, each allocation ends in its tag, since the map of tags would take RAM.
    size_in_file: usize,
    align: usize,
    is_zeroed: bool,
    /// The most RAM that it may add. That is less than `size` if it resizes another allocation.
    growth: usize,
}

impl Wanted {
    pub(super) fn new(size: usize, align: usize, is_zeroed: bool) -> Self {
        Self { size, size_in_file: size.saturating_add(TAG_BYTES), align, is_zeroed, growth: size }
    }

    pub(super) fn adding(self, growth: usize) -> Self {
        Self { growth, ..self }
    }
}

/// Makes an allocation in the file, which `in_file` then completes, or else with `in_ram`.
///
/// # Safety
/// `in_ram` returns null, or an allocation of the wanted size that no other thread uses.
#[inline(always)]
pub(super) unsafe fn allocate(
    wanted: Wanted,
    in_file: impl FnOnce(NonNull<u8>),
    in_ram: impl FnOnce() -> *mut u8,
) -> *mut u8 {
    let limit = LIMIT.load(Relaxed);
    // natptr's own records can be made under the locks that the decision takes.
    if limit == 0 || meter::is_paused() || is_forking() {
        LEFT_IN_RAM.set(STRETCH);
        return in_ram();
    }
    let Wanted { size, size_in_file, align, is_zeroed, growth } = wanted;
    let is_large = size >= unwritten::SMALLEST;
    let promised = if is_large { growth.min(1 << 48) as i64 } else { 0 };
    if is_large {
        PROMISED.fetch_add(promised, SeqCst);
    }
    let overflows = growth > 0
        && (LEFT_IN_FILE.with(|left| take(left, size)) || !fits(limit, growth, promised));
    let memory =
        match overflows.then(|| file_heap::allocate(size_in_file, align, is_zeroed)).flatten() {
            Some(memory) => {
                in_file(memory);
                memory.as_ptr()
            }
            None => {
                let memory = in_ram();
                // What could never all be written is meant to stay sparse.
                let is_listed = is_large && growth > 0 && promised <= limit;
                if let Some(memory) = NonNull::new(memory).filter(|_| is_listed) {
                    // SAFETY: `in_ram` gives a new allocation of `size` bytes.
                    unsafe { unwritten::add_partly(memory, size, growth as u64, !overflows) };
                }
                if overflows {
                    LEFT_IN_RAM.set(STRETCH);
                }
                memory
            }
        };
    if is_large {
        PROMISED.fetch_sub(promised, SeqCst);
    }
    memory
}

/// Whether RAM has room for `growth` more bytes, of which `promised` are counted already. The thread
/// gets a new stretch accordingly.
#[inline(never)]
fn fits(limit: i64, growth: usize, promised: i64) -> bool {
    let bytes = growth.min(1 << 48) as i64 + STRETCH as i64;
    let has = |room: i64| room >= limit / OVERDRAWN_SHARE || room >= reserve(limit, bytes);
    let measure = || {
        let used = unwritten::at_most() + physical_bytes().unwrap_or(0);
        let room = CEILING.load(Relaxed) - used as i64 - PROMISED.load(SeqCst) + promised - bytes;
        (room, used)
    };
    let mut fits = has(ESTIMATE.fetch_sub(2 * bytes, Relaxed).saturating_sub(2 * bytes));
    if !fits {
        // A measurement that fails allocates its error, which must not come back here.
        LEFT_IN_RAM.set(STRETCH);
        let (mut room, used) = measure();
        if !has(room) && unwritten::recount_paced(used) {
            room = measure().0;
        }
        fits = has(room);
        ESTIMATE.store(room, Relaxed);
        OVERFLOWS.fetch_add(u64::from(!fits && file_heap::bytes().is_some()), Relaxed);
        if room < limit / OVERDRAWN_SHARE && !HAS_CALLED.swap(true, Relaxed) {
            GOVERNOR.try_lock().iter().flat_map(|it| it.iter()).for_each(Thread::unpark);
        }
    }
    // After one large allocation, the small ones that follow get a decision of their own.
    let stretch = if fits || growth < STRETCH { STRETCH } else { 0 };
    LEFT_IN_RAM.set(if fits { stretch } else { 0 });
    LEFT_IN_FILE.set(if fits { 0 } else { stretch });
    fits
}

/// The room that this thread has to leave, if it takes `bytes` more. A modest budget is not the cause of
/// a shortage, and gets the last of it.
fn reserve(limit: i64, bytes: i64) -> i64 {
    match meter::standing() {
        Standing::Overdrawn => limit / OVERDRAWN_SHARE,
        Standing::Holding(held) if held as i64 + bytes < limit / MODEST_SHARE as i64 => 0,
        Standing::Holding(_) => limit / CRITICAL_SHARE as i64,
    }
}

/// Notes that an allocation of `size` bytes in RAM is about to be freed or resized. Returns the bytes
/// of it that may not have been written.
#[inline(always)]
pub(super) fn forget(memory: *mut u8, size: usize) -> usize {
    let memory = NonNull::new(memory).filter(|_| IS_BUILT);
    memory.map_or(0, |memory| unwritten::forget(memory, size) as usize)
}

/// Whether an allocation of `kept` bytes may be resized to `size` with no further test. Otherwise call
/// [`resize`].
#[inline(always)]
pub(super) fn may_resize(heap: Heap, memory: *mut u8, kept: usize, size: usize) -> bool {
    !IS_BUILT
        || (kept < unwritten::SMALLEST && !file_heap::contains(memory) && is_granted(heap, size))
}

/// Resizes an allocation of `kept` useful bytes, in either place. `in_ram` resizes one that is in RAM
/// and stays there, and `new_in_ram` makes one. `free_in_ram` frees the old one after a move.
///
/// # Safety
/// `memory` is live and has `kept` bytes. It is not used again unless the result is null.
#[inline(never)]
pub(super) unsafe fn resize(
    (memory, kept): (*mut u8, usize),
    mut wanted: Wanted,
    in_ram: impl FnOnce() -> *mut u8,
    new_in_ram: impl FnOnce() -> *mut u8,
    free_in_ram: impl FnOnce(),
) -> *mut u8 {
    let size = wanted.size;
    // SAFETY: the caller gives up `memory`. A new allocation is separate, and has `size` bytes.
    unsafe {
        if !file_heap::contains(memory) {
            let unwritten = forget(memory, kept);
            wanted.growth = (wanted.growth + unwritten).min(size);
            let move_to = |new: NonNull<u8>| {
                move_and_discard(memory, new.as_ptr(), kept.min(size));
                free_in_ram();
            };
            return allocate(wanted, move_to, in_ram);
        }
        let (usable, needed) = (file_heap::usable_size(memory), wanted.size_in_file);
        if (usable / 2..=usable).contains(&needed) {
            return memory;
        }
        // The file cannot grow an allocation in place, so many small steps would each copy it all.
        let roomy = if needed > usable { needed.max(usable + usable / 4) } else { needed };
        let new =
            allocate(Wanted { size_in_file: roomy, growth: size, ..wanted }, |_| (), new_in_ram);
        if !new.is_null() {
            new.copy_from_nonoverlapping(memory, kept.min(size));
            file_heap::free(memory);
        }
        new
    }
}
