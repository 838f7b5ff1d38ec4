//! The body of a response, inside the request's budget.

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Context, Poll, Wake, Waker, ready};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;
use pointer_core::extend::service::served::Sleeper;
use pointer_core::{Budget, Error};
use tokio::runtime::Handle;

use super::answers::{grpc_refusal, has_grpc_error, has_met_a_refusal};
use super::request_body::{BoxError, Polled};
use crate::task::Task;

pin_project! {
    /// A response's body, which is made inside the request's budget.
    ///
    /// A body that has more to come fails once that budget's check does. The status has been sent by
    /// then, so the client sees the response break off. A gRPC stream ends with its own status instead.
    pub struct ResponseBody<B> {
        #[pin]
        source: Source<B>,
    }
}

pin_project! {
    #[project = PinnedSource]
    enum Source<B> {
        /// It is small, and has an exact size.
        Light { #[pin] inner: B, task: Task },
        Stoppable { stream: Arc<Mutex<Stream<B>>> },
        Text { rest: Bytes },
    }
}

/// A server does not poll a body while its client is not reading. Whatever feeds the body can go on
/// growing, so such a body has to be within reach of a waker, which drops it.
struct Stream<B> {
    inner: Option<Pin<Box<B>>>,
    /// Why `inner` was dropped, until the server has been told.
    stop: Option<Error>,
    task: Task,
    sleeper: Sleeper,
    server: Option<Waker>,
    is_grpc: bool,
}

fn lock<B>(stream: &Mutex<Stream<B>>) -> MutexGuard<'_, Stream<B>> {
    stream.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Stopper<B>(Weak<Mutex<Stream<B>>>, Handle);

impl<B: Send + 'static> Stopper<B> {
    fn look(self: Arc<Self>) {
        let Some(stream) = self.0.upgrade() else { return };
        let mut stream = lock(&stream);
        if stream.inner.is_none() {
            return;
        }
        stream.sleeper.wait(&Waker::from(self));
        if let Err(error) = stream.task.budget().check() {
            (stream.inner, stream.stop) = (None, Some(error));
            stream.server.take().into_iter().for_each(Waker::wake);
        }
    }
}

impl<B: Send + 'static> Wake for Stopper<B> {
    fn wake(self: Arc<Self>) {
        // A check and a drop run user code, which may need its runtime.
        self.1.clone().spawn(async move { self.look() });
    }
}

/// Whether dropping `body` would free next to nothing.
pub(super) fn is_light(body: &impl Body) -> bool {
    body.size_hint().exact().is_some_and(|bytes| bytes <= 64 << 10)
}

impl<B> ResponseBody<B> {
    pub(super) fn new(inner: B, budget: &Budget, is_grpc: bool) -> Self
    where
        B: Body + Send + 'static,
    {
        let task = Task::new(budget);
        if is_light(&inner) && !is_grpc {
            return Self { source: Source::Light { inner, task } };
        }
        let (inner, sleeper) = (Some(Box::pin(inner)), Sleeper::new(budget));
        let stream = Arc::new(Mutex::new(Stream {
            inner,
            stop: None,
            task,
            sleeper,
            server: None,
            is_grpc,
        }));
        if let Ok(runtime) = Handle::try_current() {
            lock(&stream)
                .sleeper
                .wait(&Waker::from(Arc::new(Stopper(Arc::downgrade(&stream), runtime))));
        }
        Self { source: Source::Stoppable { stream } }
    }

    pub(super) fn text(text: &'static str) -> Self {
        Self { source: Source::Text { rest: text.into() } }
    }
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>>> Stream<B> {
    fn poll_frame(&mut self, context: &mut Context<'_>) -> Polled {
        if let Some(inner) = &mut self.inner {
            self.server = Some(context.waker().clone());
            // Stopping a body that is complete would save nothing.
            let poll = |context: &mut Context<'_>| {
                inner.as_mut().poll_frame(context).map(|it| (it, inner.is_end_stream()))
            };
            match ready!(
                self.task.poll(context, poll, |(frame, is_last)| frame.is_none() || *is_last)
            ) {
                Ok((Some(Ok(frame)), _))
                    if frame.trailers_ref().is_some_and(has_grpc_error)
                        && has_met_a_refusal(self.task.budget()) =>
                {
                    return Poll::Ready(Some(Ok(Frame::trailers(grpc_refusal()))));
                }
                Ok((frame, _)) => return Poll::Ready(frame).map_err(Into::into),
                Err(error) => (self.inner, self.stop) = (None, Some(error)),
            }
        }
        Poll::Ready(self.stop.take().map(|error| match self.is_grpc {
            true => Ok(Frame::trailers(grpc_refusal())),
            false => Err(error.into()),
        }))
    }
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>>> Body for ResponseBody<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Polled {
        match self.project().source.project() {
            PinnedSource::Light { inner, task } => {
                task.enter(|| inner.poll_frame(context)).map_err(Into::into)
            }
            PinnedSource::Stoppable { stream } => lock(stream).poll_frame(context),
            PinnedSource::Text { rest } => {
                Poll::Ready((!rest.is_empty()).then(|| Ok(Frame::data(std::mem::take(rest)))))
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.source {
            Source::Light { inner, .. } => inner.is_end_stream(),
            Source::Stoppable { stream } => {
                let stream = lock(stream);
                stream.inner.as_ref().map_or(stream.stop.is_none(), Body::is_end_stream)
            }
            Source::Text { rest } => rest.is_empty(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.source {
            Source::Light { inner, .. } => inner.size_hint(),
            Source::Stoppable { stream } => {
                lock(stream).inner.as_ref().map(Body::size_hint).unwrap_or_default()
            }
            Source::Text { rest } => SizeHint::with_exact(rest.len() as u64),
        }
    }
}

impl<B> fmt::Debug for ResponseBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}
