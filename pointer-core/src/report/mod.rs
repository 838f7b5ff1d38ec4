//! Who holds the bytes, and how the accounts compare with what the system measures.
//!
//! | Question | Answer |
//! |---|---|
//! | Which budgets and source lines hold memory now? | [`Snapshot`] |
//! | What grew? | [`Snapshot::since`] |
//! | Did this test free everything? | [`LeakCheck`] |
//! | Why is the process larger than its budgets? | [`Report`] |
//!
//! Snapshots, differences and reports print as tables. The features `json`, `metrics` and `pprof`
//! add the other outputs.

mod call_sites;
mod census;
mod counting;
mod difference;
#[cfg(feature = "json")]
mod json;
mod leaks;
#[cfg(feature = "metrics")]
mod metrics;
#[cfg(feature = "pprof")]
mod pprof;
mod reconcile;
mod snapshot;
mod stacks;
mod symbols;
mod table;

pub use self::call_sites::CallSite;
pub use self::counting::CountingAllocator;
pub use self::difference::{Change, Difference};
pub use self::leaks::LeakCheck;
#[cfg(feature = "metrics")]
pub use self::metrics::MetricsPublisher;
pub use self::reconcile::Report;
pub use self::snapshot::{BudgetSnapshot, Snapshot};
pub use self::stacks::{Frame, Stack};
