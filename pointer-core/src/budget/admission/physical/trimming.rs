//! Trims glibc's allocator, which is slow in a heap with many holes.
//!
//! A trim that did not help is repeated only after a pause, or once there is a sign that memory was
//! freed: the budgets have shrunk, or a reclaimer has freed something. Without charged heaps there may be
//! no sign, so a request that is larger than those before it gets a trim too.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::pacing::{NOTABLE_CHANGE, Pacing};
use super::room::gauge_now;
use crate::base::refusal::Refusal;
use crate::budget::ledger::tree::Node;
use crate::os::trim::trim_c_heap;

static TRIMS: Pacing = Pacing::new();
/// The most that the budgets have held since the trims were last resumed.
static HELD: AtomicU64 = AtomicU64::new(0);
/// The largest request since then.
static LARGEST: AtomicU64 = AtomicU64::new(0);

/// Trims for `shortage` unless a pause is in force, and says whether any memory went back.
pub(crate) fn trim_glibc(shortage: &Refusal) -> bool {
    let held = Node::root().bytes_in_ram();
    if HELD.fetch_max(held, Relaxed).saturating_sub(held) > NOTABLE_CHANGE {
        resume();
    }
    if shortage.requested
        > LARGEST.fetch_max(shortage.requested, Relaxed).saturating_add(NOTABLE_CHANGE)
    {
        TRIMS.resume();
    }
    let (enough, mut has_trimmed) =
        (shortage.used.saturating_sub(shortage.pressure().needed_bytes()), false);
    TRIMS.run(shortage.used, || {
        has_trimmed = trim_c_heap();
        let used = has_trimmed.then(gauge_now).flatten().map_or(shortage.used, |gauge| gauge.used);
        if has_trimmed && used <= enough { Ok(()) } else { Err(used) }
    });
    has_trimmed
}

/// Ends the pause.
pub(crate) fn resume() {
    LARGEST.store(0, Relaxed);
    HELD.store(Node::root().bytes_in_ram(), Relaxed);
    TRIMS.resume();
}
