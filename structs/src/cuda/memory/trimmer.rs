//! The thread that gives idle memory back to the driver. It runs while any pool holds memory.

use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use pointer_core::MemoryKind;
use pointer_core::extend::cache::{Patience, may_cache, set_drain};
use pointer_core::extend::defer;

use super::pool::Pool;
use super::pools;
use crate::cuda::context::exit::before_exit;

/// Memory goes back at the second sweep after its last use.
const SWEEP_INTERVAL: Duration = Duration::from_secs(2);
/// While somebody waits for the root, free memory is looked at this often.
const PRESSURE_INTERVAL: Duration = Duration::from_millis(5);

static TRIMMER: Mutex<Option<Thread>> = Mutex::new(None);

/// Starts or wakes the thread. Call this after a pool grew.
///
/// The woken thread records the events that let the next search find other streams' free memory. A
/// search cannot record them, because it must not touch other streams.
pub(super) fn wake() {
    set_drain(drain);
    let mut trimmer = TRIMMER.lock();
    match &*trimmer {
        Some(thread) => thread.unpark(),
        // Without a thread, memory still goes back under pressure, and the next growth tries again.
        None => {
            let started = pointer_core::extend::thread_named("natptr-trim").spawn(run);
            *trimmer = started.ok().map(|handle| handle.thread().clone());
        }
    }
}

/// Call this when memory was freed under pressure.
pub(super) fn hurry() {
    defer(|| _ = before_exit(relieve));
    wake();
}

/// What a budget calls to have cached memory freed. If too little was freed, the caller may go on
/// to wait for room, so the thread is woken to free the rest later.
fn drain(kind: MemoryKind, needed: u64, patience: Patience) -> u64 {
    let freed = pools::drain(kind, needed, patience);
    if freed < needed {
        wake();
    }
    freed
}

/// Frees what it can of the pools that are under pressure, and says whether there are any.
fn relieve() -> bool {
    let pressed = pools::all().filter(|pool| pool.held.load(SeqCst) > 0 && !may_cache(pool.kind));
    let pressed: Vec<&Pool> = pressed.collect();
    pressed.iter().for_each(|pool| _ = pool.drain(u64::MAX, Patience::Brief));
    !pressed.is_empty()
}

fn run() {
    let mut last_sweep = Instant::now();
    loop {
        let is_due = last_sweep.elapsed() >= SWEEP_INTERVAL;
        let job = if is_due { Pool::sweep } else { Pool::record_events };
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
        let until_sweep = SWEEP_INTERVAL.saturating_sub(last_sweep.elapsed());
        let is_pressed = before_exit(relieve) == Some(true);
        thread::park_timeout(if is_pressed { PRESSURE_INTERVAL } else { until_sweep });
    }
}
