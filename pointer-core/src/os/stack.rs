//! Walking this thread's stack, and naming what is on it.

#![allow(unsafe_code)]

use crate::base::fork::Global;

const MAX_FRAMES: usize = 96;

/// Keeps a fork from copying the symbol tables while they are locked.
static SYMBOL_TABLES: Global<()> = Global::new((), |()| {});

/// The innermost return addresses of this thread.
pub(crate) fn return_addresses() -> Vec<usize> {
    let mut addresses = Vec::with_capacity(MAX_FRAMES);
    // The locking form would make allocations wait while a snapshot loads symbols.
    // SAFETY: on Linux this is `_Unwind_Backtrace`, which any number of threads may call at once.
    unsafe {
        backtrace::trace_unsynchronized(|frame| {
            addresses.extend(Some(frame.ip().addr()).filter(|&address| address != 0));
            addresses.len() < MAX_FRAMES
        });
    }
    addresses
}

/// Gives `visit` the function, file and line of each call at a return address, innermost first.
/// Inlining makes several; a stripped binary has none.
pub(crate) fn resolve(address: usize, mut visit: impl FnMut(String, Option<String>, Option<u32>)) {
    let _tables = SYMBOL_TABLES.lock();
    backtrace::resolve(std::ptr::without_provenance_mut(address), |symbol| {
        if let Some(name) = symbol.name() {
            let file = symbol.filename().map(|file| file.to_string_lossy().into_owned());
            visit(format!("{name:#}"), file, symbol.lineno());
        }
    });
}
