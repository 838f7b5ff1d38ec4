//! The ledger: the records of all budgets, and the steps by which their figures change.
//!
//! ```text
//! Node "process" ── Account (host) ── Heap account
//!   ▲                └─ Holder (no call site)
//! Node "tenant"  ── Account (host) ── Heap account
//!                │   └─ Holder (no call site), Holder (src/cache.rs:41)
//!                └─ Account (device0)
//! ```
//!
//! - A *node* is the record of one budget.
//! - An *account* has a node's figures for one kind of memory. Its *admitted* bytes are those that
//!   have passed the test against its limit.
//! - A *level* is an account together with its node. A *chain* is the levels from one node up to
//!   the root, and a charge has to fit in all of them.
//! - A *holder* is one call site's share of one account. Every pointer and reservation is *booked*
//!   under a holder, and keeps a *receipt* that names the holder.
//! - A heap account has a node's heap bytes, in a record that the global allocator can reach.
//! - A *visit* is the stretch of time in which one thread works in the ledger.
//!
//! The figures of both kinds of account cover the budget's whole subtree. Those of a holder cover
//! what is charged to that holder alone.
//!
//! No lock protects the figures. If a thread were preempted while it held such a lock, every tenant
//! would wait for that thread. Instead, each account changes in single atomic steps. A change that
//! takes several steps leaves a mark on the account until it is complete, so a reader can tell
//! whether the figures are exact. There are two such marks: open *loans* (see `credit`), and bytes
//! that are *in doubt* (see `Visit::raise`).

pub(crate) mod account;
pub(crate) mod gate;
pub(crate) mod heap_accounts;
pub(crate) mod holders;
pub(crate) mod limit_cell;
pub(crate) mod path;
pub(crate) mod receipt;
pub(crate) mod routes;
pub(crate) mod settings;
pub(crate) mod switches;
mod tenants;
pub(crate) mod tree;
pub(crate) mod visit;
mod weak_map;
