//! The thread that runs user code for the governor: reclaimers, and the subscribers of events.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{SyncSender, sync_channel};

use pointer_core::extend::service::blame::CALM_SHARE;
use pointer_core::extend::service::make_room;

/// While so many chores wait, further ones are dropped.
const MOST_WAITING: usize = 64;

type Chore = Box<dyn FnOnce() + Send>;

/// Dropping this ends the thread, once it has done the chores that wait.
pub(super) struct Steward {
    chores: SyncSender<Chore>,
    is_reclaiming: Arc<AtomicBool>,
}

impl Steward {
    /// The steward, and what its thread has to run.
    pub(super) fn new() -> (Self, impl FnOnce() + Send + 'static) {
        let (chores, waiting) = sync_channel::<Chore>(MOST_WAITING);
        (Self { chores, is_reclaiming: Arc::default() }, move || {
            waiting.iter().for_each(|chore| chore())
        })
    }

    /// Says whether the chore was taken.
    pub(super) fn run(&self, chore: impl FnOnce() + Send + 'static) -> bool {
        self.chores.try_send(Box::new(chore)).is_ok()
    }

    /// Has the reclaimers run, unless they are running.
    pub(super) fn reclaim(&self) {
        let is_reclaiming = Arc::clone(&self.is_reclaiming);
        let reclaim = move || {
            make_room(CALM_SHARE, true);
            is_reclaiming.store(false, Relaxed);
        };
        if !self.is_reclaiming.swap(true, Relaxed) && !self.run(reclaim) {
            self.is_reclaiming.store(false, Relaxed);
        }
    }
}
