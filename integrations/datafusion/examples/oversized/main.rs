//! Runs one query over tables of ten times its budget, and prints the outcome as JSON.
//!
//! `oversized KIND MIB POOL`: `KIND` is `sort`, `merge-join`, `hash-join` or `grouping`. `POOL` is
//! `budget`, or for comparison DataFusion's `fair` or `unbounded`, which the budget only watches.

mod workload;

use std::error::Error;
use std::sync::Arc;

use datafusion::common::runtime::set_join_set_tracer;
use datafusion::execution::memory_pool::{FairSpillPool, MemoryPool, UnboundedMemoryPool};
use natptr::heap::BudgetAllocator;
use natptr::{Budget, Governor, MemoryKind};
use natptr_datafusion::{BudgetPool, BudgetTracer};

use self::workload::{Kind, Workload};

#[global_allocator]
static HEAP: BudgetAllocator = BudgetAllocator::new(std::alloc::System);

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [kind, mebibytes, pool_name] = &arguments[..] else {
        return Err("usage: oversized KIND MIB POOL".into());
    };
    let kind = match kind.as_str() {
        "sort" => Kind::Sort,
        "merge-join" => Kind::MergeJoin,
        "hash-join" => Kind::HashJoin,
        "grouping" => Kind::Grouping,
        other => return Err(format!("unknown query {other:?}").into()),
    };
    let limit = u64::from(mebibytes.parse::<u32>()?) << 20;
    let workload = Workload::ten_times(limit, kind, 8192);

    // A budget bounds the live bytes, and the governor the freed pages that glibc keeps.
    let _governor = Governor::start(std::env::temp_dir().join("natptr-oversized"))?;
    set_join_set_tracer(&BudgetTracer)?;
    let tenant = Budget::root().child("tenant");
    let query = BudgetPool::new(&tenant, "query");
    let pool: Arc<dyn MemoryPool> = match pool_name.as_str() {
        "budget" => {
            tenant.set_limit(Some(limit));
            Arc::new(query.clone())
        }
        "fair" => Arc::new(FairSpillPool::new(limit.try_into()?)),
        "unbounded" => Arc::new(UnboundedMemoryPool::default()),
        other => return Err(format!("unknown pool {other:?}").into()),
    };
    // Dropping the runtime waits until the tasks of a failed query are gone.
    let outcome = tokio::runtime::Runtime::new()?.block_on(query.run(workload.run(pool)));

    let usage = tenant.usage(MemoryKind::Host);
    let figures = serde_json::json!({
        "spilled_bytes": outcome.as_ref().ok(),
        "error": outcome.as_ref().err().map(ToString::to_string),
        "peak_bytes": usage.peak_bytes(),
        "left_reserved_bytes": usage.pointer_bytes(),
        "left_bytes": usage.used_bytes(),
    });
    println!("{figures}");
    Ok(())
}
