//! Charges the whole heap to budgets: every `Vec`, `Box` and `String`, and what C libraries
//! allocate.
//!
//! There are two heaps. The *Rust heap* is what the global allocator hands out, and
//! [`BudgetAllocator`] charges it. The *C heap* is what libraries get from `malloc`, and
//! [`charge_malloc!`](crate::charge_malloc) charges it. Each allocation gets a 4-byte *tag* that
//! names its budget.
//!
//! ```
//! use pointer_core::{Budget, charge_malloc, heap::BudgetAllocator};
//!
//! #[global_allocator]
//! static HEAP: BudgetAllocator = BudgetAllocator::new(std::alloc::System);
//! charge_malloc!();
//!
//! # fn main() {
//! let tenant = Budget::root().child("tenant");
//! let entered = tenant.enter();
//! let rows = vec![0_u8; 1 << 20];
//! drop(entered);
//! assert_eq!(tenant.used_bytes(), 1 << 20);
//! # }
//! ```
//!
//! An allocation is charged to the current budget, and refunded to the same one, whichever thread
//! frees it. An allocation that is resized passes to the budget that is current then. If an
//! allocation outlives its budget, its bytes count in the nearest ancestor that still lives.
//!
//! # What stops at a limit
//!
//! Rust's allocator cannot refuse, because a null would abort the process. So the budget becomes
//! *overdrawn*. Until it is back under its limit, these fail in it and in the budgets below it:
//!
//! - [`Budget::check`](crate::Budget::check), and the reads and writes of
//!   `io::Checked`;
//! - a future under `in_budget`;
//! - natptr's own allocations and reservations;
//! - `malloc`, inside [`with_fallible_malloc`].
//!
//! Nothing stops Rust code that reaches none of these, and nothing stops one huge allocation. With a
//! governor, the process survives those by letting the heaps overflow to a file. For a
//! hard limit on a collection, use the feature `allocator-api2`, with which a budget is an
//! allocator.
//!
//! # How exact it is
//!
//! An allocation of less than 64 KiB is charged with the allocator's header and rounding.
//!
//! Each thread counts in batches of up to 64 KiB, and charges a batch before it uses it. Reading a
//! figure first takes back what all threads have left unused or have freed. So only a thread that
//! allocates at that very moment can make a figure too high, by a batch.

mod allocator;
#[cfg(feature = "allocator-api2")]
mod collections;
pub(crate) mod malloc;
#[doc(hidden)]
pub mod overflow;
pub(crate) mod samples;
mod tag_map;
mod tags;

pub use self::allocator::BudgetAllocator;
pub(crate) use self::allocator::stop_charging;
pub use self::malloc::with_fallible_malloc;
pub use crate::base::refusal::Heap;
