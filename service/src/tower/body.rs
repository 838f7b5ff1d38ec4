//! The bodies of a request and of its response, inside the request's budget.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BufMut, Bytes};
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

use pointer_core::Budget;
use pointer_core::extend::service::TaskBudgets;

type BoxError = Box<dyn std::error::Error + Send + Sync>;
type Polled = Poll<Option<Result<Frame<Bytes>, BoxError>>>;

pin_project! {
    /// A request's body, whose parts are charged to the request's budget. It fails once that budget
    /// is overdrawn.
    #[derive(Debug)]
    pub struct RequestBody<B> {
        #[pin]
        inner: B,
        budget: Budget,
    }
}

impl<B> RequestBody<B> {
    pub(super) fn new(inner: B, budget: &Budget) -> Self {
        Self { inner, budget: budget.clone() }
    }
}

impl<B: Body<Error: Into<BoxError>>> Body for RequestBody<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Polled {
        let this = self.project();
        let Some(frame) = ready!(this.inner.poll_frame(context)) else { return Poll::Ready(None) };
        // The server allocated these bytes before it knew the tenant, so they are charged to
        // another budget. Copy them inside the request's budget, which charges the copy to the
        // tenant.
        let _entered = this.budget.enter();
        let frame = frame.map_err(Into::into)?.map_data(|data| {
            let mut copy = Vec::with_capacity(data.remaining());
            copy.put(data);
            copy.into()
        });
        Poll::Ready(Some(this.budget.check().map(|()| frame).map_err(Into::into)))
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}

pin_project! {
    /// A response's body, which is made inside the request's budget.
    ///
    /// A body that has more to come fails once that budget is overdrawn. The status has been sent
    /// by then, so the client sees the response break off.
    pub struct ResponseBody<B> {
        #[pin]
        source: Source<B>,
    }
}

pin_project! {
    #[project = PinnedSource]
    enum Source<B> {
        Handler {
            #[pin]
            inner: B,
            entered: TaskBudgets,
            budget: Budget,
        },
        Text {
            rest: Bytes,
        },
    }
}

impl<B> ResponseBody<B> {
    pub(super) fn new(inner: B, budget: &Budget) -> Self {
        let entered = TaskBudgets::new(budget);
        Self { source: Source::Handler { inner, entered, budget: budget.clone() } }
    }

    pub(super) fn text(text: &'static str) -> Self {
        Self { source: Source::Text { rest: text.into() } }
    }
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>>> Body for ResponseBody<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Polled {
        match self.project().source.project() {
            PinnedSource::Handler { mut inner, entered, budget } => {
                let polled = entered.install(|| inner.as_mut().poll_frame(context));
                // Stopping a body that is complete would save nothing.
                if !matches!(polled, Poll::Ready(None)) && !inner.is_end_stream() {
                    budget.check()?;
                }
                polled.map_err(Into::into)
            }
            PinnedSource::Text { rest } => {
                Poll::Ready((!rest.is_empty()).then(|| Ok(Frame::data(std::mem::take(rest)))))
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.source {
            Source::Handler { inner, .. } => inner.is_end_stream(),
            Source::Text { rest } => rest.is_empty(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.source {
            Source::Handler { inner, .. } => inner.size_hint(),
            Source::Text { rest } => SizeHint::with_exact(rest.len() as u64),
        }
    }
}

impl<B> fmt::Debug for ResponseBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}
