//! The thread that gives idle memory back to the driver. It runs while any pool holds memory.

use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::pool::Pool;
use super::pools;
use crate::cuda::context::exit::before_exit;

/// Memory goes back at the second sweep after its last use.
const SWEEP_INTERVAL: Duration = Duration::from_secs(2);

static TRIMMER: Mutex<Option<Thread>> = Mutex::new(None);

/// Call this after a pool grew. The thread also records the events that let the next search find
/// other streams' free memory, because a search must not touch those streams itself.
pub(super) fn wake() {
    let mut trimmer = TRIMMER.lock();
    match &*trimmer {
        Some(thread) => thread.unpark(),
        // Without a thread, memory still goes back under pressure, and the next growth tries again.
        None => {
            let started = thread::Builder::new().name("natptr-trim".into()).spawn(run);
            *trimmer = started.ok().map(|handle| handle.thread().clone());
        }
    }
}

fn run() {
    let mut last_sweep = Instant::now();
    loop {
        let is_due = last_sweep.elapsed() >= SWEEP_INTERVAL;
        let job = if is_due { Pool::sweep } else { Pool::mark };
        if before_exit(|| pools::all().for_each(job)).is_none() {
            return;
        } else if is_due {
            last_sweep = Instant::now();
            let mut trimmer = TRIMMER.lock();
            if pools::all().all(|pool| pool.held.load(SeqCst) == 0) {
                *trimmer = None;
                return;
            }
        }
        thread::park_timeout(SWEEP_INTERVAL.saturating_sub(last_sweep.elapsed()));
    }
}
