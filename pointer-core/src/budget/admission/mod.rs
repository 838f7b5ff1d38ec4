//! Admission: deciding whether a charge fits, and what happens when it does not.
//!
//! ```text
//! physical ─▶ charge ─▶ this thread's credit
//!               └─▶ pressure (deferred frees, free blocks, reclaimers, the refusal)
//!                     └─▶ guard ─▶ bookings, waiters ─▶ shortage ─▶ the ledger
//! ```

pub(crate) mod bookings;
pub(crate) mod charge;
pub(crate) mod current;
pub(crate) mod free_blocks;
pub(crate) mod guard;
pub(crate) mod handle;
pub(crate) mod heap_watch;
pub(crate) mod physical;
pub(crate) mod pressure;
pub(crate) mod ranking;
pub(crate) mod recent;
mod reclaimer_order;
pub(crate) mod request;
pub(crate) mod shortage;
pub(crate) mod stacks;
mod wait_line;
pub(crate) mod waiters;
