//! The stack of budgets that a thread has entered. The innermost one is the current budget.

#![allow(unsafe_code)]

use std::cell::Cell;

use super::handle::BudgetRef;
use crate::base::ambient::{Ambient, Enterable, Local};
use crate::base::sync::per_thread;
use crate::budget::ledger::tree::{ROOT_SERIAL, Serial};
use crate::budget::meter;

per_thread! {
    static ENTERED: Ambient<BudgetRef> = Ambient::new();
    static CURRENT_SERIAL: Cell<Serial> = Cell::new(ROOT_SERIAL);
}

pub(crate) static ENTERED_BUDGETS: Local<BudgetRef> = &ENTERED;

impl Enterable for BudgetRef {
    fn note_innermost(innermost: Option<&Self>) {
        _ = CURRENT_SERIAL
            .try_with(|serial| serial.set(innermost.map_or(ROOT_SERIAL, Self::serial)));
        // SAFETY: `switch_to` needs the reference to stay valid until its next call. The reference
        // points into the heap allocation that the `BudgetRef` owns, so it stays valid if the stack
        // moves its entries. The stack calls this function again before it drops an entry.
        unsafe { meter::switch_to(innermost.and_then(Self::node_unless_root)) };
    }
}

#[inline]
pub(crate) fn current_serial() -> Serial {
    CURRENT_SERIAL.with(Cell::get)
}

/// Calls `look` with the current budget. `look` must not enter or leave a budget.
#[inline]
pub(crate) fn with_current<R>(look: impl Fn(&BudgetRef) -> R) -> R {
    let entered = || Ambient::find_map(ENTERED_BUDGETS, |budget| Some(look(budget)));
    (current_serial() != ROOT_SERIAL)
        .then(entered)
        .flatten()
        .unwrap_or_else(|| look(&BudgetRef::ROOT))
}
