//! Walking this thread's stack, and naming what is on it.

#![allow(unsafe_code)]

#[cfg(feature = "stacks")]
use crate::base::fork::Global;

pub(crate) const MAX_FRAMES: usize = 96;

/// Keeps a fork from copying the symbol tables while they are locked.
#[cfg(feature = "stacks")]
static SYMBOL_TABLES: Global<()> = Global::new((), |()| {});

/// Writes the innermost return addresses of this thread to `addresses`, and returns those. There
/// are none without the feature `stacks`.
pub(crate) fn return_addresses(addresses: &mut [usize; MAX_FRAMES]) -> &[usize] {
    #[cfg_attr(not(feature = "stacks"), expect(unused_mut))]
    let mut found = 0;
    // The locking form would make allocations wait while a snapshot loads symbols.
    #[cfg(feature = "stacks")]
    // SAFETY: this is `_Unwind_Backtrace`, or `RtlVirtualUnwind` on 64-bit Windows. Any number of
    // threads may call those at once.
    unsafe {
        backtrace::trace_unsynchronized(|frame| {
            addresses[found] = frame.ip().addr();
            found += usize::from(addresses[found] != 0);
            found < MAX_FRAMES
        });
    }
    &addresses[..found]
}

/// Gives `visit` the function, file and line of each call at a return address, innermost first.
/// Inlining makes several; a stripped binary has none.
#[cfg(feature = "stacks")]
pub(crate) fn resolve(address: usize, mut visit: impl FnMut(String, Option<String>, Option<u32>)) {
    let _tables = SYMBOL_TABLES.lock();
    backtrace::resolve(std::ptr::without_provenance_mut(address), |symbol| {
        if let Some(name) = symbol.name() {
            let file = symbol.filename().map(|file| file.to_string_lossy().into_owned());
            visit(format!("{name:#}"), file, symbol.lineno());
        }
    });
}

/// Frees the symbol tables that [`resolve`] loaded, which can take tens of megabytes.
#[cfg(feature = "stacks")]
pub(crate) fn unload_symbols() {
    let _tables = SYMBOL_TABLES.lock();
    backtrace::clear_symbol_cache();
}
