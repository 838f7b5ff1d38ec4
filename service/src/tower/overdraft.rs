//! How an overdrawn tenant is served without letting it grow for ever.
//!
//! Its requests run below one budget for each route. What a request leaves behind counts in that budget.
//! So a route that keeps memory soon shows, and is refused. The tenant's other routes go on.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use pointer_core::extend::service::Route;
use pointer_core::extend::service::served::{Overdraft, held_and_peak, kept_bytes, overdraft};
use pointer_core::{Budget, Result};

/// The routes after so many share one budget.
const MOST_ROUTES: usize = 32;
/// A route may keep this share of the limit, which tenants divide if they share the limit.
const KEPT_SHARE: u64 = 128;
/// Less would take an answer that is still being sent for memory that is kept.
const LEAST_KEPT: u64 = 32 << 10;

#[derive(Default)]
pub(super) struct Routes {
    budgets: Mutex<HashMap<String, Budget>>,
    has_any: AtomicBool,
}

impl Routes {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, Budget>> {
        self.budgets.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn forget_unless_overdrawn(&self, tenant: &Budget) -> Option<Overdraft> {
        let overdraft = overdraft(tenant);
        if overdraft.is_none() && self.has_any.load(Relaxed) && self.has_any.swap(false, Relaxed) {
            *self.lock() = HashMap::new();
        }
        overdraft
    }

    /// The budget of the request's route, if `tenant` is overdrawn. It is one of `tenants` in all.
    pub(super) fn find(
        &self,
        tenant: &Budget,
        route: &Route,
        tenants: usize,
    ) -> Result<Option<Budget>> {
        let Some(Overdraft { limit, is_shared }) = self.forget_unless_overdrawn(tenant) else {
            return Ok(None);
        };
        let (name, mut budgets) = (&*route.name, self.lock());
        let name = if budgets.len() < MOST_ROUTES || budgets.contains_key(name) {
            name
        } else {
            "other routes"
        };
        let route = budgets.entry(name.into()).or_insert_with(|| tenant.child(name)).clone();
        self.has_any.store(true, Relaxed);
        drop(budgets);

        let most =
            (limit / KEPT_SHARE / if is_shared { tenants as u64 } else { 1 }).max(LEAST_KEPT);
        if held_and_peak(&route)[0] > most && kept_bytes(&route) > most {
            // This runs the reclaimers, and fails if the tenant is still overdrawn.
            route.check()?;
        }
        Ok(Some(route))
    }
}
