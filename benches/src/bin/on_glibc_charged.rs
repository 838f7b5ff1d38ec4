//! The heap rows on glibc's allocator, with both heaps charged.

use natptr::heap::BudgetAllocator;

#[global_allocator]
static HEAP: BudgetAllocator = BudgetAllocator::new(std::alloc::System);
natptr::charge_malloc!();

fn main() {
    natptr_benches::heap_worker::serve();
}
