//! Finds the steps that a service's set-up lacks.

use std::hint::black_box;
use std::sync::atomic::AtomicBool;

use pointer_core::extend::service::is_metered;
use pointer_core::heap::Heap;
use pointer_core::{Error, ErrorKind, Result};

/// Whether the program has made a layer, and whether it has started a governor. A program with both is
/// a service, whose limits would hold nothing without the charged heap.
pub(crate) static HAS_LAYER: AtomicBool = AtomicBool::new(false);
pub(crate) static HAS_GOVERNOR: AtomicBool = AtomicBool::new(false);

pub(crate) fn check_rust_heap() -> Result<()> {
    drop(black_box(Box::new(0)));
    let advice = "the Rust heap is not charged, so no limit would hold. Add this to the program's own \
                  crate: `#[global_allocator] static HEAP: natptr::heap::BudgetAllocator = \
                  natptr::heap::BudgetAllocator::new(std::alloc::System);`";
    is_metered(Heap::Rust)
        .then_some(())
        .ok_or_else(|| Error::new(ErrorKind::InvalidSetting, advice))
}

#[cfg(all(feature = "governor", feature = "tower"))]
pub(crate) fn check_c_heap() -> Result<()> {
    pointer_core::free(&black_box(pointer_core::malloc(1)?))?;
    let advice = "the C heap is not charged, so no limit would hold for C libraries. Add \
                  `natptr::charge_malloc!();` at the top level of the program's own crate";
    let is_in_order = is_metered(Heap::C) || !pointer_core::extend::service::can_charge_malloc();
    is_in_order.then_some(()).ok_or_else(|| Error::new(ErrorKind::InvalidSetting, advice))
}
