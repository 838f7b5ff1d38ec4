//! The body of a request, inside the request's budget.

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::{Buf, BufMut, Bytes};
use http_body::{Body, Frame, SizeHint};
use pointer_core::Budget;
use pointer_core::extend::service::Wakeup;

pub(super) type BoxError = Box<dyn std::error::Error + Send + Sync>;
pub(super) type Polled = Poll<Option<Result<Frame<Bytes>, BoxError>>>;

/// How much of a refused request's body is read and dropped, and for how long.
const MOST_DRAINED_BYTES: u64 = 16 << 20;
const LONGEST_DRAIN: Duration = Duration::from_secs(1);

/// A request's body, whose parts are charged to the request's budget. It fails once that budget's
/// check does.
pub struct RequestBody<B> {
    upload: Upload<B>,
    budget: Budget,
}

/// A body that the handler and the layer share, so that the layer still has it after a refusal.
pub(super) struct Upload<B>(Arc<Mutex<Progress<B>>>);

struct Progress<B> {
    body: Pin<Box<B>>,
    read_bytes: u64,
    has_ended: bool,
    drain: Option<(Instant, u64, Wakeup)>,
}

impl<B: Body> Upload<B> {
    pub(super) fn new(body: B) -> Self {
        let progress =
            Progress { body: Box::pin(body), read_bytes: 0, has_ended: false, drain: None };
        Self(Arc::new(Mutex::new(progress)))
    }

    pub(super) fn body_in(&self, budget: &Budget) -> RequestBody<B> {
        RequestBody { upload: Self(Arc::clone(&self.0)), budget: budget.clone() }
    }

    fn lock(&self) -> MutexGuard<'_, Progress<B>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn read_bytes(&self) -> u64 {
        self.lock().read_bytes
    }

    /// Reads and drops the rest. Many clients read no answer before they have sent everything, and
    /// would otherwise see a broken connection in place of the refusal.
    pub(super) fn poll_drain(&self, context: &mut Context<'_>) -> Poll<()> {
        // A task that the handler spawned may still be reading, and must not lose a part.
        if Arc::strong_count(&self.0) > 1 {
            return Poll::Ready(());
        }
        let mut progress = self.lock();
        let first = || (Instant::now() + LONGEST_DRAIN, progress.read_bytes + MOST_DRAINED_BYTES);
        let (until, most_bytes) = progress.drain.as_ref().map_or_else(first, |it| (it.0, it.1));
        while progress.read_bytes < most_bytes && Instant::now() < until {
            match progress.poll_frame(context) {
                Poll::Ready(Some(Ok(_))) => {}
                Poll::Ready(_) => break,
                Poll::Pending => {
                    let Ok(wakeup) = Wakeup::set(until, context.waker().clone()) else { break };
                    progress.drain = Some((until, most_bytes, wakeup));
                    return Poll::Pending;
                }
            }
        }
        progress.drain = None;
        Poll::Ready(())
    }
}

impl<B: Body> Progress<B> {
    #[allow(clippy::type_complexity)]
    fn poll_frame(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let frame =
            if self.has_ended { None } else { ready!(self.body.as_mut().poll_frame(context)) };
        match &frame {
            Some(Ok(frame)) => self.read_bytes += frame.data_ref().map_or(0, Buf::remaining) as u64,
            _ => self.has_ended = true,
        }
        Poll::Ready(frame)
    }
}

impl<B: Body<Error: Into<BoxError>>> Body for RequestBody<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Polled {
        let Some(frame) = ready!(self.upload.lock().poll_frame(context)) else {
            return Poll::Ready(None);
        };
        // The server allocated these bytes before it knew the tenant, so they are charged to
        // another budget. Copy them inside the request's budget, which charges the copy to the
        // tenant.
        let _entered = self.budget.enter();
        let frame = frame.map_err(Into::into)?.map_data(|data| {
            let mut copy = Vec::with_capacity(data.remaining());
            copy.put(data);
            copy.into()
        });
        Poll::Ready(Some(self.budget.check().map(|()| frame).map_err(Into::into)))
    }

    fn is_end_stream(&self) -> bool {
        self.upload.lock().body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.upload.lock().body.size_hint()
    }
}

impl<B> fmt::Debug for RequestBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestBody").field("budget", &self.budget).finish_non_exhaustive()
    }
}
