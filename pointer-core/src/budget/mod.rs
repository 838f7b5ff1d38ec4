//! Budgets: a tree of hard limits.
//!
//! Each layer uses only those below it:
//!
//! | Layer | Job |
//! |---|---|
//! | the files here | the public types |
//! | `admission` | decides whether a charge fits; relief, refusals and waiting |
//! | `meter` | counts heap blocks in per-thread batches |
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
mod reclaimer;
mod reservation;
pub(crate) mod sampling;
pub(crate) mod usage;
mod wait;

pub use self::handle::{Budget, max_bytes, set_max_bytes};
pub use self::reclaimer::Reclaimer;
pub use self::reservation::Reservation;
pub use self::usage::{Usage, total_bytes, total_count};
pub use self::wait::Reserve;
