//! Charging the memory that the generated functions allocate.
//!
//! The generator puts a call of [`hooks`] in front of each function that allocates or frees. This
//! module lies below those functions, and so declares the few that it needs itself.

mod charges;
pub(super) mod hooks;
mod shapes;

pub use self::charges::{charges_c_allocations, set_charge_c_allocations};
pub(super) use self::charges::{forget, uncharged};
