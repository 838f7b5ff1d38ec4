//! The limit on the process's physical memory, as admission control.
//!
//! ```text
//! admit, offenders ─▶ room ─▶ blame ─▶ suspects
//!                       └───▶ quota ─▶ allowance, gauge ─▶ container, unwritten
//! ```

mod admit;
mod allowance;
pub(crate) mod blame;
pub(crate) mod container;
pub(crate) mod gauge;
pub(crate) mod limit;
mod offenders;
mod pacing;
pub(crate) mod quota;
pub(crate) mod room;
mod suspects;
pub(crate) mod unwritten;

pub(crate) use self::admit::{admit, admit_reserved, charge_admitted, still_to_write};
pub(crate) use self::offenders::{screen_reservation, stop_offender};
