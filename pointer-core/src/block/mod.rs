//! The control block that all handles to one allocation share.
//!
//! ```text
//! handle ─┐    ┌──────────┐
//! handle ─┼──▶ │ state    │ latch, borrows, reference count, flags
//! scope  ─┘    │ marks    │ the handles that keep this header alive, and the heat
//!              │ base, len│ ──▶ the payload: inline after the header, on the heap, or foreign
//!              │ receipt  │ where the bytes are charged
//!              │ extra    │ ──▶ a foreign deallocator, and the targets of pointer fields
//!              └──────────┘
//! ```
//!
//! The payload lives until the block is released and no borrow is open, or until the last handle
//! goes. Each access therefore holds the latch, is counted as a borrow, or names a hot block in
//! its thread's slot.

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
use self::marks::{COUNTLESS_HANDLES, HANDLES, KEEPERS};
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
    /// Reached only under the latch, or by the last handle.
    owned: UnsafeCell<Owned>,
}

#[cfg(not(loom))]
const _: () = assert!(size_of::<Header>() == 48);

/// What a block gives up when its payload goes.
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

    #[inline]
    fn charged(&self, len: usize) -> u64 {
        let of_own_payload =
            || Block::cost(len as u64, self.receipt.is_some_and(Receipt::has_overhead));
        self.extra.as_ref().and_then(|extra| extra.charged).unwrap_or_else(of_own_payload)
    }
}

/// What few blocks have: a disposer, and pointer fields.
#[derive(Default)]
struct Extra {
    disposer: Option<Box<dyn Disposer>>,
    /// The bytes charged, where they differ from the length.
    charged: Option<u64>,
    was_moved: bool,
    /// C has written pointer fields here, in a call that trusts what C gives.
    trusts_fields: bool,
    links: Links,
}

/// Targets by the offset of their field. Never dropped under a latch, as that may free them.
#[derive(Default)]
struct Links(BTreeMap<usize, Target>);

#[derive(Clone)]
enum Target {
    Other(Block),
    /// A counted handle to itself would keep the block alive for good.
    Itself,
}

/// A counted reference to a header.
pub(crate) struct Block(NonNull<Header>);

// SAFETY: the header's atomics and its latch order every access to it and to the payload, and what
// it owns is `Send`.
unsafe impl Send for Block {}
// SAFETY: as above. A shared block hands out its deallocator only if that is `Sync`.
unsafe impl Sync for Block {}

// A panic cannot leave a block half changed, as no user code runs under its latch.
impl std::panic::UnwindSafe for Block {}
impl std::panic::RefUnwindSafe for Block {}

impl Block {
    /// What a block with a host payload of `bytes` is charged.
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

    /// The state as last stored. It justifies no access; those take the latch.
    #[inline]
    pub(crate) fn state(&self) -> State {
        State(self.header().state.load(Acquire))
    }

    /// Counts this handle out, and says whether nothing refers to the header any more.
    #[inline]
    fn let_go(&self) -> bool {
        let marks = &self.header().marks;
        // A count of 1 cannot rise, since cloning takes a handle. Acquire pairs with the Release
        // below, so that all uses through other handles come before the header is freed.
        if marks.load(Acquire) & KEEPERS == 1 {
            return true;
        }
        match marks.fetch_sub(1, Release) & KEEPERS {
            // A load and not a fence, which ThreadSanitizer would not understand.
            1 => marks.load(Acquire) & KEEPERS == 0,
            before => before & HANDLES == 1 && self.end_handles(),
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
        // Relaxed, since this handle already keeps the header.
        let marks = &self.header().marks;
        if marks.fetch_add(1, Relaxed) & COUNTLESS_HANDLES != 0 {
            // The count must not run into the marks. The forgotten handles keep the header for good.
            marks.fetch_sub(1, Relaxed);
        }
        Self(self.0)
    }
}
