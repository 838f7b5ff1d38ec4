//! Switches for loom's models, which cannot make thousands of calls.

use std::cell::Cell;

thread_local! {
    /// Makes a block hot at its first call.
    pub static HEATS_AT_ONCE: Cell<bool> = const { Cell::new(false) };
    /// A planted bug, which the models have to find.
    pub static OMITS_BARRIER: Cell<bool> = const { Cell::new(false) };
}
