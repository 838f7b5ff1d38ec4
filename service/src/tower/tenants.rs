//! The bounded set of tenants that a layer has met.

use std::collections::{HashMap, VecDeque};
use std::panic::Location;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Instant;

use pointer_core::extend::service::served::new_request;
use pointer_core::extend::service::{Observed, Route, set_passing_limit};
use pointer_core::{Budget, Error, ErrorKind, LimitSource, Result};

use super::overdraft::Routes;
use crate::jobs::STRAY_BYTES;
use crate::limits::{self, rules::short_name};

/// After a search of all tenants has found none to evict, only so many are considered for a while.
/// That pause is `PAUSE_FACTOR` times as long as the search.
const CANDIDATES: usize = 16;
const PAUSE_FACTOR: u32 = 20;

/// The bytes, and the place that asked for them.
type Limit = (u64, &'static Location<'static>);

#[derive(Clone, Debug)]
pub(super) struct Rules {
    pub(super) parent: Budget,
    pub(super) tenant_limit: Option<Limit>,
    pub(super) request_limit: Option<Limit>,
    pub(super) max_tenants: usize,
}

pub(super) struct Tenants {
    pub(super) rules: Rules,
    known: RwLock<Known>,
    /// Stands for the requests that have no tenant.
    nobody: Arc<Tenant>,
}

#[derive(Default)]
struct Known {
    by_name: HashMap<Arc<str>, Arc<Tenant>>,
    /// All the names, in the order in which they are next considered for eviction.
    in_turn: VecDeque<Arc<str>>,
    paused_until: Option<Instant>,
}

struct Tenant {
    budget: Budget,
    routes: Routes,
}

impl Tenant {
    fn new(budget: Budget) -> Arc<Self> {
        Arc::new(Self { budget, routes: Routes::default() })
    }

    fn is_idle_and_empty(&self) -> bool {
        // `used_bytes` also recalls the threads' credit, which would fail the last test.
        self.budget.used_bytes() <= STRAY_BYTES && {
            self.routes.forget_unless_overdrawn(&self.budget);
            Observed::new(&self.budget).is_unused()
        }
    }
}

impl Tenants {
    pub(super) fn new(rules: Rules) -> Self {
        Self { nobody: Tenant::new(rules.parent.clone()), rules, known: RwLock::default() }
    }

    /// The budget of the tenant with this name, and a new one for its request.
    pub(super) fn budgets_for(
        &self,
        name: Option<&str>,
        route: &'static Route,
    ) -> Result<(Budget, Budget)> {
        let (tenant, count) =
            name.map_or_else(|| Ok((Arc::clone(&self.nobody), 1)), |name| self.find(name))?;
        let of_route = tenant.routes.find(&tenant.budget, route, count)?;
        let request = new_request(of_route.as_ref().unwrap_or(&tenant.budget), route);
        self.rules
            .request_limit
            .into_iter()
            .for_each(|(bytes, place)| set_passing_limit(&request, bytes, place));
        Ok((tenant.budget.clone(), request))
    }

    /// The tenant, and the number of all tenants.
    fn find(&self, name: &str) -> Result<(Arc<Tenant>, usize)> {
        let name = &*short_name(name);
        // The program can close a tenant's budget. Its next request then gets a new one.
        let is_open = |tenant: &&Arc<Tenant>| !Observed::new(&tenant.budget).is_closed();
        let known = self.known.read().unwrap_or_else(PoisonError::into_inner);
        if let Some(tenant) = known.by_name.get(name).filter(is_open) {
            return Ok((Arc::clone(tenant), known.by_name.len()));
        }
        drop(known);
        let _uncharged_to_any_tenant = Budget::root().enter();
        let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
        let is_new = !known.by_name.contains_key(name);
        if is_new && known.by_name.len() >= self.rules.max_tenants && !self.make_place(&mut known) {
            let message = format!("all {} places for tenants are in use", self.rules.max_tenants);
            return Err(Error::new(ErrorKind::OutOfMemory, message));
        }
        let limit =
            self.rules.tenant_limit.map(|(bytes, place)| (bytes, LimitSource::Program(place)));
        let budget = limits::tenant(&self.rules.parent, name, limit)?;
        let name = Arc::clone(Observed::new(&budget).name());
        known.in_turn.extend(is_new.then(|| Arc::clone(&name)));
        let tenant = Tenant::new(budget);
        known.by_name.insert(name, Arc::clone(&tenant));
        Ok((tenant, known.by_name.len()))
    }

    /// Evicts one tenant that is idle and empty, and says whether it found one.
    fn make_place(&self, known: &mut Known) -> bool {
        let start = Instant::now();
        let is_paused = known.paused_until.is_some_and(|end| start < end);
        for _ in 0..known.in_turn.len().min(if is_paused { CANDIDATES } else { usize::MAX }) {
            let Some(name) = known.in_turn.pop_front() else { break };
            if known.by_name.get(&name).is_some_and(|tenant| tenant.is_idle_and_empty()) {
                known.by_name.remove(&name);
                return true;
            }
            known.in_turn.push_back(name);
        }
        if !is_paused {
            known.paused_until = Some(start + start.elapsed() * PAUSE_FACTOR);
        }
        false
    }
}
