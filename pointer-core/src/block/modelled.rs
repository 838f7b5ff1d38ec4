//! Switches for loom's models, which cannot make thousands of calls.

use std::cell::Cell;

thread_local! {
    /// Makes a block turn hot, or accept light anchors, at the first call.
    pub static HEATS_AT_ONCE: Cell<bool> = const { Cell::new(false) };
    /// Leaves out the heavy barrier. This bug is deliberate, to show that the models can find it.
    pub static OMITS_BARRIER: Cell<bool> = const { Cell::new(false) };
}
