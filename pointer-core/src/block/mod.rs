//! Blocks: the allocations behind pointers.
//!
//! A *block* is one allocation. Its *payload* is the bytes that the user asked for, and its
//! *header* is the record that tracks them. In this folder, a *handle* is a [`Block`]: a counted
//! reference to a header, like an `Arc`. Pointers, scopes and pointer fields each have one.
//!
//! ```text
//!                  header
//! handle ─┐    ┌───────────┐
//! handle ─┼──▶ │ state     │ latch, borrows, reference count, flags
//! handle ─┘    │ marks     │ the number of handles, and what may skip the latch
//!              │ base, len │ ──▶ the payload: inline after the header, on the heap, or foreign
//!              │ receipt   │ the budget that the bytes are charged to
//!              │ extra     │ ──▶ a foreign deallocator, and the targets of pointer fields
//!              └───────────┘
//! ```
//!
//! # How a block ends
//!
//! 1. The block is *released*: by `deallocate`, or when JavaCPP's *reference count* runs out. That
//!    count is separate from the number of handles. New accesses now fail.
//! 2. The block is *finished* once it is released and its last borrow has ended. The payload is
//!    then freed and refunded. Between these two steps, the budget shows the bytes as *pending*.
//! 3. The header is freed with the last handle. If the block was never released, the payload is
//!    freed at this step too, unless it is [kept](State::KEPT) for C to free.
//!
//! # How an access keeps the payload from being freed
//!
//! - A *single call*, such as `get`, `put` or a copy, holds the [*latch*](latch) from start to end.
//!   The latch is a lock that consists of one bit of the state word.
//! - A longer access, such as a guard or a call into C, is a [*borrow*](borrow), which the state
//!   word counts. An *anchor* is a borrow that keeps the payload alive and excludes no access.
//! - A block that gets many calls for single elements turns [*hot*](heat). Such a call then skips
//!   the latch, and writes the block's [key](Block::key) to its thread's [*hazard slot*](hazard). A
//!   [*light anchor*](light_anchors) does the same for a call into C.
//!
//! # Other terms
//!
//! - A *foreign* payload is one that other code allocated. Its [*disposer*](Disposer) frees it.
//! - A *manual* block comes from natptr's `malloc`, `calloc` or `realloc`.
//! - A [*link*](links) records the block that a pointer field points into, which is its *target*.
//! - An [*unbounded*](unbounded) block stands for memory of C's whose size is unknown.

#![allow(unsafe_code)]

pub(crate) mod borrow;
mod cells;
mod create;
pub(crate) mod deallocator;
mod element;
mod extra;
mod hazard;
pub(crate) mod heat;
mod latch;
pub(crate) mod light_anchors;
pub(crate) mod links;
mod marks;
#[cfg(loom)]
pub mod modelled;
mod release;
pub(crate) mod shared;
mod single_calls;
mod sleep;
mod spare;
pub(crate) mod state;
mod unbounded;
pub(crate) mod weak;

use std::any::Any;
use std::collections::BTreeMap;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use self::deallocator::Disposer;
use self::marks::{HANDLES, HANDLES_AND_WEAK, SATURATED_HANDLES};
use self::state::State;
pub(crate) use self::unbounded::Extent;
use crate::base::sync::{AtomicU64, UnsafeCell};
use crate::budget::ledger::receipt::Receipt;
use crate::os::heap::footprint;

#[repr(C, align(16))]
struct Header {
    state: AtomicU64,
    marks: AtomicU64,
    base: NonNull<u8>,
    len: usize,
    /// A thread may use this field only while it holds the latch, or has the last handle.
    owned: UnsafeCell<Owned>,
}

#[cfg(not(loom))]
const _: () = assert!(size_of::<Header>() == 48);

/// The parts of a header that are taken out and disposed of when the payload is freed.
#[derive(Default)]
struct Owned {
    receipt: Option<Receipt>,
    extra: Option<Box<Extra>>,
}

impl Owned {
    #[inline]
    fn deallocator(&self) -> Option<&dyn Any> {
        Some(self.extra.as_ref()?.disposer.as_deref()?)
    }

