//! The budget that a thread or a task has entered.

use std::cell::Cell;
use std::marker::PhantomData;
use std::thread::LocalKey;

use super::Budget;
use super::request::NodeId;
use crate::base::ambient::{Ambient, Enterable, Token};

thread_local! {
    static ENTERED: Ambient<Budget> = const { Ambient::new() };
    static INNERMOST_ID: Cell<NodeId> = const { Cell::new(0) };
}

pub(crate) static ENTERED_BUDGETS: &LocalKey<Ambient<Budget>> = &ENTERED;

impl Enterable for Budget {
    fn summary(&self) -> u32 {
        self.id()
    }

    fn innermost() -> &'static LocalKey<Cell<u32>> {
        &INNERMOST_ID
    }
}

/// The budget that takes an allocation which names none. The thread's stack keeps it alive.
#[inline]
pub(crate) fn current_id() -> NodeId {
    INNERMOST_ID.get()
}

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
        if current_id() == super::request::ROOT {
            return Self::root();
        }
        Ambient::find_map(&ENTERED, |budget| Some(budget.clone())).unwrap_or_else(Self::root)
    }

    /// Charges this thread's allocations to this budget, until the guard is dropped.
    ///
    /// In async code use [`in_budget`](crate::FutureExt::in_budget), which follows the task.
    pub fn enter(&self) -> EnteredBudget {
        EnteredBudget { token: Ambient::enter(&ENTERED, self.clone()), not_send: PhantomData }
    }
}

impl Drop for EnteredBudget {
    fn drop(&mut self) {
        Ambient::leave(&ENTERED, self.token);
    }
}
