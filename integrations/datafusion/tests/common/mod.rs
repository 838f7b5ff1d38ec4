//! What the tests with and without the allocator share.

mod queries;
#[path = "../../examples/oversized/workload.rs"]
pub mod workload;

use std::sync::{Arc, Once};

use datafusion::common::runtime::set_join_set_tracer;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};
use natptr::{Budget, MemoryKind};
use natptr_datafusion::{BudgetPool, BudgetTracer};
use tokio::runtime::Builder;

pub const MIB: usize = 1 << 20;

/// A tenant with a limit, and the pool of one query below it.
pub fn tenant_and_pool(limit: usize) -> (Budget, BudgetPool) {
    static TRACER: Once = Once::new();
    TRACER.call_once(|| set_join_set_tracer(&BudgetTracer).unwrap());
    let tenant = Budget::root().child("tenant");
    tenant.set_limit(Some(limit as u64));
    let pool = BudgetPool::new(&tenant, "query");
    (tenant, pool)
}

pub fn shared(pool: &BudgetPool) -> Arc<dyn MemoryPool> {
    Arc::new(pool.clone())
}

pub fn consumer(pool: &BudgetPool, name: &str) -> MemoryReservation {
    MemoryConsumer::new(name).register(&shared(pool))
}

/// The bytes of `budget` that are not in a heap.
pub fn reserved(budget: &Budget) -> usize {
    budget.usage(MemoryKind::Host).pointer_bytes() as usize
}

/// Runs `work` on a runtime of its own. All tasks are gone when this returns.
pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap().block_on(work)
}

/// The message of an outcome that must be `ResourcesExhausted`.
#[track_caller]
pub fn refusal<T>(outcome: Result<T>) -> String {
    match outcome.err().expect("a refusal").find_root() {
        DataFusionError::ResourcesExhausted(message) => message.clone(),
        other => panic!("not a refusal: {other}"),
    }
}
