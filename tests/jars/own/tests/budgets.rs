//! Calls under a budget, with both heaps charged.

use natptr::heap::BudgetAllocator;
use natptr::prelude::*;
use natptr::{ErrorKind, Result};
use own_jar::acme::Shop::*;

#[global_allocator]
static HEAP: BudgetAllocator = BudgetAllocator::new(std::alloc::System);
natptr::charge_malloc!();

const MIB: i64 = 1 << 20;

fn tenant(name: &str) -> Budget {
    let tenant = Budget::root().child(name);
    tenant.set_limit(Some(16 << 20));
    tenant
}

#[test]
fn an_object_counts_once() -> Result<()> {
    let tenant = tenant("once");
    let _entered = tenant.enter();
    let items = unsafe { Item::new(100_000_i64)? };
    let bytes = 100_000 * items.sizeof()? as u64;
    assert!(
        (bytes..bytes + 16_384).contains(&tenant.used_bytes()),
        "{} for {bytes}",
        tenant.used_bytes()
    );
    Ok(())
}

#[test]
fn a_large_block_is_refused_where_cpp_can_throw() -> Result<()> {
    let tenant = tenant("refused");
    let _entered = tenant.enter();
    let error = unsafe { hoard(100 * MIB) }.unwrap_err();
    assert_eq!(
        (error.kind(), error.refusal().map(|it| it.limit())),
        (ErrorKind::LimitExceeded, Some(16 << 20))
    );
    assert_eq!(unsafe { hoard(8 * MIB)? }, 1);
    assert!(tenant.usage(MemoryKind::Host).peak_bytes() < 16 << 20);
    Ok(())
}

#[test]
fn an_argument_that_is_copied_is_never_refused_where_nothing_catches() {
    let mut values = vec![1; 8 << 20];
    let _entered = tenant("copied").enter();
    assert_eq!(unsafe { sum(&mut values) }.unwrap(), 8 << 20);
}

#[test]
fn an_overdrawn_budget_gets_nothing_more_but_can_free() -> Result<()> {
    let tenant = tenant("overdrawn");
    let _entered = tenant.enter();
    unsafe {
        let memory = take(32 * MIB)?;
        assert_eq!(take(1).unwrap_err().kind(), ErrorKind::LimitExceeded);
        give(&memory)?;
        give(&take(1)?)
    }
}
