//! `tracing` events. A subscriber is user code, so callers hold no lock and no latch.

#![cfg_attr(not(feature = "tracing"), allow(unused_variables))]

use std::panic::Location;

use crate::base::error::Error;
use crate::base::faults::event;
use crate::base::refusal::MemoryKind;

/// Reports a refusal. Does nothing for an error that no limit caused.
pub(crate) fn refused(error: &Error) {
    if let Some(refusal) = error.refusal() {
        event!(
            WARN,
            budget = refusal.budget(),
            kind = %refusal.kind(),
            physical = refusal.is_physical(),
            timed_out = error.kind() == crate::base::error::ErrorKind::TimedOut,
            requested_bytes = refusal.requested_bytes(),
            used_bytes = refusal.used_bytes(),
            limit_bytes = refusal.limit(),
            limit_source = %refusal.limit_source(),
            "refused"
        );
    }
}

pub(crate) fn limit_changed(
    path: impl Fn() -> String,
    kind: MemoryKind,
    limit: Option<u64>,
    place: &Location<'_>,
) {
    // The level is only `DEBUG`, since a service may set a limit for each request.
    event!(DEBUG, budget = path(), %kind, limit_bytes = limit, %place, "limit changed");
}

pub(crate) fn physical_limit_changed(limit: Option<u64>, place: &Location<'_>) {
    event!(DEBUG, physical = true, limit_bytes = limit, %place, "limit changed");
}

pub(crate) fn blamed(path: &str, held: u64) {
    event!(WARN, budget = path, held_bytes = held, "blamed");
}

pub(crate) fn reclaimed(path: impl Fn() -> String, kind: MemoryKind, needed: u64, freed: u64) {
    event!(DEBUG, budget = path(), %kind, needed_bytes = needed, freed_bytes = freed, "reclaimed");
}

/// Reports what an operator did.
pub fn operator_acted(action: &str) {
    event!(INFO, action, "operator acted");
}
