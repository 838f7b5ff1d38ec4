//! Budgets: a tree of hard limits on memory.
//!
//! To *charge* a budget is to count bytes against its limit and against the limits of all its
//! ancestors. A *refund* takes the bytes off again. Memory is charged in one of two ways:
//!
//! - A pointer or a reservation is charged before its memory exists. If the bytes do not fit, the
//!   request is refused.
//! - A heap allocation, such as a `Vec`'s buffer, is only counted, because Rust's allocator cannot
//!   refuse. Heap allocations can therefore take a budget past its limit. The budget is then
//!   *overdrawn*, and its charges and checks fail.
//!
//! A budget's *room* is its limit less the bytes that count against that limit. A *tenant* is a
//! budget that `get_or_create` finds by its name.
//!
//! Each layer uses only those below it:
//!
//! | Layer | Job |
//! |---|---|
//! | the files here | the public types |
//! | `admission` | decides whether a charge fits; relief, refusals and waiting |
//! | `meter` | counts heap allocations in per-thread batches |
//! | `credit` | lets a thread charge and refund without touching shared figures |
//! | `ledger` | the records and their figures |

pub(crate) mod admission;
pub mod cache;
mod check;
mod close;
pub(crate) mod credit;
pub(crate) mod entered;
mod handle;
pub(crate) mod ledger;
pub(crate) mod meter;
pub(crate) mod observed;
pub mod operated;
mod reclaimer;
mod reservation;
pub(crate) mod sampling;
pub mod served;
pub(crate) mod usage;
mod wait;

pub use self::handle::{Budget, max_bytes, set_max_bytes};
pub use self::reclaimer::Reclaimer;
pub use self::reservation::Reservation;
pub use self::usage::{Usage, total_bytes, total_count};
pub use self::wait::Reserve;
