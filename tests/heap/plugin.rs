//! A shared library with a charged heap of its own, which a test loads and unloads.

#![allow(unsafe_code)]

#[global_allocator]
static HEAP: natptr::heap::BudgetAllocator = natptr::heap::BudgetAllocator::new(std::alloc::System);
natptr::charge_malloc!();

#[unsafe(no_mangle)]
extern "C" fn work() -> usize {
    std::hint::black_box(vec![1_u8; 100]).len()
}
