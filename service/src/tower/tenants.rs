//! The bounded set of tenants that a layer has met.

use std::collections::{HashMap, VecDeque};
use std::panic::Location;
use std::sync::{Arc, PoisonError, RwLock};

use pointer_core::extend::service::{LONGEST_LABEL, Observed, label, set_passing_limit};
use pointer_core::{Budget, Error, ErrorKind, Result};

/// How many tenants are considered for eviction when a new one needs a place. The bound keeps the
/// time of that search from growing with the number of tenants.
const CANDIDATES: usize = 16;
/// A tenant with no more than this in the heaps counts as empty. Libraries keep a few allocations
/// for good, which belong to whichever tenant first needed them.
const STRAY_BYTES: u64 = 64 << 10;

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
}

#[derive(Default)]
struct Known {
    by_name: HashMap<Arc<str>, Budget>,
    /// All the names, in the order in which they are next considered for eviction.
    in_turn: VecDeque<Arc<str>>,
}

impl Tenants {
    pub(super) fn new(rules: Rules) -> Self {
        Self { rules, known: RwLock::default() }
    }

    /// A new budget for a request of `tenant`.
    pub(super) fn request_budget(&self, tenant: Option<&str>) -> Result<Budget> {
        let tenant =
            tenant.map_or_else(|| Ok(self.rules.parent.clone()), |name| self.find(name))?;
        let request = tenant.child("request");
        set_limit_if_none(&request, self.rules.request_limit);
        Ok(request)
    }

    fn find(&self, name: &str) -> Result<Budget> {
        // Clients choose the names, and each name stays in memory as long as its tenant. So bound
        // the length.
        let shortened = (name.len() > LONGEST_LABEL).then(|| label(&name.into()));
        let name = shortened.as_deref().unwrap_or(name);
        // The program can close a tenant's budget. Its next request then gets a new one.
        let is_open = |budget: &&Budget| !Observed::new(budget).is_closed();
        if let Some(budget) = self
            .known
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .by_name
            .get(name)
            .filter(is_open)
        {
            return Ok(budget.clone());
        }
        let _uncharged_to_any_tenant = Budget::root().enter();
        let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
        let is_new = !known.by_name.contains_key(name);
        if is_new && known.by_name.len() >= self.rules.max_tenants && !self.make_place(&mut known) {
            let message = format!("all {} places for tenants are in use", self.rules.max_tenants);
            return Err(Error::new(ErrorKind::OutOfMemory, message));
        }
        let budget = self.rules.parent.get_or_create(name);
        set_limit_if_none(&budget, self.rules.tenant_limit);
        let name = Arc::clone(Observed::new(&budget).name());
        known.in_turn.extend(is_new.then(|| Arc::clone(&name)));
        known.by_name.insert(name, budget.clone());
        Ok(budget)
    }

    /// Evicts one tenant that is idle and empty, and says whether it found one.
    fn make_place(&self, known: &mut Known) -> bool {
        for _ in 0..CANDIDATES.min(known.in_turn.len()) {
            let Some(name) = known.in_turn.pop_front() else { break };
            if known.by_name.get(&name).is_some_and(is_idle_and_empty) {
                known.by_name.remove(&name);
                return true;
            }
            known.in_turn.push_back(name);
        }
        false
    }
}

fn is_idle_and_empty(budget: &Budget) -> bool {
    // `used_bytes` also recalls the threads' credit, which would fail the second test.
    budget.used_bytes() <= STRAY_BYTES && Observed::new(budget).is_unused()
}

/// Sets the host limit of a budget that has none, in such a way that an evicted tenant disappears.
fn set_limit_if_none(budget: &Budget, limit: Option<Limit>) {
    if let Some((bytes, place)) = limit.filter(|_| budget.limit().is_none()) {
        set_passing_limit(budget, bytes, place);
    }
}
