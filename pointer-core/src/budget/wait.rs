//! Waiting for room, in a thread or in a task.

use std::fmt;
use std::future::Future;
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::admission::bookings::{self, Claim};
use super::admission::open_ledger::ledger;
use super::admission::refusal::refuse_quietly;
use super::admission::relief::{BRIEF, with_steps};
use super::admission::request::Request;
use super::admission::shortage::{Balance, Denial, Shortage, check_room};
use super::admission::waiters::{self, Outcome, Ticket};
use super::admission::{heap_watch, physical, stacks};
use super::credit::wallets::Fund;
use super::handle::Budget;
use super::ledger::receipt::Receipt;
use super::ledger::tree::Node;
use super::reservation::Reservation;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::refusal::{MemoryKind, Reason};
use crate::base::timer::Wakeup;

impl Budget {
    /// Like [`reserve`](Self::reserve), but waits for up to `timeout` until there is room.
    ///
    /// Waiters are served in order of arrival. Bytes that are freed meanwhile are set aside for the
    /// first waiter, so small requests cannot starve a large one. A request that is larger than a
    /// limit fails at once.
    ///
    /// # Errors
    /// [`ErrorKind::TimedOut`](crate::ErrorKind::TimedOut), with the figures of a refusal.
    #[track_caller]
    pub fn reserve_timeout(
        &self,
        kind: MemoryKind,
        bytes: u64,
        timeout: Duration,
    ) -> Result<Reservation> {
        struct Unpark(Thread);

        impl Wake for Unpark {
            fn wake(self: Arc<Self>) {
                self.0.unpark();
            }
        }

        let mut wait = self.reserve_async(kind, bytes, timeout);
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        loop {
            match (wait.advance(&waker), wait.deadline) {
                (Poll::Ready(outcome), _) => return outcome,
                (_, Some(end)) => {
                    thread::park_timeout(end.saturating_duration_since(Instant::now()))
                }
                (_, None) => thread::park(),
            }
        }
    }

    /// The async form of [`reserve_timeout`](Self::reserve_timeout), for any executor.
    ///
    /// The timeout starts with this call. The future takes its place among the waiters at its first
    /// poll. Dropping the future cancels the wait and gives back whatever was set aside for it.
    #[track_caller]
    pub fn reserve_async(&self, kind: MemoryKind, bytes: u64, timeout: Duration) -> Reserve {
        let request = Request::new(self.payer(), kind, bytes, Location::caller());
        let sample = stacks::count_and_take(&request);
        Reserve {
            budget: self.clone(),
            claim: request.into_claim(sample),
            deadline: Instant::now().checked_add(timeout),
            stage: Stage::New,
            wakeup: None,
        }
    }
}

/// The future of [`Budget::reserve_async`].
#[must_use = "futures do nothing unless polled"]
pub struct Reserve {
    budget: Budget,
    claim: Claim,
    deadline: Option<Instant>,
    stage: Stage,
    wakeup: Option<Wakeup>,
}

#[derive(Clone, Copy, Debug)]
enum Stage {
    New,
    Queued(Ticket),
    Done,
}

impl Reserve {
    fn advance(&mut self, waker: &Waker) -> Poll<Result<Reservation>> {
        let outcome = match self.stage {
            Stage::New => self.start(waker),
            Stage::Queued(ticket) => self.check(ticket, waker),
            Stage::Done => Poll::Ready(Err(Error::invalid("this wait has already ended"))),
        };
        if outcome.is_ready() {
            (self.stage, self.wakeup) = (Stage::Done, None);
        }
        if let Poll::Ready(Err(error)) = &outcome {
            crate::base::events::refused(error);
        }
        outcome.map_ok(|receipt| Reservation::from_parts(receipt, self.claim.bytes))
    }

