//! The way into the ledger, and what has to happen on the way out.

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::task::Waker;

use super::waiters;
use crate::base::faults::{contain, report};
use crate::base::fork::{Enrolment, Freeze, Thaw};
use crate::budget::ledger::cut::Turn;
use crate::budget::ledger::gate;
use crate::budget::ledger::visit::Visit;
use crate::budget::meter::Bookkeeping;

/// A [`Visit`] that ends by serving the waiters that it stirred, and then wakes them.
///
/// A thread has one at a time. While it lives, the thread runs no user code and takes no `Global`
/// lock, because a `fork` waits for the visit while it holds those locks.
pub(crate) struct LedgerGuard(Option<(Visit, Bookkeeping)>);

pub(crate) fn ledger() -> LedgerGuard {
    protect_from_fork();
    let bookkeeping = Bookkeeping::begin();
    LedgerGuard(Some((Visit::begin(), bookkeeping)))
}

/// Waits for the right to hold the figures still. Take it before [`ledger`], as a `fork` does.
pub(crate) fn turn_to_cut() -> Turn {
    protect_from_fork();
    Turn::wait()
}

impl LedgerGuard {
    /// Ends the visit, and leaves the waking to the caller, who may hold a lock of its own.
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

impl Deref for LedgerGuard {
    type Target = Visit;

    fn deref(&self) -> &Visit {
        &self.0.as_ref().expect("the visit lasts as long as its guard").0
    }
}

impl DerefMut for LedgerGuard {
    fn deref_mut(&mut self) -> &mut Visit {
        &mut self.0.as_mut().expect("the visit lasts as long as its guard").0
    }
}

impl Drop for LedgerGuard {
    fn drop(&mut self) {
        self.serve();
    }
}

/// Waiters that were served. Dropping this wakes them, which runs user code.
#[derive(Debug, Default)]
pub struct Served(ManuallyDrop<Option<Vec<Waker>>>);

impl Drop for Served {
    // Nearly always there is nobody, which `ManuallyDrop` lets this find out without a call.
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
            let turn = Turn::wait();
            gate::shut();
            Box::new(move |is_child| {
                gate::reopen(is_child);
                drop(turn);
                if is_child {
                    waiters::abandon_all(&mut Visit::begin());
                }
            })
        }
    }

    static ENROLMENT: Enrolment = Enrolment::new();
    ENROLMENT.ensure(&WholeLedger);
}
