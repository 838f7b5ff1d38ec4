//! Entering the ledger, and serving the waiters on leaving it.

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::task::Waker;

use super::waiters;
use crate::base::faults::{contain, report};
use crate::base::fork::{Enrolment, Freeze, Thaw};
use crate::budget::ledger::gate;
use crate::budget::ledger::visit::Visit;
use crate::budget::meter::Bookkeeping;

/// A [`Visit`] with the steps that end it. Dropping this value first serves the waiters of the
/// accounts that the visit stirred, then leaves the ledger, and then wakes those waiters.
///
/// A thread has one such value at a time. While the value lives, the thread must run no user code
/// and take no `Global` lock. A `fork` takes those locks and waits for all visits to end, so it
/// would deadlock with a visit that waits for one of the locks.
pub(crate) struct OpenLedger(Option<(Visit, Bookkeeping)>);

pub(crate) fn ledger() -> OpenLedger {
    protect_from_fork();
    let bookkeeping = Bookkeeping::begin();
    OpenLedger(Some((Visit::begin(), bookkeeping)))
}

impl OpenLedger {
    /// Ends the visit, but does not wake the served waiters yet. A caller that holds a lock of its
    /// own drops the result after unlocking.
    pub(crate) fn end(mut self) -> Served {
        self.serve()
    }

    fn serve(&mut self) -> Served {
        let wakers = self.0.take().and_then(|(mut visit, _bookkeeping)| {
            waiters::serve_stirred(&mut visit);
            Some(visit.to_wake).filter(|wakers| !wakers.is_empty())
        });
        Served(ManuallyDrop::new(wakers))
    }
}

impl Deref for OpenLedger {
    type Target = Visit;

    fn deref(&self) -> &Visit {
        &self.0.as_ref().expect("the visit lasts until the ledger is left").0
    }
}

impl DerefMut for OpenLedger {
    fn deref_mut(&mut self) -> &mut Visit {
        &mut self.0.as_mut().expect("the visit lasts until the ledger is left").0
    }
}

impl Drop for OpenLedger {
    fn drop(&mut self) {
        self.serve();
    }
}

/// Waiters that were served. Dropping this wakes them, which runs user code.
#[derive(Debug, Default)]
pub struct Served(ManuallyDrop<Option<Vec<Waker>>>);

impl Drop for Served {
    // Nearly always there is no waker. With `ManuallyDrop` the compiler adds no call to drop the
    // field, so that case costs one inlined test.
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        fn wake(wakers: Vec<Waker>) {
            wakers.into_iter().for_each(|waker| report(contain("a waker", || waker.wake())));
        }
        if let Some(wakers) = self.0.take() {
            wake(wakers);
        }
    }
}

#[inline]
fn protect_from_fork() {
    struct WholeLedger;

    impl Freeze for WholeLedger {
        fn freeze(&'static self) -> Thaw {
            gate::shut();
            Box::new(|is_child| {
                gate::reopen(is_child);
                if is_child {
                    waiters::abandon_all(&mut Visit::begin());
                }
            })
        }
    }

    static ENROLMENT: Enrolment = Enrolment::new();
    ENROLMENT.ensure(&WholeLedger);
}
