//! `Budget::check`, by which running work learns that its budget is overdrawn.

use std::sync::Arc;

use super::admission::open_ledger::ledger;
use super::admission::refusal::refuse;
use super::admission::relief::with_relief;
use super::admission::shortage::{Denial, check_room};
use super::admission::{physical, running};
use super::handle::Budget;
use super::ledger::tree::{Flag, Node};
use crate::base::error::Result;
use crate::base::refusal::MemoryKind;

impl Budget {
    /// Fails while this budget, or one above it, holds more host memory than its limit allows.
    ///
    /// It also fails while the process is short of physical memory and this budget's tenant is at
    /// fault. Among the requests of the tower layer, it fails only in the largest, so that the small
    /// ones finish.
    ///
    /// A [charged heap](crate::heap) cannot refuse, so it can overdraw a budget. Call this in any
    /// loop that may allocate without bound. It takes a few loads while all is well. Before it
    /// fails, it finishes deferred frees and runs the reclaimers.
    ///
    /// ```
    /// # use pointer_core::{*, heap::BudgetAllocator};
    /// # #[global_allocator]
    /// # static HEAP: BudgetAllocator = BudgetAllocator::new(std::alloc::System);
    /// let tenant = Budget::root().child("tenant");
    /// tenant.set_limit(Some(1 << 20));
    /// let _entered = tenant.enter();
    ///
    /// let rows = vec![0_u8; 2 << 20];
    /// assert_eq!(tenant.check().unwrap_err().kind(), ErrorKind::LimitExceeded);
    /// drop(rows);
    /// assert!(tenant.check().is_ok());
    /// ```
    ///
    /// # Errors
    /// [`LimitExceeded`](crate::ErrorKind::LimitExceeded), which counts as a refusal, and
    /// [`Closed`](crate::ErrorKind::Closed).
    #[inline]
    pub fn check(&self) -> Result<()> {
        // A check that has passed stays valid until the alarm count changes. Read the count before
        // the figures: an alarm that is raised in between then makes the next check read the
        // figures again.
        let alarms = Node::alarms().get();
        if self.node().checked_at.get() == alarms { Ok(()) } else { self.check_figures(alarms) }
    }

    #[inline(never)]
    fn check_figures(&self, alarms: u64) -> Result<()> {
        let node = self.node();
        check_limits(node)
            .and_then(|()| physical::check_offender(node))
            .map_err(|denial| refuse(node, denial))?;
        // A blamed budget does not remember that the check passed. The process can run short of
        // physical memory again without a new alarm, so each of that budget's checks must measure.
        if !node.is_under(Flag::Blamed) {
            node.checked_at.set(alarms);
        }
        Ok(())
    }
}

/// The requests below a limit may always hold this share of it together: 8 means an eighth.
const SPARED_SHARE: u64 = 8;

fn check_limits(node: &Arc<Node>) -> Result<(), Denial> {
    let mut from = Arc::clone(node);
    loop {
        let shortage = match with_relief(|| check_room(&mut ledger(), &from, MemoryKind::Host, 0)) {
            Err(Denial::Short(shortage)) => shortage,
            outcome => return outcome,
        };
        let (full, limit) = (shortage.node.level(MemoryKind::Host), shortage.figures.limit());
        let needed = shortage.figures.pressure().needed_bytes();
        let excess = || (-full.room(full.account.totals())).clamp(0, needed.into()) as u64;
        if !running::spares(node, &shortage.node, excess, limit / SPARED_SHARE) {
            return Err(Denial::Short(shortage));
        }
        let Some(above) = &shortage.node.parent else { return Ok(()) };
        from = Arc::clone(above);
    }
}
