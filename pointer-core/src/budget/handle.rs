//! The public handle to a budget: its place in the tree, and its limits.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use once_cell::race::OnceBox;

use super::admission::bookings;
use super::admission::handle::BudgetRef;
use super::admission::open_ledger::ledger;
use super::admission::physical::container;
use super::admission::request::Payer;
use super::ledger::switches::{OVERHEAD_IS_COUNTED, set_switch};
use super::ledger::tree::{self, Flag, Node};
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
pub struct Budget(pub(crate) BudgetRef);

impl Budget {
    /// The most levels that a budget can be below the root. A later release may raise it.
    pub const MAX_DEPTH: usize = tree::MAX_DEPTH;

    /// The whole process. Its host limit is [`max_bytes`].
    pub const fn root() -> Self {
        Self(BudgetRef::ROOT)
    }

    /// The budget for state that all tenants share, such as a cache or a pool of connections. Its
    /// path is `process/(shared)`.
    ///
    /// Enter it wherever that state grows. Otherwise the tenant whose request happens to make it grow
    /// pays for all of it.
    ///
    /// ```
    /// # use pointer_core::*;
    /// # let mut sessions = std::collections::HashMap::new();
    /// let _shared = Budget::shared().enter();
    /// sessions.insert(17, "acme");
    /// ```
    pub fn shared() -> Self {
        static SHARED: OnceBox<Budget> = OnceBox::new();
        let make = || {
            let shared = Self::root().child("(shared)");
            shared.node().set(Flag::Shared, true);
            Box::new(shared)
        };
        SHARED.get_or_init(make).clone()
    }

    /// A new budget below this one, with no limit of its own. Names need not be unique.
    ///
    /// Past [`MAX_DEPTH`](Self::MAX_DEPTH), the budget refuses every charge and says why.
    pub fn child(&self, name: impl AsRef<str>) -> Self {
        let (name, _ledger) = (name.as_ref(), ledger());
        Self(BudgetRef::new(self.node().add_child(name.into())))
    }

    /// The child that an earlier call of this method made under `name`, else a new child.
    ///
    /// Use this for tenants. A budget that was made this way lives on while it has a limit, even
    /// without handles or bytes, so that the limit is not lost. [`close`](Self::close) removes it.
    pub fn get_or_create(&self, name: impl AsRef<str>) -> Self {
        let (name, _ledger) = (name.as_ref(), ledger());
        Self(BudgetRef::new(self.node().tenant(name)))
    }

    #[inline]
    pub(crate) fn node(&self) -> &Arc<Node> {
        self.0.node()
    }

    #[inline]
    pub(crate) fn payer(&self) -> Payer<'_> {
        Payer::Named(&self.0)
    }

    /// The name that it was made with. The root's is `process`.
    pub fn name(&self) -> &str {
        self.0.node_unless_root().map_or(tree::ROOT_NAME, |node| &node.name)
    }

    /// The names from the root down to this budget, joined by `/`. Within a name, `/`, `\`, `%`
    /// and control characters are percent-encoded, so that different names give different paths.
    /// A name of more than 256 bytes is cut there, and ends in a hash of the whole name.
    pub fn path(&self) -> String {
        self.node().path()
    }

    /// The budget above this one.
    pub fn parent(&self) -> Option<Self> {
        Some(Self(BudgetRef::new(self.node().parent.clone()?)))
    }

    /// The limit on host memory.
    pub fn limit(&self) -> Option<u64> {
        self.limit_for(MemoryKind::Host)
    }

    /// The limit on one kind of memory.
    pub fn limit_for(&self, kind: MemoryKind) -> Option<u64> {
        if self.0.node_unless_root().is_none() {
            container::follow();
        }
        Some(self.node().find_level(kind)?.account.limit.get()?.bytes)
    }

    /// Sets or lifts the limit on host memory. See [`set_limit_for`](Self::set_limit_for).
    #[track_caller]
    pub fn set_limit(&self, limit: Option<u64>) {
        self.set_limit_for(MemoryKind::Host, limit);
    }

    /// Sets or lifts the limit on one kind of memory, from the next charge on. The limit is
    /// inclusive. A limit below the bytes in use frees nothing: charges are refused until enough is
    /// freed.
    #[track_caller]
    pub fn set_limit_for(&self, kind: MemoryKind, limit: Option<u64>) {
        let mut ledger = ledger();
        bookings::set_limit(&mut ledger, self.node(), kind, Limit::set_by_caller(limit));
        self.node().keep_if_limited();
        drop(ledger);
        events::limit_changed(|| self.path(), kind, limit, Location::caller());
    }

    /// Whether pointers are charged what they really take, here and in the budgets below. It starts
    /// off, and then only the bytes that were asked for count, as in Java.
    ///
    /// With it on, host pointers also pay for their headers and their rounding, at the sizes that
    /// glibc's allocator uses. Device and pinned pointers pay for their rounding, so at least 512
    /// bytes. The setting applies to new allocations, and each is refunded what it was charged. The
    /// [charged heaps](crate::heap) always count their overhead.
    pub fn set_count_overhead(&self, on: bool) {
        if on {
            set_switch(OVERHEAD_IS_COUNTED, true);
        }
        self.node().set(Flag::CountsOverhead, on);
    }

    /// Whether this budget, or one above it, [counts overhead](Self::set_count_overhead).
    pub fn counts_overhead(&self) -> bool {
        self.node().counts_overhead()
    }
}

impl PartialEq for Budget {
    fn eq(&self, other: &Self) -> bool {
        self.0.serial() == other.0.serial()
    }
}

impl Eq for Budget {}

impl std::hash::Hash for Budget {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.serial().hash(state);
    }
}

impl fmt::Debug for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Budget").field(&self.path()).finish()
    }
}

/// The limit on [`total_bytes`](crate::total_bytes) and the charged heaps together. It starts as
/// `NATPTR_MAX_BYTES`, else as the memory that the cgroup or the machine allows. The heaps do not
/// count against the latter default, since their untouched pages take no memory.
#[doc(alias = "maxBytes")]
pub fn max_bytes() -> Option<u64> {
    Budget::root().limit()
}

/// Changes [`max_bytes`], from the next allocation on.
#[track_caller]
pub fn set_max_bytes(limit: Option<u64>) {
    Budget::root().set_limit(limit);
}