    fn start(&mut self, waker: &Waker) -> Poll<Result<Receipt>> {
        let Claim { node, kind, bytes, .. } = &self.claim;
        // Test the physical limit only if the budget has room now. If the caller has to wait, the
        // process may have more free memory by the time that the wait ends.
        let need_not_wait = !cfg!(loom) && check_room(&mut ledger(), node, *kind, *bytes).is_ok();
        if need_not_wait && let Err(denial) = physical::stop_offender(node, *kind, *bytes) {
            return Poll::Ready(Err(denial.into_error(node)));
        }
        match with_steps(BRIEF, || bookings::charge(&mut ledger(), &self.claim, Fund::Credit)) {
            Ok(receipt) => Poll::Ready(Ok(receipt)),
            Err(Denial::Final(error)) => Poll::Ready(Err(error)),
            Err(Denial::Short(_)) => {
                let ticket = waiters::start(&mut ledger(), &self.claim)?;
                self.stage = Stage::Queued(ticket);
                heap_watch::start(self.claim.kind);
                self.check(ticket, waker)
            }
        }
    }

    fn check(&self, ticket: Ticket, waker: &Waker) -> Poll<Result<Receipt>> {
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
            && let Some(shortage) = self.shortage_in_the_way(ticket, |_| true)
        {
            // `shortage` was read before the wait ends, so it still shows the bytes that were set
            // aside for this wait.
            let outcome = waiters::end(&mut ledger(), ticket);
            return Poll::Ready(
                outcome.map_or_else(|| Err(self.time_out(shortage)), |it| self.accept(it)),
            );
        }
        let mut waker = Some(waker.clone());
        let outcome = waiters::poll(&mut ledger(), ticket, &mut waker);
        if outcome.is_pending() {
            // Cached spans may be in the way, so have the cache free them. If that makes room, the
            // waker that `waiters::poll` has just stored is woken.
            let _ = with_steps(BRIEF, || self.check_not_behind_cache(ticket));
        }
        outcome.map(|outcome| self.accept(outcome))
    }

    fn accept(&self, outcome: Outcome) -> Result<Receipt> {
        match outcome {
            Outcome::Granted(receipt) => Ok(receipt),
            Outcome::Hopeless(node) => {
                Err(refuse_quietly(&self.claim.node, Reason::Limit, self.shortage_at(&node)))
            }
            Outcome::Failed(error) => Err(error),
        }
    }

    /// Fails while the account that holds up this wait has cached bytes. The failure makes relief
    /// drain the cache.
    fn check_not_behind_cache(&self, ticket: Ticket) -> Result<(), Denial> {
        let has_cache = |node: &Arc<Node>| node.level(self.claim.kind).account.cached.get() > 0;
        let Some(mut shortage) = self.shortage_in_the_way(ticket, has_cache) else { return Ok(()) };
        // The set-aside bytes are free already and will go to the waiters, so the cache need not
        // free that amount too.
        shortage.figures.set_aside = 0;
        Err(Denial::Short(shortage))
    }

    /// The shortage at the budget that holds up this wait. `None` if the wait has an outcome, or if
    /// `matters` rejects that budget.
    fn shortage_in_the_way(
        &self,
        ticket: Ticket,
        matters: impl Fn(&Arc<Node>) -> bool,
    ) -> Option<Shortage> {
        let obstacle = waiters::obstacle_of(&mut ledger(), ticket);
        obstacle.filter(matters).map(|node| self.shortage_at(&node))
    }

    fn shortage_at(&self, node: &Arc<Node>) -> Shortage {
        let level = node.level(self.claim.kind);
        Balance::exact(&mut ledger(), level).into_shortage(level, self.claim.bytes)
    }

    fn time_out(&self, shortage: Shortage) -> Error {
        refuse_quietly(&self.claim.node, Reason::Timeout, shortage)
            .with_kind(ErrorKind::TimedOut)
            .context("the wait timed out")
    }
}

impl Future for Reserve {
    type Output = Result<Reservation>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let outcome = self.advance(context.waker());
        if let (Poll::Pending, Some(deadline)) = (&outcome, self.deadline) {
            self.wakeup = Some(Wakeup::set(deadline, context.waker().clone())?);
        }
        outcome
    }
}

impl Drop for Reserve {
    fn drop(&mut self) {
        if let Stage::Queued(ticket) = self.stage {
            let outcome = waiters::end(&mut ledger(), ticket);
            if let Some(Outcome::Granted(receipt)) = outcome {
                drop(Reservation::from_parts(receipt, self.claim.bytes));
            }
        }
    }
}

impl fmt::Debug for Reserve {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut f = f.debug_struct("Reserve");
        f.field("budget", &self.budget).field("bytes", &self.claim.bytes);
        f.field("stage", &self.stage).finish_non_exhaustive()
    }
}
