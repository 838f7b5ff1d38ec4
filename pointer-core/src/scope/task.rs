//! Scopes and budgets that follow an async task from thread to thread.

use std::fmt;
use std::future::Future;
use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use crate::base::ambient::TaskFrames;
use crate::base::error::{Error, Result};
use crate::budget::Budget;
use crate::budget::admission::current::ENTERED_BUDGETS;
use crate::budget::admission::handle::BudgetRef;
use crate::scope::{OPEN_SCOPES, PointerClass, ScopeHandle};

mod sealed {
    pub trait Sealed {}

    impl<F: Future> Sealed for F {}
}

/// Runs a future inside a scope or a budget, on any executor.
///
/// The scope or budget is entered around each poll, so tasks that share a thread never see each
/// other's. A task that the future spawns needs its own wrapper, such as
/// [`in_current_budget`](Self::in_current_budget).
///
/// ```
/// # use pointer_core::*;
/// async fn handle_request() -> Result<BytePointer> {
///     let scratch = BytePointer::new(4096)?;       // released when the future ends
///     let reply = BytePointer::new(64)?;
///     reply.retain_reference();                    // leaves the scope
///     Ok(reply)
/// }
///
/// let request = Budget::root().child("request");
/// let task = handle_request().in_scope().in_budget(&request);
/// ```
pub trait FutureExt: Future + Sized + sealed::Sealed {
    /// Gives the future a scope, which closes when the future ends or is dropped.
    fn in_scope(self) -> InScope<Self> {
        self.in_scope_for(&[])
    }

    /// Like [`in_scope`](Self::in_scope), for pointers of these types only.
    fn in_scope_for(self, classes: &[PointerClass]) -> InScope<Self> {
        let scope = ScopeHandle::new(classes);
        InScope { future: self, frames: TaskFrames::new(scope.clone()), scope: CloseOnDrop(scope) }
    }

    /// Charges the future's allocations to `budget`.
    fn in_budget(self, budget: &Budget) -> InBudget<Self> {
        InBudget { future: self, frames: TaskFrames::new(budget.0.clone()) }
    }

    /// Makes the future keep the budget that is current at this call, as a spawned task should:
    /// `tokio::spawn(work.in_current_budget())`.
    fn in_current_budget(self) -> InBudget<Self> {
        self.in_budget(&Budget::current())
    }

    /// Like [`in_budget`](Self::in_budget), but stops the future once `budget` is overdrawn.
    ///
    /// The budget is [checked](Budget::check) before and after each poll. If that fails, the future
    /// and any output of it are dropped, which frees what they held, and the result is the error.
    /// So the future must be safe to cancel, as it must be under a timeout.
    fn within_budget(self, budget: &Budget) -> WithinBudget<Self> {
        WithinBudget {
            future: Some(self),
            frames: TaskFrames::new(budget.0.clone()),
            budget: budget.clone(),
        }
    }
}

impl<F: Future> FutureExt for F {}

struct CloseOnDrop(ScopeHandle);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close_at_end();
    }
}

pin_project! {
    /// The future of [`FutureExt::in_scope`].
    #[must_use = "futures do nothing unless polled"]
    pub struct InScope<F> {
        #[pin]
        future: F,
        frames: TaskFrames<ScopeHandle>,
        scope: CloseOnDrop,
    }
}

impl<F: Future> Future for InScope<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let output = this.frames.install(OPEN_SCOPES, || this.future.poll(context));
        if output.is_ready() {
            this.scope.0.close_at_end();
        }
        output
    }
}

pin_project! {
    /// The future of [`FutureExt::in_budget`].
    #[must_use = "futures do nothing unless polled"]
    pub struct InBudget<F> {
        #[pin]
        future: F,
        frames: TaskFrames<BudgetRef>,
    }
}

impl<F: Future> Future for InBudget<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        this.frames.install(ENTERED_BUDGETS, || this.future.poll(context))
    }
}

pin_project! {
    /// The future of [`FutureExt::within_budget`].
    #[must_use = "futures do nothing unless polled"]
    pub struct WithinBudget<F> {
        #[pin]
        future: Option<F>,
        frames: TaskFrames<BudgetRef>,
        budget: Budget,
    }
}

impl<F: Future> Future for WithinBudget<F> {
    type Output = Result<F::Output>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        this.frames.install(ENTERED_BUDGETS, || {
            let Some(future) = this.future.as_mut().as_pin_mut() else {
                return Poll::Ready(Err(Error::invalid("this future has already ended")));
            };
            let polled = this.budget.check().map(|()| future.poll(context));
            let outcome = match polled.and_then(|polled| this.budget.check().map(|()| polled)) {
                Ok(Poll::Pending) => return Poll::Pending,
                Ok(Poll::Ready(output)) => Ok(output),
                Err(error) => Err(error),
            };
            this.future.set(None);
            Poll::Ready(outcome)
        })
    }
}

impl<F> fmt::Debug for WithinBudget<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WithinBudget").field("budget", &self.budget).finish_non_exhaustive()
    }
}

impl<F> fmt::Debug for InScope<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InScope").field("scope", &self.scope.0).finish_non_exhaustive()
    }
}

impl<F> fmt::Debug for InBudget<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InBudget").finish_non_exhaustive()
    }
}
