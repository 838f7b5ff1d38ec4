//! The heap rows on mimalloc, with both heaps charged.

use mimalloc::MiMalloc;
use natptr::heap::BudgetAllocator;

#[global_allocator]
static HEAP: BudgetAllocator<MiMalloc> = BudgetAllocator::new(MiMalloc);
natptr::charge_malloc!();

fn main() {
    natptr_benches::heap_worker::serve();
}
