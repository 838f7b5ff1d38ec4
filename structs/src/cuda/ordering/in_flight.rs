//! Host memory that asynchronous work still uses.
//!
//! A [`Flight`] tracks all unfinished work on one host allocation. It has one borrow of the
//! allocation, which makes conflicting guards fail and postpones the free.
//!
//! *Settling* a flight ends that borrow if all the work is over. Each call that synchronises
//! settles the flights. A background thread also does so every millisecond while there are any.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::thread::{self, Thread};

use parking_lot::{Mutex, MutexGuard};
use pointer_core::Result;
use pointer_core::extend::{Access, BlockBorrow};

use super::marker::POLL_INTERVAL;
use super::queue::Queue;
use super::users::Work;

/// The flight of each allocation, by `BlockBorrow::key`.
static FLIGHTS: Mutex<BTreeMap<usize, Weak<Flight>>> = Mutex::new(BTreeMap::new());

/// The unfinished work on one host allocation.
pub(in crate::cuda) struct Flight {
    key: usize,
    state: Mutex<FlightState>,
    /// Set while a `Claimed` has `state` locked. A copy of pageable memory can keep that lock for a
    /// long time, so `settle` checks this flag instead of waiting.
    is_claimed: AtomicBool,
}

/// A flight that is locked while work on it is being queued.
pub(in crate::cuda) struct Claimed<'a> {
    flight: &'a Arc<Flight>,
    state: MutexGuard<'a, FlightState>,
    writes: bool,
}

#[derive(Default)]
struct FlightState {
    /// The read or write borrow, and an anchor. The borrow is dropped under the lock. The anchor is
    /// dropped after the lock is released, so a deallocator never runs under the lock.
    borrows: Option<(BlockBorrow<'static>, BlockBorrow<'static>)>,
    uses: Vec<StreamUse>,
    /// A reference to this flight, which keeps it alive for as long as it has uses.
    keep: Option<Arc<Flight>>,
}

/// One stream's unfinished work on the allocation.
struct StreamUse {
    work: Work,
    wrote: bool,
}

impl FlightState {
    fn conflicts<'a>(&'a self, queue: &'a Queue, writes: bool) -> impl Iterator<Item = &'a Work> {
        let in_the_way = self.uses.iter().filter(move |it| writes || it.wrote).map(|it| &it.work);
        in_the_way.filter(move |work| !std::ptr::eq(&*work.queue, queue))
    }
}

impl Flight {
    /// The work of other streams that a use on `queue` conflicts with.
    pub(in crate::cuda) fn conflicts(&self, queue: &Queue, writes: bool) -> Vec<Work> {
        self.state.lock().conflicts(queue, writes).cloned().collect()
    }

    /// The flight of the anchored allocation. It is made if there is none.
    pub(in crate::cuda) fn of(anchor: &BlockBorrow<'_>) -> Arc<Self> {
        let mut flights = FLIGHTS.lock();
        flights.get(&anchor.key()).and_then(Weak::upgrade).unwrap_or_else(|| {
            let flight = Arc::new(Self {
                key: anchor.key(),
                state: Mutex::default(),
                is_claimed: AtomicBool::new(false),
            });
            flights.insert(anchor.key(), Arc::downgrade(&flight));
            flight
        })
    }

    /// Prepares for work that `queue` is about to get. It borrows the memory, and makes `queue`
    /// wait for the conflicting work of other streams.
    pub(in crate::cuda) fn claim(
        self: &Arc<Self>,
        anchor: &BlockBorrow<'_>,
        queue: &Queue,
        writes: bool,
    ) -> Result<Claimed<'_>> {
        let mut claimed = Claimed { flight: self, state: self.state.lock(), writes };
        self.is_claimed.store(true, Relaxed);
        match &mut claimed.state.borrows {
            Some((borrow, _)) if writes && borrow.access() == Access::Read => borrow.upgrade()?,
            Some(_) => {}
            none => {
                let access = if writes { Access::Write } else { Access::Read };
                *none = Some((anchor.again(access)?, anchor.again(Access::Anchor)?));
            }
        }
        claimed.state.conflicts(queue, writes).try_for_each(|work| work.precede(queue))?;
        Ok(claimed)
    }

    /// Forgets the work that is done, and ends the borrow if none is left.
    pub(in crate::cuda) fn settle(&self) {
        // A claimed flight is skipped. It is getting more work, so its borrow stays in any case.
        // Waiting for it could also deadlock, because the thread that claimed it may be waiting for
        // a flight that this thread has claimed.
        let mut state = loop {
            if self.is_claimed.load(Relaxed) {
                return;
            } else if let Some(state) = self.state.try_lock_for(POLL_INTERVAL) {
                break state;
            }
        };
        let is_over = |StreamUse { work, .. }: &mut StreamUse| {
            work.queue.has_passed(work.epoch) == Some(true)
        };
        let done: Vec<StreamUse> = state.uses.extract_if(.., is_over).collect();
        let is_idle = state.uses.is_empty();
        let anchor = state.borrows.take_if(|_| is_idle).map(|(_access, anchor)| anchor);
        let keep = state.keep.take_if(|_| is_idle);
        drop(state);
        drop((anchor, done, keep));
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        let mut flights = FLIGHTS.lock();
        if flights.get(&self.key).is_some_and(|flight| flight.strong_count() == 0) {
            flights.remove(&self.key);
        }
    }
}

impl Claimed<'_> {
    /// Records that the memory is in use until `work` is over, and ends the claim.
    pub(in crate::cuda) fn lasts_until(mut self, work: &Work) {
        let (uses, wrote) = (&mut self.state.uses, self.writes);
        match uses.iter_mut().find(|known| Arc::ptr_eq(&known.work.queue, &work.queue)) {
            Some(known) => (known.work.epoch, known.wrote) = (work.epoch, known.wrote || wrote),
            None => uses.push(StreamUse { work: work.clone(), wrote }),
        }
        self.state.keep = Some(Arc::clone(self.flight));
    }
}

impl Drop for Claimed<'_> {
    fn drop(&mut self) {
        self.flight.is_claimed.store(false, Relaxed);
    }
}

/// Settles every flight, and says whether there were any.
pub(in crate::cuda) fn settle_all() -> bool {
    let flights: Vec<Arc<Flight>> = FLIGHTS.lock().values().filter_map(Weak::upgrade).collect();
    flights.iter().for_each(|flight| flight.settle());
    !flights.is_empty()
}

/// Wakes the thread that settles flights even if nobody synchronises. Returns false if that thread
/// cannot be started.
pub(in crate::cuda) fn watch() -> bool {
    static WATCHER: Mutex<Option<Thread>> = Mutex::new(None);
    let look = || {
        loop {
            thread::park();
            thread::sleep(POLL_INTERVAL);
            while settle_all() {
                thread::sleep(POLL_INTERVAL);
            }
        }
    };
    let mut watcher = WATCHER.lock();
    if watcher.is_none() {
        let started = pointer_core::extend::thread_named("natptr-copies").spawn(look);
        *watcher = started.ok().map(|handle| handle.thread().clone());
    }
    watcher.as_ref().map(Thread::unpark).is_some()
}
