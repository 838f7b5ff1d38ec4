//! Admission: deciding whether a charge fits, and what happens when it does not.
//!
//! - A *request* is a charge that is asked for. If the thread's credit cannot pay for the request,
//!   it becomes a *claim*, which goes to the ledger.
//! - A *denial* says why an attempt to charge failed. A *shortage* is a denial by a limit, which
//!   freeing memory could cure.
//! - *Relief* is what is tried on a shortage: finishing deferred frees, trimming the allocators,
//!   draining the cache of free memory, and running reclaimers. If the charge still does not fit,
//!   the caller gets a refusal.
//! - A caller can wait for room instead, in the line of the full account. Bytes that are freed
//!   there are set aside for the waiters.
//!
//! The arrows show which module calls which:
//!
//! ```text
//! physical ─▶ charge ─▶ this thread's credit
//!               └─▶ relief, refusal
//!                     └─▶ open_ledger ─▶ bookings, waiters ─▶ shortage ─▶ the ledger
//! ```

pub(crate) mod bookings;
pub(crate) mod charge;
pub(crate) mod current;
pub(crate) mod free_memory;
pub(crate) mod handle;
pub(crate) mod heap_watch;
pub(crate) mod open_ledger;
pub(crate) mod physical;
pub(crate) mod ranking;
pub(crate) mod recent;
pub(crate) mod reclaimers;
pub(crate) mod refusal;
pub(crate) mod relief;
pub(crate) mod request;
pub(crate) mod running;
pub(crate) mod shortage;
pub(crate) mod stacks;
mod wait_line;
pub(crate) mod waiters;
