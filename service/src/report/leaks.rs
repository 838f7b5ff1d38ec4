//! The leak check for tests.

use pointer_core::extend::service::Tracking;
use pointer_core::{Budget, EnteredBudget, Result};

/// Checks that a stretch of code frees what it allocates.
///
/// It enters a budget of its own, so tests that run in parallel do not disturb it, and it tracks
/// call sites while it runs. It does not see what is charged to a budget outside that one.
///
/// ```
/// # use {pointer_core::*, pointer_service::report::*};
/// let check = LeakCheck::start();
/// let forgotten = BytePointer::new(100)?;
/// let error = check.finish().unwrap_err();
/// assert!(error.to_string().contains("100 bytes of host memory"));
/// # Result::<()>::Ok(())
/// ```
#[derive(Debug)]
#[must_use = "only `finish` checks anything"]
pub struct LeakCheck {
    budget: Budget,
    _entered: EnteredBudget,
    _tracking: Tracking,
}

impl LeakCheck {
    /// Starts watching this thread's allocations.
    pub fn start() -> Self {
        let budget = Budget::current().child("leak check");
        Self { _entered: budget.enter(), _tracking: Tracking::start(), budget }
    }

    /// The budget that is watched, for other threads and tasks to enter.
    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    /// Ends the check, once deferred frees have run.
    ///
    /// # Errors
    /// [`ErrorKind::Leaked`](pointer_core::ErrorKind::Leaked), with the live bytes and the lines that
    /// allocated most of them.
    pub fn finish(self) -> Result<()> {
        self.budget.check_leaks()
    }
}
