//! The pool in a program with `BudgetAllocator`.

mod common;

use std::future::pending;
use std::hint::black_box;
use std::sync::Arc;
use std::time::Duration;

use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::{StreamExt, TryStreamExt};
use natptr::heap::BudgetAllocator;
use natptr::{Budget, MemoryKind};
use natptr_datafusion::BudgetPool;
use tokio::task::yield_now;

use self::common::{MIB, block_on, consumer, refusal, reserved, shared, tenant_and_pool};

#[global_allocator]
static HEAP: BudgetAllocator = BudgetAllocator::new(std::alloc::System);

fn buffer(bytes: usize) -> Vec<u8> {
    black_box(vec![0; bytes])
}

fn buffer_in(pool: &BudgetPool, bytes: usize) -> Vec<u8> {
    let _entered = pool.budget().enter();
    buffer(bytes)
}

fn used(budget: &Budget) -> usize {
    budget.used_bytes() as usize
}

fn session(pool: &BudgetPool) -> SessionContext {
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(shared(pool)).build_arc().unwrap();
    SessionContext::new_with_config_rt(SessionConfig::new().with_target_partitions(2), runtime)
}

#[test]
fn memory_that_is_allocated_and_then_declared_counts_once() {
    let (tenant, pool) = tenant_and_pool(10 * MIB);
    let (join, batch) = (consumer(&pool, "join"), buffer_in(&pool, 8 * MIB));
    join.try_grow(9 * MIB).unwrap();
    assert_eq!((used(&tenant), reserved(&tenant)), (9 * MIB, MIB));
    drop((batch, join));
    assert_eq!(used(&tenant), 0);
}

#[test]
fn memory_that_is_declared_and_then_allocated_counts_once() {
    let (tenant, pool) = tenant_and_pool(100 * MIB);
    let join = consumer(&pool, "join");
    join.try_grow(8 * MIB).unwrap();
    let table = block_on(pool.run(async { Ok(buffer(6 * MIB)) })).unwrap();
    assert_eq!((used(&tenant), reserved(&tenant)), (8 * MIB, 2 * MIB));

    // The declaration outlives the memory, so its bytes are reserved again.
    block_on(pool.run(async { Ok(table.into_iter().len()) })).unwrap();
    assert_eq!((used(&tenant), reserved(&tenant)), (8 * MIB, 8 * MIB));
}

#[test]
fn a_neighbour_is_not_refused_for_bytes_that_are_not_settled_yet() {
    let (tenant, pool) = tenant_and_pool(10 * MIB);
    let join = consumer(&pool, "join");
    join.try_grow(8 * MIB).unwrap();
    let _table = buffer_in(&pool, 8 * MIB);

    let _neighbour = tenant.reserve(MemoryKind::Host, 2 * MIB as u64).unwrap();
    assert_eq!(used(&tenant), 10 * MIB);
}

#[test]
fn undeclared_memory_makes_a_spiller_spill_sooner() {
    let (_tenant, pool) = tenant_and_pool(10 * MIB);
    let sorter = MemoryConsumer::new("sorter").with_can_spill(true).register(&shared(&pool));
    sorter.try_grow(MIB).unwrap();
    let undeclared = buffer_in(&pool, 8 * MIB);
    refusal(sorter.try_grow(MIB));
    drop(undeclared);
    sorter.try_grow(MIB).unwrap();
}

#[test]
fn an_overdrawn_query_cannot_grow() {
    let (_tenant, pool) = tenant_and_pool(MIB);
    let (join, _undeclared) = (consumer(&pool, "join"), buffer_in(&pool, 2 * MIB));
    let message = refusal(join.try_grow(1));
    assert!(message.contains("2097152 of them in the Rust heap"), "{message}");
}

#[test]
fn tasks_and_their_tasks_stay_in_the_query() {
    let (tenant, pool) = tenant_and_pool(10 * MIB);
    let buffers = block_on(pool.run(async {
        let task = SpawnedTask::spawn(async {
            yield_now().await;
            [buffer(MIB), SpawnedTask::spawn_blocking(|| buffer(2 * MIB)).await.unwrap()]
        });
        Ok(task.await.unwrap())
    }));
    assert_eq!(used(&tenant) / MIB, 3);
    drop(buffers);
    assert_eq!(used(&tenant) / MIB, 0);
}

#[test]
fn tasks_outside_a_query_keep_their_budget_too() {
    let (tenant, _pool) = tenant_and_pool(MIB);
    let _entered = tenant.enter();
    let budgets = block_on(async {
        let task = SpawnedTask::spawn(async { Budget::current() });
        [task.await.unwrap(), SpawnedTask::spawn_blocking(Budget::current).await.unwrap()]
    });
    assert_eq!(budgets, [tenant.clone(), tenant.clone()]);
}

