//! Charging the memory that the generated functions allocate.
//!
//! The generator puts a call to one of the [`hooks`] in front of each C function that allocates or
//! frees. The hook charges the current budget, and `charges` keeps that charge until the allocation
//! is freed. `shapes` works out the sizes of arrays and of pitched allocations.
//!
//! The generated functions import this module, so it cannot import them. It declares the few driver
//! functions that it needs itself.

mod charges;
pub(super) mod hooks;
mod shapes;

pub use self::charges::{charges_c_allocations, set_charge_c_allocations};
pub(super) use self::charges::{forget, uncharged};
