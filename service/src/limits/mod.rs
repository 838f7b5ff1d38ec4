//! The tenants' limits that an operator sets: by a command, in a file, or in the environment.
//!
//! A tenant *follows* these limits once the layer or `job_budget` has met it. The first of these holds:
//!
//! 1. an exception for its name, from a command, the file or the environment, in that order;
//! 2. a limit that the program has set on that tenant;
//! 3. a default, from the same three;
//! 4. the layer's `tenant_limit`.

#[cfg(feature = "governor")]
pub(crate) mod file;
pub(crate) mod rules;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pointer_core::extend::report;
use pointer_core::extend::service::operated::{SourcedLimit, TenantLimit};
use pointer_core::extend::service::{LIMITS_FILE, Observed, TENANT_LIMITS};
use pointer_core::{Budget, Error, ErrorKind, LimitSource, Result};

use self::rules::{Rules, short_name};
use crate::setup::HAS_GOVERNOR;

/// Where rules come from, the strongest first.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "governor"), expect(dead_code))]
pub(crate) enum Origin {
    Command,
    File,
    Environment,
}

const SOURCES: [LimitSource; 3] =
    [LimitSource::Operator, LimitSource::LimitsFile, LimitSource::Environment(TENANT_LIMITS)];

struct Limits {
    /// By [`Origin`].
    rules: [Rules; 3],
    /// How the first reading of the environment went.
    outcome: Option<Result<()>>,
    /// By the ids of their budgets.
    followers: BTreeMap<u64, Follower>,
    /// Their number after the ended ones were last removed.
    alive: usize,
}

struct Follower {
    name: Arc<str>,
    limit: TenantLimit,
    /// What was last set from here. Any other limit is the program's `own`.
    applied: SourcedLimit,
    own: Option<SourcedLimit>,
    of_layer: SourcedLimit,
}

fn lock() -> MutexGuard<'static, Limits> {
    static LIMITS: Mutex<Limits> = Mutex::new(Limits {
        rules: [const { Rules::new() }; 3],
        outcome: None,
        followers: BTreeMap::new(),
        alive: 0,
    });
    LIMITS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Limits {
    fn read_environment(&mut self) -> Result<()> {
        let read =
            || Rules::from_environment().map(|it| self.rules[Origin::Environment as usize] = it);
        self.outcome.get_or_insert_with(read).clone()
    }
}

impl Follower {
    /// Drop the result after the lock, since that runs wakers.
    fn apply(&mut self, all: &[Rules; 3]) -> Option<impl Sized + use<>> {
        let now = self.limit.get();
        if now != self.applied {
            self.own = Some(now);
        }
        let first = |rule_in: &dyn Fn(&Rules) -> Option<Option<u64>>| {
            all.iter()
                .zip(SOURCES)
                .find_map(|(rules, source)| Some(rule_in(rules)?.map(|it| (it, source))))
        };
        let exception = first(&|rules| rules.exceptions.get(&*self.name).copied());
        let default = || first(&|rules| rules.default).unwrap_or(self.of_layer);
        self.applied = exception.or(self.own).unwrap_or_else(default);
        (self.applied != now).then(|| self.limit.set(self.applied))
    }
}

/// Fails if the variable is wrong.
#[cfg(feature = "governor")]
pub(crate) fn check_environment() -> Result<()> {
    lock().read_environment()
}

/// The tenant of this name below `parent`, which follows the limits from now on.
pub(crate) fn tenant(parent: &Budget, name: &str, of_layer: SourcedLimit) -> Result<Budget> {
    let _uncharged_to_any_tenant = Budget::root().enter();
    static IS_FIRST: AtomicBool = AtomicBool::new(true);
    if IS_FIRST.swap(false, Relaxed)
        && !HAS_GOVERNOR.load(Relaxed)
        && std::env::var_os(LIMITS_FILE).is_some_and(|it| !it.is_empty())
    {
        report(Err(Error::new(
            ErrorKind::InvalidSetting,
            format!("{LIMITS_FILE} has no effect until a governor runs"),
        )));
    }
    let budget = parent.get_or_create(&*short_name(name));
    let (observed, mut limits) = (Observed::new(&budget), lock());
    limits.read_environment()?;
    let Limits { rules, followers, alive, .. } = &mut *limits;
    if followers.len() > 2 * *alive {
        followers.retain(|_, follower| !follower.limit.is_gone());
        *alive = followers.len();
    }
    let follower = followers.entry(observed.id()).or_insert_with(|| {
        let (name, limit) = (Arc::clone(observed.name()), TenantLimit::of(&budget));
        Follower { name, limit, applied: None, own: None, of_layer: None }
    });
    let is_news = follower.applied.is_none() || (follower.of_layer.is_none() && of_layer.is_some());
    follower.of_layer = follower.of_layer.or(of_layer);
    let woken = is_news.then(|| follower.apply(rules));
    drop((limits, woken));
    Ok(budget)
}

/// Puts back the exceptions that the program has overwritten.
#[cfg(feature = "governor")]
pub(crate) fn uphold() {
    let has_exceptions = lock().rules.iter().any(|rules| !rules.exceptions.is_empty());
    if has_exceptions {
        change(|_| ());
    }
}

/// Changes the rules of all origins, applies them, and gives the names of the tenants that there are.
#[cfg(feature = "governor")]
pub(crate) fn change(edit: impl FnOnce(&mut [Rules; 3])) -> Vec<Arc<str>> {
    let mut limits = lock();
    let Limits { rules, followers, .. } = &mut *limits;
    edit(rules);
    followers.retain(|_, follower| !follower.limit.is_gone());
    let woken: Vec<_> = followers.values_mut().filter_map(|it| it.apply(rules)).collect();
    let names = followers.values().map(|follower| Arc::clone(&follower.name)).collect();
    drop((limits, woken));
    names
}
