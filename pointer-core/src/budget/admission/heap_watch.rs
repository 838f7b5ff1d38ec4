//! Lets waiters have the room that freed heap blocks leave.
//!
//! The allocator cannot serve a waiter, because that takes a lock and runs a waker. So while
//! anybody waits for host memory and a heap is charged, a timer stirs the queues instead.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use super::guard::ledger;
use super::waiters::stir_host_lines;
use crate::base::faults::report;
use crate::base::refusal::MemoryKind;
use crate::base::timer::Alarm;
use crate::budget::meter::any_heap_is_metered;

const INTERVAL: Duration = Duration::from_millis(10);

/// The id of the process whose timer is set, or 0. A fork leaves its child without the timer.
static SET_IN_PROCESS: AtomicU32 = AtomicU32::new(0);

/// Sets the timer for a wait that has just begun, unless the timer is set or is not needed.
pub(crate) fn start(kind: MemoryKind) {
    if kind != MemoryKind::Host || !any_heap_is_metered() || cfg!(loom) {
        return;
    }
    let process = std::process::id();
    if SET_IN_PROCESS.swap(process, SeqCst) != process {
        let alarm = Alarm::set(Instant::now() + INTERVAL, Waker::from(Arc::new(Stir)));
        // The timer removes an alarm when it rings.
        report(alarm.map(std::mem::forget).inspect_err(|_| SET_IN_PROCESS.store(0, SeqCst)));
    }
}

struct Stir;

impl Wake for Stir {
    fn wake(self: Arc<Self>) {
        SET_IN_PROCESS.store(0, SeqCst);
        let anybody_waits = stir_host_lines(&mut ledger());
        if anybody_waits {
            start(MemoryKind::Host);
        }
    }
}
