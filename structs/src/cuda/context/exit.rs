//! Keeps natptr out of the driver once the process is ending.
//!
//! The driver tears itself down in an exit handler, while natptr's threads may still be freeing
//! memory. Exit handlers run in the reverse order of their registration. natptr registers its
//! handler after the driver has registered its own, so natptr's runs first. It forbids new driver
//! calls, and waits for those that are running.

#![allow(unsafe_code)]

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::RwLock;

/// How long the exit waits for running calls. A call that takes longer is waiting for a kernel,
/// which may never end.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
/// Each call that the exit has to wait for holds a read lock. The exit handler takes the write
/// lock.
static CALLS: RwLock<()> = RwLock::new(());

/// Registers the exit handler, once. Call this after the driver has made its first context.
pub(super) fn watch() {
    extern "C" fn begin() {
        HAS_BEGUN.store(true, SeqCst);
        drop(CALLS.try_write_for(LONGEST_WAIT));
    }
    static REGISTERED: Once = Once::new();
    // SAFETY: the handler takes no argument and does not unwind.
    REGISTERED.call_once(|| _ = unsafe { libc::atexit(begin) });
}

#[inline]
pub(super) fn has_begun() -> bool {
    HAS_BEGUN.load(SeqCst)
}

/// Runs `call` and makes the exit wait for it. Returns `None`, without running `call`, if the exit
/// has already begun.
pub(in crate::cuda) fn before_exit<R>(call: impl FnOnce() -> R) -> Option<R> {
    let _running = (!has_begun()).then(|| CALLS.read_recursive())?;
    (!has_begun()).then(call)
}
