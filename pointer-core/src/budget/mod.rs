//! Budgets: a tree of hard limits, with per-thread credit in front of it.

pub mod cache;
pub(crate) mod charge;
mod credit;
pub(crate) mod entered;
pub(crate) mod ledger;
pub(crate) mod path;
pub(crate) mod physical;
pub(crate) mod pressure;
pub(crate) mod request;
mod reservation;
pub(crate) mod settings;
pub(crate) mod sites;
pub(crate) mod stacks;
pub(crate) mod tree;
mod usage;
mod wait;
mod waiters;

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use self::ledger::{Ledger, ROOT_NAME, ledger};
use self::request::{NodeId, ROOT};
pub use self::{reservation::Reservation, usage::Usage, wait::Reserve};
use crate::base::error::{Error, Result};
use crate::base::events;
use crate::base::refusal::{Limit, MemoryKind};

/// A named account with a hard limit for each kind of memory.
///
/// Budgets form a tree under [`Budget::root`]. A charge counts in its budget and in all above it,
/// and must fit every limit on the way. Clones are handles to the same budget, which disappears
/// with its last handle and its last byte.
///
/// ```
/// # use pointer_core::*;
/// let tenant = Budget::root().get_or_create("tenant-a");
/// tenant.set_limit(Some(1 << 20));
///
/// let request = tenant.child("request");
/// let body = BytePointer::new_in(4096, &request)?;
/// assert_eq!(tenant.used_bytes(), 4096);
///
/// let error = BytePointer::new_in(1 << 20, &request).unwrap_err();
/// assert_eq!(error.refusal().unwrap().budget(), "process/tenant-a");
/// # Result::<()>::Ok(())
/// ```
#[derive(Clone)]
pub struct Budget(
    /// `None` is the root, which thus costs no shared counter.
    Option<Arc<Handle>>,
);

struct Handle {
    id: NodeId,
    name: Arc<str>,
}

impl Drop for Handle {
    fn drop(&mut self) {
        ledger().drop_handle(self.id);
    }
}

impl Budget {
    /// The most levels that a budget can be below the root. A later release may raise it.
    pub const MAX_DEPTH: usize = tree::MAX_DEPTH;

    /// The whole process. Its host limit is [`max_bytes`].
    pub const fn root() -> Self {
        Self(None)
    }

    /// A new budget below this one, with no limit of its own. Names need not be unique.
    ///
    /// Past [`MAX_DEPTH`](Self::MAX_DEPTH), the budget refuses every charge and says why.
    pub fn child(&self, name: impl AsRef<str>) -> Self {
        let name: Arc<str> = name.as_ref().into();
        let id = ledger().tree.add_node(Some(self.id()), Arc::clone(&name), false);
        Self(Some(Arc::new(Handle { id, name })))
    }

    /// The budget that an earlier call made here under this name, else a new one.
    ///
    /// This is the form for tenants. While it has a limit, such a budget stays without handles or
    /// bytes, so that the limit is not lost; [`close`](Self::close) removes it.
    pub fn get_or_create(&self, name: impl AsRef<str>) -> Self {
        let name = name.as_ref();
        let mut ledger = ledger();
        if let Some(&id) = ledger.tree.nodes[self.id()].shared_children.get(name) {
            return Self::another_handle(&mut ledger, id);
        }
        let name: Arc<str> = name.into();
        let id = ledger.tree.add_node(Some(self.id()), Arc::clone(&name), true);
        Self(Some(Arc::new(Handle { id, name })))
    }

    fn another_handle(ledger: &mut Ledger, id: NodeId) -> Self {
        let node = &mut ledger.tree.nodes[id];
        Self((id != ROOT).then(|| {
            node.handles += 1;
            Arc::new(Handle { id, name: Arc::clone(&node.name) })
        }))
    }

    #[inline]
    pub(crate) fn id(&self) -> NodeId {
        self.0.as_ref().map_or(ROOT, |handle| handle.id)
    }

    /// The name that it was made with. The root's is `process`.
    pub fn name(&self) -> &str {
        self.0.as_ref().map_or(ROOT_NAME, |handle| &handle.name)
    }

