//! Large allocations that were admitted, but whose pages may not have been written yet.
//!
//! The kernel gives a page memory only at its first write, so no reading shows an unwritten page.
//! The program may write the page at any moment, so it counts against the physical limit from the
//! start. Finding out which pages were written takes a walk of the page tables, and is put off
//! until the answer matters. Until then a written page counts twice: here, and in the reading.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use super::pacing::Pacing;
use crate::base::fork::{Global, is_forking};
use crate::budget::meter::uncharged;
use crate::os::written::{touch_if_unseen, unwritten_bytes};

/// The smallest allocation that is listed here. A smaller pointer has its pages written as it is
/// made.
pub(crate) const SMALLEST: usize = 256 << 10;

#[derive(Clone, Copy)]
struct Listed {
    len: usize,
    unwritten: u64,
    /// Tells this allocation from a later one at the same address.
    number: u64,
}

static BY_ADDRESS: Global<BTreeMap<usize, Listed>> = Global::innermost(BTreeMap::new());
static TOTAL: AtomicU64 = AtomicU64::new(0);
static RECOUNTS: Pacing = Pacing::new();
/// Whether the program has lifted the physical limit, or has yet to meet it.
pub(super) static IS_UNLIMITED: AtomicBool = AtomicBool::new(true);

/// An upper bound on the bytes that are still unwritten.
pub fn at_most() -> u64 {
    TOTAL.load(SeqCst)
}

/// # Safety
/// `memory` has `len` bytes, which no other thread uses yet.
#[inline]
pub(crate) unsafe fn add(memory: NonNull<u8>, len: usize) {
    if len >= SMALLEST {
        // SAFETY: both functions ask the same of their caller.
        unsafe { add_partly(memory, len, len as u64, true) };
    }
}

/// Lists a large allocation of which at most `unwritten` bytes are not written yet. Where the kernel
/// would never tell which, an allocation that `fits` in the room has them all written instead.
///
/// # Safety
/// As for [`add`].
#[cold]
pub(crate) unsafe fn add_partly(memory: NonNull<u8>, len: usize, unwritten: u64, fits: bool) {
    // SAFETY: the caller guarantees the bytes.
    if fits && !IS_UNLIMITED.load(SeqCst) && unsafe { touch_if_unseen(memory, len) } {
        return;
    }
    static ADDED: AtomicU64 = AtomicU64::new(0);
    let entry = Listed { len, unwritten, number: ADDED.fetch_add(1, SeqCst) };
    with_list(|entries| {
        TOTAL.fetch_add(unwritten, SeqCst);
        subtract(entries.insert(memory.addr().get(), entry))
    });
}

/// Takes an allocation off the list, before its memory is freed. Returns its unwritten bytes.
#[inline]
pub(crate) fn forget(memory: NonNull<u8>, len: usize) -> u64 {
    #[cold]
    fn forget_large(address: usize) -> u64 {
        with_list(|entries| subtract(entries.remove(&address))).unwrap_or(0)
    }
    // An allocation with no unwritten bytes is never on the list.
    if len >= SMALLEST && at_most() > 0 { forget_large(memory.addr().get()) } else { 0 }
}

/// The allocator uses the list, and leaves it alone inside [`uncharged`]. `None` in a `fork`, where
/// this thread has the lock already.
fn with_list<R>(edit: impl FnOnce(&mut BTreeMap<usize, Listed>) -> R) -> Option<R> {
    (!is_forking()).then(|| uncharged(|| edit(&mut BY_ADDRESS.lock())))
}

fn subtract(removed: Option<Listed>) -> u64 {
    let unwritten = removed.map_or(0, |entry| entry.unwritten);
    TOTAL.fetch_sub(unwritten, SeqCst);
    unwritten
}

/// Like [`recount`], but seldom if that takes long and finds nothing new. Says whether it found
/// more room. `used` are the bytes that count against the limit.
pub(crate) fn recount_paced(used: u64) -> bool {
    let before = at_most();
    let find_more = || if recount() < before { Ok(()) } else { Err(used) };
    before > 0 && RECOUNTS.run(used, find_more).is_some()
}

/// Ends the pause, because the next shortage may involve other allocations than the last.
pub(super) fn resume_recounts() {
    RECOUNTS.resume();
}

/// Asks the kernel which pages were written, and returns the bytes that were not.
pub fn recount() -> u64 {
    let next_from =
        |start: usize| with_list(|all| all.range(start..).next().map(|(&at, &it)| (at, it)))?;
    let mut start = 0;
    // The lock is not held while the kernel walks, so other threads go on allocating.
    while let Some((address, counted)) = next_from(start) {
        start = address + 1;
        let unwritten = unwritten_bytes(address, counted.len);
        with_list(|entries| {
            let same = entries.get_mut(&address).filter(|entry| entry.number == counted.number);
            if let Some(entry) = same.filter(|entry| unwritten < entry.unwritten) {
                let before = std::mem::replace(&mut entry.unwritten, unwritten);
                TOTAL.fetch_sub(before - unwritten, SeqCst);
                if unwritten == 0 {
                    entries.remove(&address);
                }
            }
        });
    }
    at_most()
}
