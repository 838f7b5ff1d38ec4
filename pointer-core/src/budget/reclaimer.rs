//! Functions that free memory when a budget runs short.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::admission::open_ledger::ledger;
use super::handle::Budget;
use super::ledger::tree::Registration;
use crate::base::refusal::Pressure;

/// Keeps a reclaimer registered. See [`Budget::add_reclaimer`].
#[must_use = "dropping this removes the reclaimer"]
pub struct Reclaimer {
    _registration: Arc<Registration>,
    budget: Budget,
}

impl Budget {
    /// Registers a *reclaimer*: a function that frees memory of this budget on request, such as a
    /// cache's eviction. The reclaimer returns the number of bytes that it freed.
    ///
    /// The reclaimer is called before this budget or one above it refuses a request. It runs in the
    /// thread that allocates, with none of the library's locks held, and may free, allocate or
    /// panic. Take your own locks with `try_lock`, since that thread may hold them already.
    ///
    /// The reclaimer whose budget holds the most goes first, and among equals the oldest. Each is
    /// called until the request fits, it frees nothing, or it has had
    /// [`max_retries`](crate::max_retries) calls. Among more than 64 reclaimers, the order can be
    /// a second old. A failing [`check`](Self::check) runs the
    /// reclaimers too. The global allocator never runs them.
    ///
    /// ```
    /// # use pointer_core::*;
    /// # use std::sync::{Arc, Mutex};
    /// let budget = Budget::root().child("images");
    /// budget.set_limit(Some(1000));
    /// let cache = Arc::new(Mutex::new(vec![BytePointer::new_in(800, &budget)?]));
    /// let _reclaimer = budget.add_reclaimer(move |_| {
    ///     let evicted = cache.try_lock().ok().and_then(|mut cache| cache.pop());
    ///     evicted.map_or(0, |pointer| pointer.capacity() as u64)
    /// });
    /// assert!(BytePointer::new_in(900, &budget).is_ok());
    /// # Result::<()>::Ok(())
    /// ```
    pub fn add_reclaimer(
        &self,
        reclaim: impl Fn(&Pressure) -> u64 + Send + Sync + 'static,
    ) -> Reclaimer {
        static REGISTERED: AtomicU64 = AtomicU64::new(0);
        let (number, _ledger) = (REGISTERED.fetch_add(1, Relaxed), ledger());
        let registration = Arc::new(Registration {
            number,
            node: Arc::clone(self.node()),
            reclaim: Box::new(reclaim),
        });
        // Every ancestor lists the reclaimer too, so a full budget need not search its subtree for
        // reclaimers.
        self.node().lineage().for_each(|node| node.reclaimers.add(&registration));
        Reclaimer { _registration: registration, budget: self.clone() }
    }
}

impl Drop for Reclaimer {
    fn drop(&mut self) {
        self.budget.node().lineage().for_each(|node| node.reclaimers.note_gone());
    }
}

impl fmt::Debug for Reclaimer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reclaimer").field("budget", &self.budget).finish_non_exhaustive()
    }
}
