//! Budgets, limits, settings and reports, as an operator meets them.

#[path = "../support/process.rs"]
mod process;
mod support;

mod budgets;
#[cfg(feature = "cli")]
mod command;
#[cfg(feature = "tracing")]
mod events;
#[cfg(feature = "json")]
mod json;
mod ledger;
#[cfg(feature = "metrics")]
mod metrics;
mod offenders;
#[cfg(feature = "html")]
mod page;
mod physical;
mod pressure;
mod prometheus;
mod races;
mod reconciliation;
#[cfg(feature = "axum")]
mod router;
mod settings;
mod snapshots;
#[cfg(feature = "stacks")]
mod stacks;
mod waiting;
