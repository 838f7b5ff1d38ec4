//! The ledger: the records of all budgets, and the steps by which their figures change.
//!
//! ```text
//! Node "process" ── Account (host) ── Owner (its heap bytes)
//!   ▲                └─ Holder (no call site)
//! Node "tenant"  ── Account (host) ── Owner
//!                │   └─ Holder (no call site), Holder (src/cache.rs:41)
//!                └─ Account (device0)
//! ```
//!
//! The figures of an account and of an owner cover the whole subtree. Those of a holder cover what
//! is charged to that holder alone.
//!
//! No lock guards the figures. A thread can be preempted at any instruction, and with a shared
//! lock every tenant would then wait for that thread. Each account changes in single atomic steps
//! instead, and it marks what is still on its way, so that a reader can tell when it is exact.

pub(crate) mod account;
pub(crate) mod cut;
pub(crate) mod gate;
pub(crate) mod holders;
pub(crate) mod limit_cell;
pub(crate) mod owners;
pub(crate) mod path;
pub(crate) mod receipt;
pub(crate) mod settings;
pub(crate) mod switches;
mod tenants;
pub(crate) mod tree;
pub(crate) mod visit;
mod weak_map;
