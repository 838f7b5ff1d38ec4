//! Who holds the bytes, and how the accounts compare with what the system measures.
//!
//! | Question | Answer |
//! |---|---|
//! | Which budgets and source lines hold memory now? | [`Snapshot`] |
//! | What grew? | [`Snapshot::since`] |
//! | Did this test free everything? | [`LeakCheck`] |
//! | Why is the process larger than its budgets? | [`Report`] |
//!
//! A *snapshot* is a copy of the budgets' figures. It lists their bytes by *call
//! site*, the source line that allocated them. A *difference* compares two snapshots. A *report* is
//! a snapshot with a *reconciliation*, which sets the budgets' figures beside those of the kernel
//! and the allocators.
//!
//! Snapshots, differences and reports print as tables, and [`prometheus_text`] gives the metrics.
//! The features `html`, `json`, `metrics` and `pprof` add the other outputs, and with `axum`,
//! `router` serves them.

mod activity;
mod affordable;
mod allocators;
mod call_sites;
mod census;
mod difference;
#[cfg(feature = "governor")]
mod excerpt;
pub(crate) mod history;
mod holders;
#[cfg(feature = "html")]
mod html;
mod incident;
pub(crate) mod journal;
#[cfg(feature = "json")]
mod json;
mod leaks;
#[cfg(feature = "metrics")]
mod metrics;
#[cfg(feature = "stacks")]
#[cfg_attr(not(target_os = "linux"), path = "no_modules.rs")]
mod modules;
#[cfg(feature = "pprof")]
mod pprof;
mod prometheus;
pub(crate) mod reconcile;
mod refusals;
#[cfg(feature = "axum")]
mod router;
mod series;
#[cfg(any(feature = "html", feature = "pprof"))]
mod shares;
mod snapshot;
mod stacks;
mod symbols;
mod table;
pub(crate) mod text;

pub use self::call_sites::CallSite;
pub use self::difference::{Change, Difference};
pub use self::leaks::LeakCheck;
#[cfg(feature = "metrics")]
pub use self::metrics::MetricsPublisher;
pub use self::prometheus::prometheus_text;
pub use self::reconcile::Report;
#[cfg(feature = "axum")]
pub use self::router::router;
pub use self::snapshot::{BudgetSnapshot, Snapshot};
pub use self::stacks::{Frame, Stack};
