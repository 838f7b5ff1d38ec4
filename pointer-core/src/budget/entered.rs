//! The budget that a thread or a task has entered.

use std::marker::PhantomData;

use super::admission::current::{ENTERED_BUDGETS, with_current};
use super::admission::handle::BudgetRef;
use super::handle::Budget;
use crate::base::ambient::{Ambient, TaskFrames, Token};

/// Keeps a budget entered on this thread. See [`Budget::enter`].
#[derive(Debug)]
#[must_use = "dropping this leaves the budget"]
pub struct EnteredBudget {
    token: Token,
    not_send: PhantomData<*const ()>,
}

impl Budget {
    /// The budget that this thread or task entered last, else the root.
    #[inline]
    pub fn current() -> Self {
        Self(with_current(Clone::clone))
    }

    /// Charges this thread's allocations to this budget, until the result is dropped.
    ///
    /// In async code use `in_budget`, which follows the task.
    pub fn enter(&self) -> EnteredBudget {
        EnteredBudget {
            token: Ambient::enter(ENTERED_BUDGETS, self.0.clone()),
            not_send: PhantomData,
        }
    }
}

impl Drop for EnteredBudget {
    fn drop(&mut self) {
        Ambient::leave(ENTERED_BUDGETS, self.token);
    }
}

/// The budgets that an async task has entered, kept while it is suspended.
#[allow(missing_debug_implementations)]
pub struct TaskBudgets(TaskFrames<BudgetRef>);

impl TaskBudgets {
    /// For a task that starts in `budget`.
    pub fn new(budget: &Budget) -> Self {
        Self(TaskFrames::new(budget.0.clone()))
    }

    /// Runs `poll` with the task's budgets entered.
    pub fn install<R>(&mut self, poll: impl FnOnce() -> R) -> R {
        self.0.install(ENTERED_BUDGETS, poll)
    }
}

/// Makes a closure keep the current budget, wherever it is called.
///
/// A new thread starts in the root budget, and so does a job of `spawn_blocking` or of rayon. For
/// a future, use `FutureExt::in_current_budget`.
///
/// ```
/// # use pointer_core::*;
/// let tenant = Budget::root().child("tenant");
/// let _entered = tenant.enter();
/// let worker = std::thread::spawn(in_current_budget(Budget::current));
/// assert_eq!(worker.join().unwrap(), tenant);
/// ```
pub fn in_current_budget<R>(work: impl FnOnce() -> R) -> impl FnOnce() -> R {
    let budget = Budget::current();
    move || {
        let _entered = budget.enter();
        work()
    }
}
