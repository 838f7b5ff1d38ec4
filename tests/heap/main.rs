//! A program whose two heaps are charged to budgets.

#![allow(unsafe_code)]

#[path = "../support/process.rs"]
mod process;
mod support;

mod bookkeeping;
#[cfg(all(target_os = "linux", target_env = "gnu", not(target_feature = "crt-static")))]
mod c_heap;
#[cfg(feature = "allocator-api2")]
mod collections;
mod faults;
#[cfg(feature = "governor")]
mod governor;
#[cfg(feature = "tower")]
mod layer;
#[cfg(all(target_os = "linux", target_env = "gnu", not(target_feature = "crt-static")))]
mod loading;
#[cfg(all(target_os = "linux", target_env = "gnu", not(target_feature = "crt-static")))]
mod mixed;
#[cfg(all(feature = "axum", feature = "governor", feature = "tower"))]
mod operator;
#[cfg(all(feature = "governor", target_os = "linux"))]
mod overflow;
mod propagation;
mod reports;
#[cfg(feature = "tower")]
mod requests;
mod rust_heap;
mod stopping;
#[cfg(all(target_os = "linux", target_env = "gnu", not(target_feature = "crt-static")))]
mod ways_around;

#[global_allocator]
static HEAP: natptr::heap::BudgetAllocator = natptr::heap::BudgetAllocator::new(std::alloc::System);
natptr::charge_malloc!();
