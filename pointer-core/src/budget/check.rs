//! `Budget::check`, by which running work learns that its budget is overdrawn.

use super::admission::open_ledger::ledger;
use super::admission::physical;
use super::admission::refusal::refuse;
use super::admission::relief::with_relief;
use super::admission::shortage::check_room;
use super::handle::Budget;
use super::ledger::tree::{Flag, Node};
use crate::base::error::Result;
use crate::base::refusal::MemoryKind;

impl Budget {
    /// Fails while this budget, or one above it, holds more host memory than its limit allows.
    ///
    /// It also fails while the process is short of physical memory and this budget's tenant holds
    /// the most.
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
        with_relief(|| check_room(&mut ledger(), node, MemoryKind::Host, 0))
            .and_then(|()| physical::stop_offender(node, MemoryKind::Host, 0))
            .map_err(|denial| refuse(node, denial))?;
        // A blamed budget does not remember that the check passed. The process can run short of
        // physical memory again without a new alarm, so each of that budget's checks must measure.
        if !node.is_under(Flag::Blamed) {
            node.checked_at.set(alarms);
        }
        Ok(())
    }
}