#[test]
fn a_task_that_overdraws_stops_a_query_that_waits_for_it() {
    let (tenant, pool) = tenant_and_pool(MIB);
    let is_waiting = Arc::new(tokio::sync::Notify::new());
    let go = Arc::clone(&is_waiting);
    let outcome = block_on(async {
        let query = pool.run(async {
            let task = SpawnedTask::spawn(async move {
                go.notified().await;
                let _hoard = buffer(2 * MIB);
                pending::<()>().await;
            });
            Ok(task.await)
        });
        // Only the task can wake the query, since the deadline is looked at first.
        tokio::select! {
            biased;
            () = tokio::time::sleep(Duration::from_secs(120)) => panic!("the query hangs"),
            outcome = query => outcome,
            () = async { is_waiting.notify_one(); pending().await } => unreachable!(),
        }
    });
    assert!(refusal(outcome).starts_with("the query was stopped"));
    assert_eq!(used(&tenant) / MIB, 0);
}

#[test]
fn an_answer_that_outgrows_the_budget_stops_its_query_alone() {
    let (greedy_tenant, greedy) = tenant_and_pool(8 * MIB);
    let (_modest_tenant, modest) = tenant_and_pool(8 * MIB);
    let collect = async |pool: &BudgetPool, rows: usize| {
        let query = session(pool).sql(&format!("SELECT * FROM range({rows})")).await?;
        let batches = pool.run(query.collect()).await?;
        Ok(batches.iter().map(|batch| batch.num_rows()).sum::<usize>())
    };
    let (stopped, served) =
        block_on(async { tokio::join!(collect(&greedy, 100 * MIB), collect(&modest, 100_000)) });

    assert!(refusal(stopped).ends_with("declared in \"process/tenant/query\": 0 bytes"));
    assert!(greedy_tenant.usage(MemoryKind::Host).peak_bytes() < 20 * MIB as u64);
    assert_eq!(served.unwrap(), 100_000);
}

#[test]
fn a_stream_charges_the_batches_that_its_reader_keeps() {
    let (tenant, pool) = tenant_and_pool(MIB);
    block_on(async {
        let query = session(&pool).sql("SELECT * FROM range(1000000)").await.unwrap();
        let open = async || pool.stream(pool.run(query.clone().execute_stream()).await.unwrap());

        let rows = open().await.try_fold(0, async |rows, batch| Ok(rows + batch.num_rows()));
        assert_eq!(rows.await.unwrap(), 1_000_000);

        let batches = open().await;
        assert_eq!(batches.schema().field(0).name(), "value");
        let mut kept: Vec<_> = batches.collect().await;
        refusal(kept.pop().unwrap());
        assert!(kept.len() > 1 && kept.iter().all(Result::is_ok));
    });
    assert!(used(&tenant) < MIB / 4);
}

#[cfg(feature = "plan")]
mod guarded {
    use datafusion::arrow::array::{AsArray, RecordBatch};
    use datafusion::arrow::datatypes::Int64Type;
    use datafusion::common::Result;
    use datafusion::physical_plan::collect;

    use super::*;

    fn run(pool: &BudgetPool, sql: &str) -> Result<Vec<RecordBatch>> {
        block_on(async {
            let session = session(pool);
            // An exchange between partitions would yield, and so check the budget by itself.
            session.sql("SET datafusion.execution.target_partitions = 1").await?;
            let plan = session.sql(sql).await?.create_physical_plan().await?;
            pool.run(collect(pool.guard(plan)?, session.task_ctx())).await
        })
    }

    #[test]
    fn a_window_that_declares_nothing_stops_within_a_few_batches() {
        let (tenant, pool) = tenant_and_pool(8 * MIB);
        // A batch has 1 MiB.
        let rows = "SELECT rpad(CAST(value AS VARCHAR), 128) AS text FROM range(10000000)";
        let outcome = run(&pool, &format!("SELECT text, count(*) OVER () FROM ({rows})"));
        assert!(refusal(outcome).starts_with("the query was stopped"));
        let peak = tenant.usage(MemoryKind::Host).peak_bytes() as usize;
        assert!(peak < 12 * MIB, "the peak was {peak}");
    }

    #[test]
    fn a_recursive_query_gives_the_same_answer() {
        let (_tenant, pool) = tenant_and_pool(8 * MIB);
        let numbers = "SELECT 1 AS n UNION ALL SELECT n + 1 FROM numbers WHERE n < 100";
        let sql = format!("WITH RECURSIVE numbers AS ({numbers}) SELECT sum(n) FROM numbers");
        let answer = run(&pool, &sql).unwrap();
        assert_eq!(answer[0].column(0).as_primitive::<Int64Type>().values(), &[5050]);
    }
}
