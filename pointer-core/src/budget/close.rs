//! Closing a budget, and checking it for leaks.

use super::admission::open_ledger::ledger;
use super::admission::ranking::largest_charges;
use super::admission::shortage::Balance;
use super::admission::{bookings, waiters};
use super::handle::Budget;
use crate::base::deferred::deallocate_references;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::refusal::TopHolder;

impl Budget {
    /// Checks that no allocation or reservation is charged to this budget or below it, once
    /// deferred frees have run. Heap allocations do not count, since libraries keep some for good.
    ///
    /// # Errors
    /// [`ErrorKind::Leaked`](crate::ErrorKind::Leaked), naming the bytes and their largest holders.
    pub fn check_leaks(&self) -> Result<()> {
        self.find_leaks().or_else(|_| {
            deallocate_references();
            self.find_leaks()
        })
    }

    /// Refuses all later charges to this budget and those below it, and fails the callers that wait
    /// for room in them. [`get_or_create`](Self::get_or_create) no longer finds the budget by its
    /// name. Closing frees no memory.
    ///
    /// # Errors
    /// The error of [`check_leaks`](Self::check_leaks), in which case the budget is still closed.
    /// The root cannot be closed.
    pub fn close(&self) -> Result<()> {
        let Some(node) = self.0.node_unless_root() else {
            return Err(Error::invalid("the root budget cannot be closed"));
        };
        let mut ledger = ledger();
        bookings::close(&mut ledger, node);
        waiters::fail_all_below(&mut ledger, node);
        drop(ledger);
        self.check_leaks()
    }

    fn find_leaks(&self) -> Result<()> {
        let (node, mut ledger) = (self.node(), ledger());
        let leaks = node.levels().filter_map(|level| {
            let balance =
                Some(Balance::exact(&mut ledger, level)).filter(|it| it.totals.count > 0)?;
            let (kind, bytes, count) =
                (level.account.kind, balance.charged(), balance.totals.count);
            let holders = largest_charges(node, kind).into_iter();
            let holders: String =
                holders.map(|TopHolder { name, bytes }| format!(", {bytes} at {name:?}")).collect();
            Some(format!("{bytes} bytes of {kind} memory in {count} allocations{holders}"))
        });
        match leaks.collect::<Vec<_>>().join("; ") {
            none if none.is_empty() => Ok(()),
            leaks => Err(Error::new(
                ErrorKind::Leaked,
                format!("budget {:?} still holds {leaks}", node.path()),
            )),
        }
    }
}
