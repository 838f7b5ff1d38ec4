//! Keeps a query's tasks in its budget, and stops the query when they overdraw it.

use std::any::Any;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use datafusion_common::Result;
use datafusion_common_runtime::JoinSetTracer;
use futures::future::BoxFuture;
use natptr::{Budget, in_current_budget};
use tokio::sync::Notify;

use crate::account::Account;

tokio::task_local! {
    static CURRENT: Arc<Query>;
}

#[derive(Debug)]
pub(crate) struct Query {
    account: Account,
    /// Notified by a spawned task that finds the budget overdrawn. The task cannot return an error
    /// itself, because only DataFusion knows the type of its output. So it wakes the callers of
    /// [`Query::run`], which fail and drop the whole query.
    overdrawn: Notify,
}

impl Query {
    pub(crate) fn new(account: Account) -> Self {
        Self { account, overdrawn: Notify::new() }
    }

    pub(crate) fn account(&self) -> &Account {
        &self.account
    }

    pub(crate) async fn run<T>(
        self: &Arc<Self>,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let mut work = pin!(work);
        let mut overdraft = pin!(self.overdrawn.notified());
        poll_fn(|context| {
            // The waker is registered with `overdraft` before the checks, so that none that comes
            // after them is missed.
            while overdraft.as_mut().poll(context).is_ready() {
                overdraft.set(self.overdrawn.notified());
            }
            self.account.check()?;
            let polled =
                self.step(|| inside(self.account.budget(), || work.as_mut().poll(context)));
            // If `work` failed, its own error is returned, since that error names the operator.
            if !matches!(polled, Poll::Ready(Err(_))) {
                self.account.check()?;
            }
            polled
        })
        .await
    }

    /// Runs a piece of the query's work, and then settles the account for what the work allocated
    /// and freed.
    fn step<R>(self: &Arc<Self>, work: impl FnOnce() -> R) -> R {
        let output = CURRENT.sync_scope(Arc::clone(self), work);
        self.account.settle();
        output
    }

    fn step_in_task<R>(self: &Arc<Self>, work: impl FnOnce() -> R) -> R {
        let output = self.step(work);
        if self.account.budget().check().is_err() {
            self.overdrawn.notify_waiters();
        }
        output
    }
}

/// natptr's `in_budget` would stop the work by its own check. Here the account is settled first.
fn inside<R>(budget: &Budget, work: impl FnOnce() -> R) -> R {
    let _entered = budget.enter();
    work()
}

/// Keeps each task that DataFusion spawns in the budget of the code that spawned it.
///
/// Install it once, with DataFusion's [`set_join_set_tracer`]. Without it, the heap of those tasks
/// is charged to the root budget. A process has one tracer, so a program that has its own calls
/// this one from there.
///
/// [`set_join_set_tracer`]: datafusion_common_runtime::set_join_set_tracer
#[derive(Clone, Copy, Debug, Default)]
pub struct BudgetTracer;

type Output = Box<dyn Any + Send>;

impl JoinSetTracer for BudgetTracer {
    fn trace_future(&self, mut task: BoxFuture<'static, Output>) -> BoxFuture<'static, Output> {
        let budget = Budget::current();
        let mut task =
            Box::pin(poll_fn(move |context| inside(&budget, || task.as_mut().poll(context))));
        let Ok(query) = CURRENT.try_with(Arc::clone) else { return task };
        Box::pin(poll_fn(move |context| query.step_in_task(|| task.as_mut().poll(context))))
    }

    fn trace_block(
        &self,
        work: Box<dyn FnOnce() -> Output + Send>,
    ) -> Box<dyn FnOnce() -> Output + Send> {
        let work = in_current_budget(work);
        let Ok(query) = CURRENT.try_with(Arc::clone) else { return Box::new(work) };
        Box::new(move || query.step_in_task(work))
    }
}