    /// The bytes that the budget is charged for a block whose payload has `len` bytes.
    #[inline]
    fn charged(&self, len: usize) -> u64 {
        let of_own_payload =
            || Block::cost(len as u64, self.receipt.is_some_and(Receipt::has_overhead));
        self.extra.as_ref().and_then(|extra| extra.charged).unwrap_or_else(of_own_payload)
    }
}

/// The fields that most blocks do not need. They have a box of their own to keep the header small.
#[derive(Default)]
struct Extra {
    disposer: Option<Box<dyn Disposer>>,
    /// The bytes charged for a foreign payload, which need not be its length.
    charged: Option<u64>,
    /// Whether the charge was moved to another budget after the allocation.
    was_moved: bool,
    /// Whether the addresses that C stores in this block's pointer fields may be followed. A
    /// `#[trusted]` function sets this flag.
    trusts_fields: bool,
    links: Links,
}

/// The targets of pointer fields, by the offset of each field.
///
/// Never drop a `Links` under a latch: dropping a target may free it, which can run user code.
#[derive(Default)]
struct Links(BTreeMap<usize, Target>);

#[derive(Clone)]
enum Target {
    Other(Block),
    /// The field points into its own block. A handle here would keep the block alive for ever.
    Itself,
}

/// A handle: a counted reference to a header.
pub(crate) struct Block(NonNull<Header>);

// SAFETY: the header's atomics and its latch order every access to the header and to the payload.
// Everything that the header owns is `Send`.
unsafe impl Send for Block {}
// SAFETY: the same atomics and latch order the accesses through a shared handle. A block hands out
// its deallocator only if the deallocator is `Sync`.
unsafe impl Sync for Block {}

// A panic cannot leave a block half changed, as no user code runs under its latch.
impl std::panic::UnwindSafe for Block {}
impl std::panic::RefUnwindSafe for Block {}

impl Block {
    /// The bytes to charge for a block with a host payload of `bytes` bytes. The overhead is the
    /// header and the allocator's rounding.
    #[inline(always)]
    pub(crate) fn cost(bytes: u64, counts_overhead: bool) -> u64 {
        if counts_overhead { footprint(bytes + size_of::<Header>() as u64) } else { bytes }
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: this handle is counted, so the header lives.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub(crate) fn base(&self) -> usize {
        self.header().base.as_ptr().expose_provenance()
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.header().len
    }

    /// A number that no other block has while this handle lives.
    #[inline]
    pub(crate) fn key(&self) -> usize {
        self.0.addr().get()
    }

    /// Whether `address` lies in the payload or just past it.
    #[inline]
    pub(crate) fn reaches(&self, address: usize) -> bool {
        address.wrapping_sub(self.base()) <= self.len()
    }

    /// The state as last stored. It can change at any moment, so it does not prove that an access
    /// is allowed. An access takes the latch for that.
    #[inline]
    pub(crate) fn state(&self) -> State {
        State(self.header().state.load(Acquire))
    }

    /// Subtracts this handle from the count. Returns true if nothing refers to the header any more,
    /// in which case the caller must free the header.
    #[inline]
    fn remove_handle(&self) -> bool {
        let marks = &self.header().marks;
        // If this is the only handle, no other thread can clone one, so the count cannot rise.
        // Acquire pairs with the Release below, so that all uses through other handles come before
        // the header is freed.
        if marks.load(Acquire) & HANDLES_AND_WEAK == 1 {
            return true;
        }
        match marks.fetch_sub(1, Release) & HANDLES_AND_WEAK {
            // This was the last handle after all. The load stands in for an Acquire fence, which
            // ThreadSanitizer would not understand.
            1 => marks.load(Acquire) & HANDLES_AND_WEAK == 0,
            // Other handles or weak references are left. The last handle still frees the payload.
            before => before & HANDLES == 1 && self.finish_after_last_handle(),
        }
    }
}

impl PartialEq for Block {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Clone for Block {
    #[inline]
    fn clone(&self) -> Self {
        // Relaxed is enough, since this handle already keeps the header alive.
        let marks = &self.header().marks;
        if marks.fetch_add(1, Relaxed) & SATURATED_HANDLES != 0 {
            // Undo the increment, so that the count never overflows into the other fields. A count
            // this high comes from forgotten handles, which keep the header for ever.
            marks.fetch_sub(1, Relaxed);
        }
        Self(self.0)
    }
}
