//! Allocates payloads from the C heap, and keeps a few freed ones for reuse.
//!
//! A payload of up to [`MAX_INLINE_BYTES`] follows its header in one allocation, an *inline block*.
//! A larger payload is an allocation of its own.
//!
//! Each thread keeps some freed allocations as spares: one inline block of each size class, and the
//! last larger payload, up to [`MAX_KEPT_PAYLOAD_BYTES`]. A loop that makes and drops a temporary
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

/// The largest payload that shares an allocation with its header.
pub(super) const MAX_INLINE_BYTES: usize = 256;
/// A larger payload is not kept: zeroing it takes so long that saving the `malloc` gains little.
const MAX_KEPT_PAYLOAD_BYTES: usize = 16 << 10;

/// The size class of an inline block whose payload has `len` bytes. Class `n` has space for
/// `16 n + 8` bytes, since the C allocator rounds up to such a size anyway.
#[inline]
const fn class_of(len: usize) -> usize {
    (len + 7) / 16
}

const _: () = assert!(16 * class_of(MAX_INLINE_BYTES) <= 2 * 128, "see `take_inline`");

type Spare = Cell<Option<NonNull<u8>>>;

/// One thread's spares. The type has no destructor, because each use of a thread-local with one
/// must check whether it was destroyed. [`FreeSpares`] frees the spares instead.
struct Spares {
    inline: [Spare; class_of(MAX_INLINE_BYTES) + 1],
    payload: Spare,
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
    fn enrol(spares: &Spares) {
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
            for spare in spares.inline.iter().chain([&spares.payload]).filter_map(Cell::take) {
                // SAFETY: a spare is an unused allocation of the heap.
                unsafe { heap::free(spare) };
            }
        });
    }
}

thread_local! {
    static SPARES: Spares = const {
        Spares {
            inline: [const { Cell::new(None) }; class_of(MAX_INLINE_BYTES) + 1],
            payload: Cell::new(None),
            payload_len: Cell::new(0),
            may_keep: Cell::new(false),
        }
    };
    static FREE_SPARES: FreeSpares = const { FreeSpares };
}

/// An inline block: uninitialised space for a header, and then `len` zeros. `len` is at most
/// [`MAX_INLINE_BYTES`].
#[inline(always)]
pub(super) fn take_inline(len: usize) -> Result<NonNull<u8>> {
    let whole = 16 * class_of(len);
    let block = match SPARES.with(|spares| spares.inline.get(class_of(len))?.take()) {
        Some(block) => block,
        None => {
            start_keeping();
            heap::allocate(size_of::<Header>() + whole + 8, heap::ALIGN)?
        }
    };
    // Zero the payload with two stores of fixed width, one from each end, which may overlap.
    // `memset` would use wide, unaligned stores. If the block lies across two pages, one of those
    // would cross the boundary and double the cost, each time that the thread reuses the block. The
    // stores here are aligned, so none crosses a page.
    // SAFETY: `whole + 8` bytes follow the header, and no `width` is more than `whole`.
    unsafe {
        let start = block.add(size_of::<Header>());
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
    Ok(block)
}

/// # Safety
/// `block` came from [`take_inline`] for `len` bytes, and is no longer used.
#[inline(always)]
pub(super) unsafe fn put_inline(block: NonNull<u8>, len: usize) {
    let surplus = SPARES.with(|spares| match spares.inline.get(class_of(len)) {
        Some(spare) if spare.get().is_none() && spares.may_keep.get() => spare.replace(Some(block)),
        _ => Some(block),
    });
    if let Some(block) = surplus {
        // SAFETY: the caller gives the block up.
        unsafe { heap::free(block) };
    }
}

/// `len` zeroed bytes, aligned to `align`, which is a power of two.
#[inline(always)]
pub(super) fn take_payload(len: usize, align: usize) -> Result<NonNull<u8>> {
    let suits = |spares: &Spares| spares.payload_len.get() == len && align <= heap::ALIGN;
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
            // SAFETY: the payload is new, and holds `len` zeros.
            unsafe {
                if len < unwritten::SMALLEST {
                    written::touch_zeros(payload, len);
                }
                unwritten::add(payload, len);
            }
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
