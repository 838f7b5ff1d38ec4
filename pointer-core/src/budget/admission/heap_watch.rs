//! Passes the room that freed heap allocations leave on to the waiters.
//!
//! The allocator cannot serve a waiter when it frees an allocation, because serving takes a lock
//! and runs a waker. So while a heap is charged and any caller waits for host memory, a timer makes
//! the first waiter of each wait line try again.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use super::open_ledger::ledger;
use super::waiters::stir_host_lines;
use crate::base::faults::report;
use crate::base::refusal::MemoryKind;
use crate::base::timer::Wakeup;
use crate::budget::meter::{any_heap_is_metered, batches};

const INTERVAL: Duration = Duration::from_millis(10);

/// The id of the process whose timer is set, or 0. The child of a fork inherits this value but not
/// the timer, and can tell so because its own id differs.
static SET_IN_PROCESS: AtomicU32 = AtomicU32::new(0);

/// Sets the timer for a wait that has just begun, unless the timer is set or is not needed.
pub(crate) fn start(kind: MemoryKind) {
    if kind != MemoryKind::Host || !any_heap_is_metered() || cfg!(loom) {
        return;
    }
    let process = std::process::id();
    if SET_IN_PROCESS.swap(process, SeqCst) != process {
        let wakeup = Wakeup::set(Instant::now() + INTERVAL, Waker::from(Arc::new(Stir)));
        // Dropping the `Wakeup` would cancel it. Forgetting it leaks nothing, because the timer
        // removes a wakeup when it is due.
        report(wakeup.map(std::mem::forget).inspect_err(|_| SET_IN_PROCESS.store(0, SeqCst)));
    }
}

struct Stir;

impl Wake for Stir {
    fn wake(self: Arc<Self>) {
        SET_IN_PROCESS.store(0, SeqCst);
        let mut ledger = ledger();
        batches::recall();
        let anybody_waits = stir_host_lines(&mut ledger);
        drop(ledger);
        if anybody_waits {
            start(MemoryKind::Host);
        }
    }
}
