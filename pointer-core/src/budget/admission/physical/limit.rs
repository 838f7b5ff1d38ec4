//! The physical limit that the settings or the program ask for.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use once_cell::race::OnceBox;

use super::{allowance, container, unwritten};
use crate::base::refusal::{Limit, LimitSource};
use crate::budget::ledger::limit_cell::LimitCell;
use crate::budget::ledger::settings::settings;
use crate::budget::ledger::tree::Node;

static SET_BY_PROGRAM: OnceBox<LimitCell> = OnceBox::new();
/// Counts the program's changes of the limit. A reading's quota is valid only while this count
/// stays the same.
pub(super) static EPOCH: AtomicU64 = AtomicU64::new(0);

pub(crate) fn current() -> Option<Limit> {
    container::follow();
    let limit = match SET_BY_PROGRAM.get() {
        Some(limit) => limit.get(),
        None => settings().max_physical_bytes.limit(container::usable()),
    };
    if unwritten::IS_UNLIMITED.load(SeqCst) != limit.is_none() {
        unwritten::IS_UNLIMITED.store(limit.is_none(), SeqCst);
    }
    limit
}

/// Whether the physical limit is the machine's RAM only because a container's limit cannot be seen.
pub fn may_have_hidden_limit() -> bool {
    current().is_some_and(|limit| limit.source == LimitSource::Ram)
        && container::has_hidden_ancestors()
}

/// The physical limit. It is `NATPTR_MAX_PHYSICAL_BYTES`, else the memory that the cgroup or the
/// machine allows, until [`set_max_physical_bytes`] is called.
#[doc(alias = "maxPhysicalBytes")]
pub fn max_physical_bytes() -> Option<u64> {
    current().map(|limit| limit.bytes)
}

/// Changes [`max_physical_bytes`], from the next allocation on.
///
/// Unlike a budget, this limit also sees memory that natptr did not allocate. What counts against
/// it is [`physical_bytes`](crate::physical_bytes), shared and pinned memory, and the pages of
/// pointers that are not written yet. An allocation is refused if it would take that sum past the
/// limit, or would leave the cgroup less than a safe margin. `None` turns both tests off.
#[track_caller]
pub fn set_max_physical_bytes(limit: Option<u64>) {
    let new = Limit::set_by_caller(limit);
    SET_BY_PROGRAM.get_or_init(|| Box::new(LimitCell::new(new))).set(new);
    EPOCH.fetch_add(1, SeqCst);
    allowance::void_all();
    Node::alarms().add(1);
    crate::base::events::physical_limit_changed(limit, std::panic::Location::caller());
}
