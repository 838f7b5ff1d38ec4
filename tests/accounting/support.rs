//! What the tests share.

use std::time::{Duration, Instant};

use natptr::prelude::*;
use natptr::report::Snapshot;
use natptr::{Refusal, Reservation, Result};

pub use crate::process::{alone, alone_with};

pub const MIB: u64 = 1 << 20;
/// A wait that a passing test never sits out.
pub const LONG: Duration = Duration::from_secs(120);

/// Names that could break out of a format, or be mistaken for each other.
pub const HOSTILE_NAMES: [&str; 13] = [
    "say \"hi\"",
    "two\nlines",
    "two\\nlines",
    "back\\slash",
    "back\\\\slash",
    "a/b",
    "a%2Fb",
    "\u{1b}[2Jclear\r",
    "\u{202e}desrever",
    "租户",
    "} 1 # x",
    "nul\0",
    "",
];

#[track_caller]
pub fn limited(name: &str, limit: u64) -> Budget {
    let budget = Budget::root().child(name);
    budget.set_limit(Some(limit));
    budget
}

#[track_caller]
pub fn hold(budget: &Budget, bytes: u64) -> Reservation {
    budget.reserve(MemoryKind::Host, bytes).unwrap()
}

/// An allocation whose pages are all resident.
pub fn touched(bytes: u64) -> BytePointer {
    let pointer = BytePointer::new(bytes as usize).unwrap();
    pointer.write().unwrap().fill(1);
    pointer
}

#[track_caller]
pub fn refusal<T: std::fmt::Debug>(outcome: Result<T>) -> Refusal {
    outcome.unwrap_err().refusal().expect("the error is a refusal").clone()
}

/// The paths of `budget` and all below it.
pub fn paths(budget: &Budget) -> Vec<String> {
    Snapshot::of(budget).budgets().iter().map(|budget| budget.path().to_owned()).collect()
}

#[track_caller]
pub fn wait_until(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + LONG;
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never came true");
        std::thread::sleep(Duration::from_millis(1));
    }
}

pub fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().build().unwrap()
}

/// A tenant for each hostile name and then `a` > `b`. The nth holds n bytes.
pub fn hostile_tenants(parent: &Budget) -> Vec<(Budget, Reservation)> {
    let tenants = HOSTILE_NAMES.map(|name| parent.get_or_create(name));
    let nested = parent.get_or_create("a").get_or_create("b");
    let charged = |(tenant, bytes): (Budget, u64)| (tenant.clone(), hold(&tenant, bytes));
    tenants.into_iter().chain([nested]).zip(1..).map(charged).collect()
}

/// Sets the physical limit to `bytes` more than the process has now, and returns that limit.
#[track_caller]
pub fn allow_more(bytes: u64) -> u64 {
    let limit = natptr::physical_bytes().unwrap() + bytes;
    natptr::set_max_physical_bytes(Some(limit));
    limit
}
