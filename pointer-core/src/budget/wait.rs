//! Waiting for room, blocking or async.

use std::fmt;
use std::future::Future;
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::credit::Pool;
use super::ledger::{Denial, ledger};
use super::pressure::with_relief;
use super::request::{Receipt, Request};
use super::stacks::{self, Sample};
use super::waiters::Ticket;
use super::{Budget, Reservation};
use crate::base::error::{Error, Result};
use crate::base::refusal::MemoryKind;
use crate::base::timer::Alarm;

impl Budget {
    /// Like [`reserve`](Self::reserve), but blocks for up to `timeout` until there is room.
    ///
    /// Waiters are served in order of arrival. Bytes freed meanwhile are set aside for the first,
    /// so small requests cannot starve a large one. A request above a limit fails at once.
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
    /// The timeout runs from this call, and the place in the queue from the first poll. Dropping
    /// the future cancels the wait and gives back whatever was set aside for it.
    #[track_caller]
    pub fn reserve_async(&self, kind: MemoryKind, bytes: u64, timeout: Duration) -> Reserve {
        let request = Request::new(self.id(), kind, bytes, Location::caller());
        Reserve {
            budget: self.clone(),
            request,
            sample: stacks::is_due(&request).then(|| stacks::take_due(&request)).flatten(),
            deadline: Instant::now().checked_add(timeout),
            stage: Stage::New,
            alarm: None,
        }
    }
}

/// The future of [`Budget::reserve_async`].
#[must_use = "futures do nothing unless polled"]
pub struct Reserve {
    budget: Budget,
    request: Request,
    sample: Option<Sample>,
    deadline: Option<Instant>,
    stage: Stage,
    alarm: Option<Alarm>,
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
            (self.stage, self.alarm) = (Stage::Done, None);
        }
        if let Poll::Ready(Err(error)) = &outcome {
            crate::base::events::refused(error);
        }
        outcome.map_ok(|receipt| Reservation::from_parts(receipt, self.request.bytes))
    }

    fn start(&mut self, waker: &Waker) -> Poll<Result<Receipt>> {
        match with_relief(|| ledger().charge(&self.request, Pool::Credit, self.sample.as_ref())) {
            Ok(receipt) => Poll::Ready(Ok(receipt)),
            Err(Denial::Final(error)) => Poll::Ready(Err(error)),
            Err(Denial::Short(_)) => {
                let ticket = ledger().start_wait(self.request, self.sample.take());
                self.stage = Stage::Queued(ticket);
                self.check(ticket, waker)
            }
        }
    }

    fn check(&self, ticket: Ticket, waker: &Waker) -> Poll<Result<Receipt>> {
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Poll::Ready(ledger().time_out_wait(ticket));
        }
        let mut waker = Some(waker.clone());
        let outcome = ledger().poll_wait(ticket, &mut waker);
        if outcome.is_pending() {
            // If this makes room, the waker that was just left is woken.
            let _ = with_relief(|| ledger().check_not_behind_cache(ticket));
        }
        outcome
    }
}

impl Future for Reserve {
    type Output = Result<Reservation>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let outcome = self.advance(context.waker());
        if let (Poll::Pending, Some(deadline)) = (&outcome, self.deadline) {
            self.alarm = Some(Alarm::set(deadline, context.waker().clone())?);
        }
        outcome
    }
}

impl Drop for Reserve {
    fn drop(&mut self) {
        if let Stage::Queued(ticket) = self.stage {
            let outcome = ledger().end_wait(ticket);
            if let Some(Ok(receipt)) = outcome {
                drop(Reservation::from_parts(receipt, self.request.bytes));
            }
        }
    }
}

impl fmt::Debug for Reserve {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut f = f.debug_struct("Reserve");
        f.field("budget", &self.budget).field("bytes", &self.request.bytes);
        f.field("stage", &self.stage).finish_non_exhaustive()
    }
}
