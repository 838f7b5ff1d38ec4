//! Large allocations that were admitted, but whose pages may not have been written yet.
//!
//! The kernel gives a page memory only at its first write, so no reading shows an unwritten page.
//! The program may write the page at any moment, so it counts against the physical limit from the
//! start. Finding out which pages were written takes a walk of the page tables, and is put off
//! until the answer matters. Until then a written page counts twice: here, and in the reading.

use std::collections::BTreeMap;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use crate::base::fork::Global;
use crate::budget::meter::uncharged;
use crate::os::written::unwritten_bytes;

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

static BY_ADDRESS: Global<BTreeMap<usize, Listed>> = Global::new(BTreeMap::new(), |_| {});
static TOTAL: AtomicU64 = AtomicU64::new(0);

/// An upper bound on the bytes that are still unwritten.
pub fn at_most() -> u64 {
    TOTAL.load(SeqCst)
}

#[inline]
pub(crate) fn add(memory: NonNull<u8>, len: usize) {
    #[cold]
    fn add_large(address: usize, len: usize) {
        static ADDED: AtomicU64 = AtomicU64::new(0);
        let entry = Listed { len, unwritten: len as u64, number: ADDED.fetch_add(1, SeqCst) };
        let mut entries = BY_ADDRESS.lock();
        TOTAL.fetch_add(entry.unwritten, SeqCst);
        subtract(uncharged(|| entries.insert(address, entry)));
    }
    if len >= SMALLEST {
        add_large(memory.addr().get(), len);
    }
}

/// Takes an allocation off the list, before its memory is freed.
#[inline]
pub(crate) fn forget(memory: NonNull<u8>, len: usize) {
    #[cold]
    fn forget_large(address: usize) {
        subtract(BY_ADDRESS.lock().remove(&address));
    }
    if len >= SMALLEST {
        forget_large(memory.addr().get());
    }
}

fn subtract(removed: Option<Listed>) {
    TOTAL.fetch_sub(removed.map_or(0, |entry| entry.unwritten), SeqCst);
}

/// Asks the kernel which pages were written, and returns the bytes that were not.
pub fn recount() -> u64 {
    let next_from =
        |start: usize| BY_ADDRESS.lock().range(start..).next().map(|(&at, &it)| (at, it));
    let mut start = 0;
    // The lock is not held while the kernel walks, so other threads go on allocating.
    while let Some((address, counted)) = next_from(start) {
        start = address + 1;
        let unwritten = unwritten_bytes(address, counted.len);
        let mut entries = BY_ADDRESS.lock();
        let same = entries.get_mut(&address).filter(|entry| entry.number == counted.number);
        if let Some(entry) = same.filter(|entry| unwritten < entry.unwritten) {
            TOTAL.fetch_sub(std::mem::replace(&mut entry.unwritten, unwritten) - unwritten, SeqCst);
            if unwritten == 0 {
                entries.remove(&address);
            }
        }
    }
    at_most()
}
