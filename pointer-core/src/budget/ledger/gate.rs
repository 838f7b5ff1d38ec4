//! Counts the threads that are at work in the ledger. A `fork` and the start of a snapshot both
//! have to wait until such threads have finished.
//!
//! Each count is spread over several words (*shards*), so that two threads seldom write the same
//! word.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crossbeam_utils::CachePadded;

use crate::base::counter::Counter;
use crate::base::sync::{const_fn, process_wide, spin_until};

const SHARDS: usize = if cfg!(loom) { 1 } else { 32 };

/// The number of threads that are doing one thing.
pub(super) struct Headcount([CachePadded<Counter>; SHARDS]);

/// Counts its thread in a [`Headcount`] until it is dropped.
pub(crate) struct Presence(&'static Counter);

impl Headcount {
    const_fn! {
        pub(super) fn new() -> Self {
            #[cfg(not(loom))]
            return Self([const { CachePadded::new(Counter::new(0)) }; SHARDS]);
            #[cfg(loom)]
            Self(<_>::default())
        }
    }

    /// Counts this thread, then calls `is_allowed`, and takes the count back if that returns false.
    ///
    /// Another thread can forbid the activity and then call [`wait_for_all`](Self::wait_for_all).
    /// Because the count comes first, either that thread sees the count or this thread sees the
    /// ban.
    #[inline]
    pub(super) fn join_if(&'static self, is_allowed: impl FnOnce() -> bool) -> Option<Presence> {
        let shard = &self.0[own_shard()];
        shard.add(1);
        let presence = Presence(shard);
        is_allowed().then_some(presence)
    }

    pub(super) fn wait_for_all(&self) {
        for shard in &self.0 {
            spin_until(|| (shard.get() == 0).then_some(()));
        }
    }
}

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

process_wide! {
    static INSIDE: Headcount = Headcount::new();
    static IS_SHUT: Counter = Counter::new(0);
}

/// Lets this thread into the ledger. It must not be inside already. Only a `fork` makes it wait.
#[inline]
pub(super) fn enter() -> Presence {
    let is_open = || IS_SHUT.get() == 0;
    INSIDE
        .join_if(is_open)
        .unwrap_or_else(|| spin_until(|| is_open().then(|| INSIDE.join_if(is_open))?))
}

/// Keeps threads out of the ledger and waits for those inside, so that the child of a `fork`
/// inherits no half-made change and no locked index.
pub(crate) fn shut() {
    IS_SHUT.set(1);
    INSIDE.wait_for_all();
}

pub(crate) fn reopen(is_child: bool) {
    if is_child {
        // At the fork, another thread may have been inside `join_if`, counted but about to be
        // turned away. That thread does not exist in the child, and so would never take its count
        // back.
        INSIDE.0.iter().for_each(|shard| shard.set(0));
    }
    IS_SHUT.set(0);
}
