//! Runs one query over tables of ten times its budget, and prints the outcome as JSON.
//!
//! `oversized KIND MIB POOL`: `KIND` is `sort`, `merge-join`, `hash-join` or `grouping`. `POOL` is
//! `budget`, or for comparison DataFusion's `fair` or `unbounded`, which the budget only watches.

mod workload;

use std::error::Error;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use datafusion::common::runtime::set_join_set_tracer;
use datafusion::execution::memory_pool::{FairSpillPool, MemoryPool, UnboundedMemoryPool};
use natptr::heap::BudgetAllocator;
use natptr::{Budget, MemoryKind};
use natptr_datafusion::{BudgetPool, BudgetTracer};

use self::workload::{Kind, Workload};

#[global_allocator]
static HEAP: BudgetAllocator = BudgetAllocator::new(std::alloc::System);

/// A budget bounds the live bytes, but glibc keeps freed pages. A grouping frees so many large
/// buffers that those pages can add half as much again.
fn keep_trimming() {
    loop {
        thread::sleep(Duration::from_millis(20));
        natptr::trim_memory();
    }
}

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

    thread::spawn(keep_trimming);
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
