//! The pool, as the program and DataFusion see it.

use std::fmt;
use std::sync::Arc;

use datafusion_common::Result;
use datafusion_execution::SendableRecordBatchStream;
use datafusion_execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use natptr::Budget;

use crate::account::Account;
use crate::stream;
use crate::tasks::Query;

/// The memory pool of one query. See [the crate](crate) for an example.
///
/// The query's budget is charged the larger of what DataFusion has declared and what the query has
/// in the Rust heap. A consumer that can spill is refused while there is still room to do that, at
/// half of the budget if it is alone. Any other consumer is refused at the limit.
///
/// Clones are handles to the same pool.
#[derive(Clone)]
pub struct BudgetPool(Arc<Query>);

impl BudgetPool {
    /// Makes a pool with a new budget called `name` below `parent`.
    pub fn new(parent: &Budget, name: impl AsRef<str>) -> Self {
        Self(Arc::new(Query::new(Account::new(parent.child(name)))))
    }

    /// The query's budget. It starts with no limit of its own.
    pub fn budget(&self) -> &Budget {
        self.account().budget()
    }

    /// Runs `work` in the query's budget, and drops it if that budget becomes overdrawn.
    ///
    /// With the [`BudgetTracer`](crate::BudgetTracer), this covers the tasks that DataFusion spawns
    /// for `work`. If `work` returns a stream, pass that to [`stream`](Self::stream).
    ///
    /// # Errors
    /// Those of `work`. `ResourcesExhausted` if the budget or one above it is overdrawn, and
    /// `External` with a [`natptr::Error`] if one of them is closed.
    pub async fn run<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.0.run(work).await
    }

    /// Makes each batch of `batches` as [`run`](Self::run) would. The first error ends the stream
    /// and frees what it held.
    pub fn stream(&self, batches: SendableRecordBatchStream) -> SendableRecordBatchStream {
        stream::within(Arc::clone(&self.0), batches)
    }

    fn account(&self) -> &Account {
        self.0.account()
    }

    fn declare(&self, reservation: &MemoryReservation, change: i128) {
        self.account().book().declare(reservation.consumer(), change);
        self.account().settle();
    }
}

impl MemoryPool for BudgetPool {
    fn name(&self) -> &str {
        "natptr"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.account().book().register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.account().book().unregister(consumer);
    }

    /// Never fails. Bytes that exceed a limit are remembered, and are charged as room appears.
    /// `try_grow` is refused until all of them are charged.
    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.declare(reservation, additional as i128);
    }

    fn shrink(&self, reservation: &MemoryReservation, shrink: usize) {
        self.declare(reservation, -(shrink as i128));
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        self.account().try_grow(reservation, additional as i128)
    }

    /// The bytes that DataFusion has declared.
    fn reserved(&self) -> usize {
        usize::try_from(self.account().book().declared()).unwrap_or(usize::MAX)
    }

    /// The lowest limit of the query's budget and those above it.
    fn memory_limit(&self) -> MemoryLimit {
        match self.account().lineage().filter_map(|budget| budget.limit()).min() {
            Some(limit) => MemoryLimit::Finite(usize::try_from(limit).unwrap_or(usize::MAX)),
            None => MemoryLimit::Infinite,
        }
    }
}

impl fmt::Display for BudgetPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (path, declared) = (self.budget().path(), self.reserved());
        write!(f, "{}(budget: {path:?}, declared: {declared} bytes)", self.name())
    }
}

impl fmt::Debug for BudgetPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("BudgetPool").field(self.budget()).finish()
    }
}
