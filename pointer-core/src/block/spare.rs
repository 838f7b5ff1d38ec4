//! Allocates payloads from the C heap, and keeps a few freed ones for reuse.
//!
//! A payload of up to [`MAX_INLINE_BYTES`] is *inline*: it follows its header in one allocation,
//! which is called a *room*. A larger payload is an allocation of its own.
//!
//! Each thread keeps some freed allocations as *spares*: one room of each size class, and the last
//! larger payload, up to [`MAX_KEPT_PAYLOAD_BYTES`]. A loop that makes and drops a temporary
//! pointer then calls neither `malloc` nor `free`. The spares are so few that they hardly slow down
//! a program that makes many pointers before it frees any.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr::NonNull;

use super::Header;
use crate::base::error::Result;
use crate::budget::admission::physical::unwritten;
use crate::budget::meter::uncharged;
use crate::os::{heap, written};

/// The largest payload that shares a room with its header.
pub(super) const MAX_INLINE_BYTES: usize = 256;
/// A larger payload is not kept: zeroing it takes so long that saving the `malloc` gains little.
const MAX_KEPT_PAYLOAD_BYTES: usize = 16 << 10;

/// The size class of a room whose payload has `len` bytes. Class `n` has space for `16 n + 8`
/// bytes, since the C allocator rounds up to such a size anyway.
#[inline]
const fn class_of(len: usize) -> usize {
    (len + 7) / 16
}

const _: () = assert!(16 * class_of(MAX_INLINE_BYTES) <= 2 * 128, "see `take_room`");

type SpareBlock = Cell<Option<NonNull<u8>>>;

/// One thread's spares. The type has no destructor, because each use of a thread-local with one
/// must check whether it was destroyed. [`FreeSpares`] frees the spares instead.
struct SpareBlocks {
    rooms: [SpareBlock; class_of(MAX_INLINE_BYTES) + 1],
    payload: SpareBlock,
    payload_len: Cell<usize>,
    /// Whether `FreeSpares` is registered on this thread and has not run yet. A spare that was kept
    /// at any other time would leak.
    may_keep: Cell<bool>,
}

/// Lets this thread keep spares from now on. Only allocation calls this function, since a thread
/// that only frees would never reuse a spare.
#[inline(always)]
fn start_keeping() {
    #[cold]
    fn enrol(spares: &SpareBlocks) {
        // A spare would hide a use after free from AddressSanitizer, and outlive a run of loom.
        spares.may_keep.set(!cfg!(any(asan, loom)) && register_destructors());
    }
    SPARES.with(|spares| {
        if !spares.may_keep.get() {
            enrol(spares);
        }
    });
}

/// Registers the destructors of this folder's thread-locals, and says whether `FreeSpares` will
/// run. Registering calls `calloc`, which must not be charged to the current budget.
fn register_destructors() -> bool {
    uncharged(|| {
        super::cells::register_destructor();
        super::extra::register_destructor();
        FREE_SPARES.try_with(|_| ()).is_ok()
    })
}

/// Frees a thread's spares when the thread ends.
struct FreeSpares;

impl Drop for FreeSpares {
    fn drop(&mut self) {
        SPARES.with(|spares| {
            spares.may_keep.set(false);
            for block in spares.rooms.iter().chain([&spares.payload]).filter_map(Cell::take) {
                // SAFETY: a spare is an unused allocation of the heap.
                unsafe { heap::free(block) };
            }
        });
    }
}

thread_local! {
    static SPARES: SpareBlocks = const {
        SpareBlocks {
            rooms: [const { Cell::new(None) }; class_of(MAX_INLINE_BYTES) + 1],
            payload: Cell::new(None),
            payload_len: Cell::new(0),
            may_keep: Cell::new(false),
        }
    };
    static FREE_SPARES: FreeSpares = const { FreeSpares };
}

/// A room: uninitialised space for a header, and then `len` zeros. `len` is at most
/// [`MAX_INLINE_BYTES`].
#[inline(always)]
pub(super) fn take_room(len: usize) -> Result<NonNull<u8>> {
    let whole = 16 * class_of(len);
    let room = match SPARES.with(|spares| spares.rooms.get(class_of(len))?.take()) {
        Some(room) => room,
        None => {
            start_keeping();
            heap::allocate(size_of::<Header>() + whole + 8, heap::ALIGN)?
        }
    };
    // Zero the payload with two stores of fixed width, one from each end, which may overlap.
    // `memset` would use wide, unaligned stores. If the room lies across two pages, one of those
    // would cross the boundary and double the cost, each time that the thread reuses the room. The
    // stores here are aligned, so none crosses a page.
    // SAFETY: `whole + 8` bytes follow the header, and no `width` is more than `whole`.
    unsafe {
        let start = room.add(size_of::<Header>());
        let zero_both_ends = |width: usize| {
            start.write_bytes(0, width);
            start.add(whole - width).write_bytes(0, width);
        };
        match whole {
            0 => {}
            1..=32 => zero_both_ends(16),
            33..=64 => zero_both_ends(32),
            65..=128 => zero_both_ends(64),
            _ => zero_both_ends(128),
        }
        start.add(whole).write_bytes(0, 8);
    }
    Ok(room)
}

/// # Safety
/// `room` came from [`take_room`] for `len` bytes, and is no longer used.
#[inline(always)]
pub(super) unsafe fn put_room(room: NonNull<u8>, len: usize) {
    let surplus = SPARES.with(|spares| match spares.rooms.get(class_of(len)) {
        Some(spare) if spare.get().is_none() && spares.may_keep.get() => spare.replace(Some(room)),
        _ => Some(room),
    });
    if let Some(room) = surplus {
        // SAFETY: the caller gives the room up.
        unsafe { heap::free(room) };
    }
}

/// `len` zeroed bytes, aligned to `align`, which is a power of two.
#[inline(always)]
pub(super) fn take_payload(len: usize, align: usize) -> Result<NonNull<u8>> {
    let suits = |spares: &SpareBlocks| spares.payload_len.get() == len && align <= heap::ALIGN;
    match SPARES.with(|spares| suits(spares).then(|| spares.payload.take())?) {
        Some(payload) => {
            // SAFETY: the spare is unused, and was allocated for `len` bytes.
            unsafe { payload.write_bytes(0, len) };
            Ok(payload)
        }
        None => {
            start_keeping();
            let payload = heap::allocate_zeroed(len, align)?;
            // The physical limit must count these pages. A small payload has them written now, so
            // that the kernel counts them. A large one is listed as unwritten instead.
            if len < unwritten::SMALLEST {
                // SAFETY: the payload is new, and holds `len` zeros.
                unsafe { written::touch_zeros(payload, len) };
            }
            unwritten::add(payload, len);
            Ok(payload)
        }
    }
}

/// # Safety
/// `payload` is `len` bytes from the heap, and is no longer used.
#[inline(always)]
pub(super) unsafe fn put_payload(payload: NonNull<u8>, len: usize) {
    let surplus = SPARES.with(|spares| {
        if len > MAX_KEPT_PAYLOAD_BYTES || !spares.may_keep.get() {
            unwritten::forget(payload, len);
            return Some(payload);
        }
        spares.payload_len.set(len);
        spares.payload.replace(Some(payload))
    });
    if let Some(payload) = surplus {
        // SAFETY: the caller gives its payload up, and a spare is unused.
        unsafe { heap::free(payload) };
    }
}
