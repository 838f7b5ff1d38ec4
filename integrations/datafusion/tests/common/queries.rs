//! Real queries over ten times their budget.

use datafusion::common::Result;
use datafusion::execution::memory_pool::MemoryPool;
use natptr::MemoryKind;
use natptr::report::Snapshot;
use natptr_datafusion::BudgetPool;

use super::workload::{Kind, Workload};
use super::{MIB, block_on, refusal, reserved, shared, tenant_and_pool};

const LIMIT: usize = 16 * MIB;
/// DataFusion builds its function tables at their first use, and keeps them.
const SET_UP: u64 = 128 << 10;

/// Returns the spilled bytes, and checks that the query leaves nothing behind.
fn run(kind: Kind) -> Result<usize> {
    let (tenant, pool) = tenant_and_pool(LIMIT);
    let workload = Workload::ten_times(LIMIT as u64, kind, 512);
    let outcome = block_on(pool.run(workload.run(shared(&pool))));

    assert!(tenant.usage(MemoryKind::Host).peak_bytes() > LIMIT as u64 / 4);
    assert_eq!((pool.reserved(), reserved(&tenant)), (0, 0));
    assert!(tenant.used_bytes() < SET_UP, "{} bytes are left", tenant.used_bytes());
    drop(pool);
    assert_eq!(Snapshot::of(&tenant).budgets().len(), 1);
    outcome
}

#[test]
fn a_sort_spills() {
    assert!(run(Kind::Sort).unwrap() > 9 * LIMIT);
}

#[test]
fn a_merge_join_spills_both_sides() {
    assert!(run(Kind::MergeJoin).unwrap() > 18 * LIMIT);
}

#[test]
fn a_grouping_spills() {
    assert!(run(Kind::Grouping).unwrap() > 9 * LIMIT);
}

#[test]
fn a_hash_join_fails_and_names_the_cause() {
    let message = refusal(run(Kind::HashJoin));
    assert!(message.contains("budget \"process/tenant\""), "{message}");
    assert!(message.contains("by HashJoinInput"), "{message}");
}

#[test]
fn a_hash_join_that_fits_is_not_refused() {
    let (_tenant, pool) = tenant_and_pool(LIMIT);
    // The join copies its table once. A third count of that table would not fit.
    let workload = Workload::ten_times(LIMIT as u64 / 28, Kind::HashJoin, 128);
    assert_eq!(block_on(pool.run(workload.run(shared(&pool)))).unwrap(), 0);
}

#[test]
fn two_sorts_share_a_tenant() {
    let (tenant, first) = tenant_and_pool(2 * LIMIT);
    let second = BudgetPool::new(&tenant, "second");
    let workload = Workload::ten_times(LIMIT as u64 / 2, Kind::Sort, 512);
    let sort = async |pool: &BudgetPool| pool.run(workload.run(shared(pool))).await;
    let spilled = block_on(async { tokio::try_join!(sort(&first), sort(&second)) }).unwrap();
    assert!(spilled.0 > 0 && spilled.1 > 0);
}
