//! What ported JavaCPP code relies on, beyond the recorded traces.

#![allow(unsafe_code, clippy::undocumented_unsafe_blocks, missing_docs)]

mod c_memory;
mod callbacks;
mod hazards;
mod indexers;
mod shared;
mod sizes;
mod streams;
mod strings;
mod tasks;

use natptr::{Budget, EnteredBudget, ErrorKind, Result};

/// Charges this thread's allocations to a new budget, so that tests can run in parallel.
fn own_budget() -> (Budget, EnteredBudget) {
    let budget = Budget::root().child("test");
    let entered = budget.enter();
    (budget, entered)
}

#[track_caller]
fn failure<T>(result: Result<T>) -> ErrorKind {
    result.map(drop).expect_err("this should have failed").kind()
}
