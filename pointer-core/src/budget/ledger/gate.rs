//! Counts the threads that are at work in the ledger, since a `fork` has to wait for them.
//!
//! The count is spread over several shards, so that two threads seldom write the same word.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crossbeam_utils::CachePadded;

use crate::base::counter::Counter;
use crate::base::sync::{process_wide, spin_until};

const SHARDS: usize = if cfg!(loom) { 1 } else { 32 };

process_wide! {
    static INSIDE: [CachePadded<Counter>; SHARDS] = {
        #[cfg(not(loom))]
        let shards = [const { CachePadded::new(Counter::new(0)) }; SHARDS];
        #[cfg(loom)]
        let shards = <_>::default();
        shards
    };
    static IS_SHUT: Counter = Counter::new(0);
}

/// Counts its thread as inside the ledger until it is dropped.
pub(crate) struct Presence(&'static Counter);

impl Drop for Presence {
    #[inline]
    fn drop(&mut self) {
        self.0.subtract(1);
    }
}

#[inline]
fn own_shard() -> usize {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static SHARD: Cell<usize> = const { Cell::new(usize::MAX) });
    if SHARD.get() >= SHARDS {
        SHARD.set(THREADS.fetch_add(1, Relaxed) % SHARDS);
    }
    SHARD.get()
}

/// Lets this thread into the ledger. It must not be inside already. Only a `fork` makes it wait.
#[inline]
pub(super) fn enter() -> Presence {
    // The count comes before the test. So either `shut` sees the count, or this thread sees that
    // the ledger is shut.
    let try_enter = || {
        let presence = Presence(&INSIDE[own_shard()]);
        presence.0.add(1);
        (IS_SHUT.get() == 0).then_some(presence)
    };
    try_enter().unwrap_or_else(|| spin_until(|| (IS_SHUT.get() == 0).then(try_enter)?))
}

/// Keeps threads out of the ledger and waits for those inside, so that the child of a `fork`
/// inherits no half-made change and no locked index.
pub(crate) fn shut() {
    IS_SHUT.set(1);
    INSIDE.iter().for_each(|shard| spin_until(|| (shard.get() == 0).then_some(())));
}

pub(crate) fn reopen(is_child: bool) {
    if is_child {
        // At the fork, another thread may have been inside `enter`, counted but about to be
        // turned away. That thread does not exist in the child, and so would never take its count
        // back.
        INSIDE.iter().for_each(|shard| shard.set(0));
    }
    IS_SHUT.set(0);
}
