//! Budgets for work that comes by no HTTP request.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use pointer_core::extend::service::served::{held_and_peak, new_request};
use pointer_core::extend::service::{Naming, Observed, Route};
use pointer_core::{Budget, Result};

use crate::limits::{self, rules::short_name};

/// A tenant with no more than this in the heaps counts as empty. Libraries keep a few allocations
/// for good, which belong to whichever tenant first needed them.
pub(crate) const STRAY_BYTES: u64 = 64 << 10;
/// Idle and empty tenants are forgotten only among more than so many.
const MANY: usize = 1000;

/// The tenants by name, and their number after the last were forgotten. Without a handle, a tenant would
/// end with its last job, and what its jobs have left in the heaps would pass its limit by.
static TENANTS: Mutex<(BTreeMap<String, Budget>, usize)> = Mutex::new((BTreeMap::new(), 0));

/// A budget for one job of a queue, or one message of a consumer. It is what the tower layer makes for a
/// request: its tenant follows the operator's limits, reports list it by its `kind`, and of an overdrawn
/// tenant's jobs only the largest are stopped.
///
/// ```
/// # use pointer_service::*;
/// # async fn resize() {}
/// let job = job_budget("acme", "resize")?;
/// assert_eq!(job.path(), "process/acme/resize");
/// let work = resize().in_budget(&job);
/// # pointer_core::Result::<()>::Ok(())
/// ```
///
/// # Errors
/// [`InvalidSetting`](pointer_core::ErrorKind::InvalidSetting) if `NATPTR_TENANT_LIMITS` is wrong.
pub fn job_budget(tenant: &str, kind: &str) -> Result<Budget> {
    let (_uncharged_to_any_tenant, name) = (Budget::root().enter(), short_name(tenant));
    let (tenants, kept) = &mut *TENANTS.lock().unwrap_or_else(PoisonError::into_inner);
    if tenants.get(&*name).is_none_or(|tenant| Observed::new(tenant).is_closed()) {
        if tenants.len() >= MANY.max(2 * *kept) {
            tenants.retain(|_, it| {
                held_and_peak(it)[0] > STRAY_BYTES || !Observed::new(it).is_unused()
            });
            *kept = tenants.len();
        }
        tenants.insert(name.to_string(), limits::tenant(&Budget::root(), &name, None)?);
    }
    Ok(new_request(
        &tenants[&*name],
        Route::named(kind, Naming::Declared).unwrap_or_else(Route::others),
    ))
}
