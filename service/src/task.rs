//! Scopes and budgets that follow an async task from thread to thread.

use std::fmt;
use std::future::Future;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;
use pointer_core::extend::service::served::Sleeper;
use pointer_core::extend::service::{TaskBudgets, TaskScope};
use pointer_core::{Budget, Error, ErrorKind, PointerClass, Result};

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
/// # use {pointer_core::*, pointer_service::*};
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
        InScope { future: self, scope: TaskScope::new(classes) }
    }

    /// Charges the future's allocations to `budget`, and stops the future once `budget` is overdrawn.
    ///
    /// The budget is [checked](Budget::check) before and after each poll. If that fails, the future
    /// and any output of it are dropped, which frees what they held, and the result is the error.
    /// So the future must be safe to cancel, as it must be under a timeout. With a governor, a future
    /// that waits is woken for such a check.
    fn in_budget(self, budget: &Budget) -> InBudget<Self> {
        InBudget { future: Some(self), task: Task::new(budget) }
    }

    /// [`in_budget`](Self::in_budget) for the budget that is current at this call, as a spawned task
    /// needs: `tokio::spawn(work.in_current_budget())`.
    fn in_current_budget(self) -> InBudget<Self> {
        self.in_budget(&Budget::current())
    }
}

impl<F: Future> FutureExt for F {}

pin_project! {
    /// The future of [`FutureExt::in_scope`].
    #[must_use = "futures do nothing unless polled"]
    pub struct InScope<F> {
        #[pin]
        future: F,
        scope: TaskScope,
    }
}

impl<F: Future> Future for InScope<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        this.scope.poll(|| this.future.poll(context))
    }
}

/// Work that is polled inside a budget.
pub(crate) struct Task {
    entered: TaskBudgets,
    sleeper: Sleeper,
}

impl Task {
    pub(crate) fn new(budget: &Budget) -> Self {
        Self { entered: TaskBudgets::new(budget), sleeper: Sleeper::new(budget) }
    }

    pub(crate) fn budget(&self) -> &Budget {
        self.sleeper.budget()
    }

    /// Polls between two checks. An output that `is_light` needs none after it, since to drop it would
    /// free nothing.
    pub(crate) fn poll<T>(
        &mut self,
        context: &mut Context<'_>,
        poll: impl FnOnce(&mut Context<'_>) -> Poll<T>,
        is_light: impl FnOnce(&T) -> bool,
    ) -> Poll<Result<T>> {
        let Self { entered, sleeper } = self;
        entered.install(|| {
            sleeper.budget().check()?;
            let polled = poll(context);
            match &polled {
                Poll::Ready(output) if is_light(output) => return polled.map(Ok),
                Poll::Ready(_) => {}
                Poll::Pending => sleeper.wait(context.waker()),
            }
            sleeper.budget().check()?;
            polled.map(Ok)
        })
    }

    /// Runs `work` inside the budget, with no check.
    pub(crate) fn enter<R>(&mut self, work: impl FnOnce() -> R) -> R {
        self.entered.install(work)
    }
}

pin_project! {
    /// The future of [`FutureExt::in_budget`].
    #[must_use = "futures do nothing unless polled"]
    pub struct InBudget<F> {
        #[pin]
        future: Option<F>,
        task: Task,
    }
}

impl<F: Future> Future for InBudget<F> {
    type Output = Result<F::Output>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let Some(future) = this.future.as_mut().as_pin_mut() else {
            return Poll::Ready(Err(Error::new(
                ErrorKind::InvalidArgument,
                "this future has already ended",
            )));
        };
        let outcome = ready!(this.task.poll(context, |context| future.poll(context), |_| false));
        this.task.enter(|| this.future.set(None));
        Poll::Ready(outcome)
    }
}

impl<F> fmt::Debug for InScope<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InScope").field("scope", &self.scope).finish_non_exhaustive()
    }
}

impl<F> fmt::Debug for InBudget<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InBudget").field("budget", self.task.budget()).finish_non_exhaustive()
    }
}
