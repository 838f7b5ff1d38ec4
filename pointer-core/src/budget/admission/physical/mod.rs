//! The limit on the process's physical memory, which an allocation has to pass before its budgets.
//!
//! Only the kernel knows how much memory the process has, and asking takes system calls. So most
//! allocations are admitted on the strength of an earlier answer:
//!
//! - A *reading* is one measurement of the process. A *gauge* is one limit with the bytes that
//!   count against it, and its room is what may still be admitted.
//! - The *margin* is the part of the container's limit that is kept free.
//! - The *quota* is the bytes that all threads together may admit before the next reading.
//! - An *allowance* is a part of the quota that one thread spends without writing to shared state.
//! - No reading shows the pages that are allocated but still unwritten.
//! - To *trim* is to have the allocators give their free pages back to the kernel.
//! - In a shortage, [`blame`] picks the tenant that is stopped first.
//!
//! The arrows show which module calls which:
//!
//! ```text
//! admit, offenders ─▶ room ─▶ blame
//!                       └───▶ quota ─▶ allowance, gauge ─▶ container, unwritten
//! ```

mod admit;
mod allowance;
pub mod blame;
pub(crate) mod container;
pub(crate) mod gauge;
pub(crate) mod limit;
mod offenders;
mod pacing;
pub(crate) mod quota;
pub(crate) mod room;
pub(super) mod trimming;
pub mod unwritten;

pub(crate) use self::admit::{admit, admit_reserved, charge_admitted, still_to_write};
pub(crate) use self::offenders::{check_offender, screen_reservation, stop_offender};