    /// The names from the root down to this budget, joined by `/`. Within a name, `/`, `\`, `%`
    /// and control characters are percent-encoded, so that different names give different paths.
    pub fn path(&self) -> String {
        ledger().tree.path(self.id())
    }

    /// The budget above this one.
    pub fn parent(&self) -> Option<Self> {
        let mut ledger = ledger();
        let parent = ledger.tree.nodes[self.id()].parent?;
        Some(Self::another_handle(&mut ledger, parent))
    }

    /// The limit on host memory.
    pub fn limit(&self) -> Option<u64> {
        self.limit_for(MemoryKind::Host)
    }

    /// The limit on one kind of memory.
    pub fn limit_for(&self, kind: MemoryKind) -> Option<u64> {
        let tree = &ledger().tree;
        Some(tree.accounts[tree.find_account(self.id(), kind)?].limit?.bytes)
    }

    /// Sets or lifts the limit on host memory. See [`set_limit_for`](Self::set_limit_for).
    #[track_caller]
    pub fn set_limit(&self, limit: Option<u64>) {
        self.set_limit_for(MemoryKind::Host, limit);
    }

    /// Sets or lifts the limit on one kind of memory, from the next charge on. The limit is
    /// inclusive. One below the bytes in use frees nothing, and refuses until enough is freed.
    #[track_caller]
    pub fn set_limit_for(&self, kind: MemoryKind, limit: Option<u64>) {
        ledger().set_limit(self.id(), kind, Limit::set_by_caller(limit));
        events::limit_changed(|| self.path(), kind, limit, Location::caller());
    }

    /// The host bytes charged to this budget and all below it.
    pub fn used_bytes(&self) -> u64 {
        self.usage(MemoryKind::Host).used_bytes()
    }

    /// All figures for one kind of memory.
    pub fn usage(&self, kind: MemoryKind) -> Usage {
        let mut ledger = ledger();
        let account = ledger.tree.find_account(self.id(), kind);
        account.map_or_else(Usage::default, |account| ledger.usage(account))
    }

    /// Checks that nothing is charged to this budget or below it, once deferred frees have run.
    ///
    /// # Errors
    /// [`ErrorKind::Leaked`](crate::ErrorKind::Leaked), naming the bytes and their largest holders.
    pub fn check_leaks(&self) -> Result<()> {
        if ledger().check_leaks(self.id()).is_ok() {
            return Ok(());
        }
        crate::base::deferred::deallocate_references();
        ledger().check_leaks(self.id())
    }

    /// Refuses all later charges here and below, fails the waits, and forgets the name for
    /// [`get_or_create`](Self::get_or_create). It frees nothing.
    ///
    /// # Errors
    /// That of [`check_leaks`](Self::check_leaks); the budget is closed all the same. The root
    /// cannot be closed.
    pub fn close(&self) -> Result<()> {
        if self.id() == ROOT {
            return Err(Error::invalid("the root budget cannot be closed"));
        }
        let mut ledger = ledger();
        ledger.gather_node(self.id());
        ledger.tree.nodes[self.id()].closed = true;
        ledger.tree.unshare(self.id());
        ledger.forget_tenants(self.id());
        ledger.fail_waits_below(self.id());
        drop(ledger);
        self.check_leaks()
    }
}

impl PartialEq for Budget {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for Budget {}

impl std::hash::Hash for Budget {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.id().hash(state);
    }
}

impl fmt::Debug for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Budget").field(&self.path()).finish()
    }
}

/// The host bytes charged in the whole process.
#[doc(alias = "totalBytes")]
pub fn total_bytes() -> u64 {
    Budget::root().used_bytes()
}

/// The number of host allocations and reservations in the whole process.
#[doc(alias = "totalCount")]
pub fn total_count() -> u64 {
    Budget::root().usage(MemoryKind::Host).count()
}

/// The limit on [`total_bytes`]. It starts as `NATPTR_MAX_BYTES`, else as the memory that the
/// cgroup or the machine allows.
#[doc(alias = "maxBytes")]
pub fn max_bytes() -> Option<u64> {
    Budget::root().limit()
}

/// Changes [`max_bytes`], from the next allocation on.
#[track_caller]
pub fn set_max_bytes(limit: Option<u64>) {
    Budget::root().set_limit(limit);
}
