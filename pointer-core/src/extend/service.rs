//! What `pointer-service` reads and does beyond the public API.

use std::panic::Location;

pub use crate::base::events::operator_acted;
pub use crate::base::fork::Global;
pub use crate::base::refusal::Reason;
use crate::base::refusal::{Limit, LimitSource, MemoryKind};
pub use crate::base::timer::Wakeup;
use crate::budget::Budget;
use crate::budget::admission::current::current_serial;
use crate::budget::admission::open_ledger::ledger;
pub use crate::budget::admission::physical::gauge::Gauge;
pub use crate::budget::admission::physical::limit::may_have_hidden_limit;
pub use crate::budget::admission::physical::quota::last_room;
use crate::budget::admission::physical::room::Need;
pub use crate::budget::admission::physical::room::{gauge_now, room_before_kill};
pub use crate::budget::admission::physical::{blame, unwritten};
pub use crate::budget::admission::recent::{Refused, recent_refusals};
use crate::budget::admission::relief::{self, with_steps};
pub use crate::budget::admission::running::wake_overdrawn;
use crate::budget::admission::{bookings, physical};
pub use crate::budget::entered::TaskBudgets;
pub use crate::budget::ledger::heap_accounts::lineage as heap_account_lineage;
pub use crate::budget::ledger::path::{LONGEST_LABEL, beginning, label, printable};
pub use crate::budget::ledger::receipt::Sample;
pub use crate::budget::ledger::routes::{Naming, Route};
pub use crate::budget::ledger::settings::{LIMITS_FILE, SAMPLING, TENANT_LIMITS, TOKEN};
pub use crate::budget::ledger::switches::Tracking;
use crate::budget::ledger::tree::Node;
pub use crate::budget::meter::batches::recall as recall_batches;
pub use crate::budget::meter::is_metered;
pub use crate::budget::observed::{HolderFigures, Observed, Role};
pub use crate::budget::operated;
pub use crate::budget::served;
pub use crate::budget::usage::UsageFigures;
pub use crate::heap::malloc::can_charge_malloc;
pub use crate::heap::overflow;
pub use crate::heap::samples::{HeapSample, live_samples};
#[cfg(target_os = "linux")]
pub use crate::os::glibc_figures;
pub use crate::os::jemalloc::retained_by_jemalloc;
pub use crate::os::process::cgroup_figures;
pub use crate::os::trim::keep_less_than;
pub use crate::scope::task::TaskScope;

/// A number that changes whenever a check may have come to fail.
pub fn alarms() -> u64 {
    Node::alarms().get()
}

/// Whether `budget` is the current one. Unlike a comparison, this clones no handle.
#[inline]
pub fn is_current(budget: &Budget) -> bool {
    current_serial() == budget.0.serial()
}

/// Sets a host limit that was asked for at `place`. Unlike [`Budget::set_limit`], this does not keep
/// a tenant alive once its handles are gone.
pub fn set_passing_limit(budget: &Budget, bytes: u64, place: &'static Location<'static>) {
    let limit = Limit { bytes, source: LimitSource::Program(place) };
    bookings::set_limit(&mut ledger(), budget.node(), MemoryKind::Host, Some(limit));
}

/// Trims the allocators until one in `parts` of the physical limit is free. With `may_reclaim`, it
/// goes on to the other steps of relief.
pub fn make_room(parts: u64, may_reclaim: bool) {
    let Some(limit) = physical::limit::current() else { return };
    let need = Need { leaving_one_in: Some(parts), ..Need::new(limit, MemoryKind::Host, 0) };
    let steps = if may_reclaim { relief::ALL } else { relief::TRIMS };
    _ = with_steps(steps, || need.attempt(|fresh| need.is_met_by(fresh).then_some(())));
}
