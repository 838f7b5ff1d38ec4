//! The service that runs each request in a budget of its own.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use http::header::EXPECT;
use http::request::Parts;
use http::{Request, Response};
use http_body::Body;
use pin_project_lite::pin_project;
use pointer_core::extend::service::served::held_and_peak;
use pointer_core::extend::service::{Naming, Route};
use pointer_core::{Error, ErrorKind, Result};
use tower_service::Service;

use super::admission::Ticket;
use super::answers::{Protocol, has_met_a_refusal, is_failure};
use super::request_body::{RequestBody, Upload};
use super::response_body::{ResponseBody, is_light};
use super::routes::{Growths, Kind, name_route};
use super::tenants::Tenants;
use crate::task::Task;

pub(super) type TenantOf = dyn Fn(&Parts) -> Option<String> + Send + Sync;

/// What the clones of a layer, and the services made from them, share.
pub(super) struct Shared {
    pub(super) tenant_of: Arc<TenantOf>,
    pub(super) tenants: Tenants,
    pub(super) growths: Growths,
    #[cfg(feature = "governor")]
    pub(super) governor: Option<Arc<crate::governor::Governor>>,
    #[cfg(feature = "governor")]
    pub(super) runtime: std::sync::OnceLock<Option<Arc<tokio::runtime::Handle>>>,
}

/// The service of a [`BudgetLayer`](super::BudgetLayer).
#[derive(Clone)]
pub struct BudgetService<S> {
    pub(super) inner: S,
    pub(super) shared: Arc<Shared>,
}

impl<S, In, Out> Service<Request<In>> for BudgetService<S>
where
    S: Service<Request<RequestBody<In>>, Response = Response<Out>>,
    In: Body,
    Out: Body + Send + 'static,
{
    type Response = Response<ResponseBody<Out>>;
    type Error = S::Error;
    type Future = ResponseFuture<S::Future, In>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let ((parts, body), shared) = (request.into_parts(), Arc::clone(&self.shared));
        let (name, body_bytes) = ((shared.tenant_of)(&parts), body.size_hint().exact());
        let (protocol, sends_on_demand) =
            (Protocol::of(&parts), parts.headers.contains_key(EXPECT));
        #[cfg(feature = "governor")]
        shared.runtime.get_or_init(crate::runtimes::enrol);
        let upload = Upload::new(body);
        let (route_name, naming) = name_route(&parts, protocol.is_grpc());
        let route = Route::named(&route_name, naming);
        let budgets =
            shared.tenants.budgets_for(name.as_deref(), route.unwrap_or_else(Route::others));
        let stage = match budgets.and_then(|budgets| budgets.1.check().map(|()| budgets)) {
            Ok((tenant, budget)) => {
                let kind = shared.growths.kind(&route_name, &parts, body_bytes, name.as_deref());
                let ticket = Ticket::new(tenant, body_bytes.unwrap_or(0));
                let (mut task, request) =
                    (Task::new(&budget), Request::from_parts(parts, upload.body_in(&budget)));
                // A future does nothing until it is polled, which waits for the ticket.
                let answer = task.enter(|| self.inner.call(request));
                Stage::Running {
                    answer,
                    run: Run {
                        task,
                        ticket,
                        kind,
                        unplaced: route.is_none().then_some(route_name),
                        shared,
                    },
                }
            }
            Err(error) => Stage::Refused { error },
        };
        ResponseFuture { stage, upload: Some(upload), protocol, sends_on_demand }
    }
}

pin_project! {
    /// The future of a [`BudgetService`].
    #[must_use = "futures do nothing unless polled"]
    pub struct ResponseFuture<F, In> {
        #[pin]
        stage: Stage<F>,
        upload: Option<Upload<In>>,
        protocol: Protocol,
        // Whether the client sends its body only once the server starts to read.
        sends_on_demand: bool,
    }
}

pin_project! {
    #[project = PinnedStage]
    enum Stage<F> {
        Running { #[pin] answer: F, run: Run },
        Refused { error: Error },
        Answered,
    }
}

/// The ticket is dropped after the task, so that those whom it wakes find the request gone.
struct Run {
    task: Task,
    ticket: Ticket,
    kind: Kind,
    /// The name of a route that has no place yet, and gets one if the service turns out to serve it.
    unplaced: Option<String>,
    shared: Arc<Shared>,
}

impl Run {
    /// The handler's answer, or the refusal that takes its place.
    fn poll<Out: Body, E>(
        &mut self,
        answer: Pin<&mut impl Future<Output = Result<Response<Out>, E>>>,
        is_grpc: bool,
        context: &mut Context<'_>,
    ) -> Poll<Result<Result<Response<Out>, E>>> {
        let known = || self.shared.growths.expected(self.kind);
        ready!(self.ticket.poll(self.task.budget(), known, context.waker()))?;
        let _turn = ready!(self.ticket.poll_turn(context.waker()));
        // A request that has done its work gets its answer, unless the answer holds much. The
        // size of a gRPC answer is unknown, but its body can still end in a refusal.
        let is_light = |answer: &Result<Response<Out>, E>| {
            answer.as_ref().ok().is_none_or(|it| is_grpc || is_light(it.body()))
        };
        let polled = self.task.poll(context, |context| answer.poll(context), is_light);
        let budget = self.task.budget();
        let [_, peak] = held_and_peak(budget);
        if polled.is_pending() {
            self.ticket.note_peak(budget, peak);
        }
        self.shared.growths.learn(self.kind, peak, polled.is_ready());
        let answer = ready!(polled)?;
        if answer.as_ref().ok().is_none_or(is_failure) && has_met_a_refusal(budget) {
            let message =
                format!("a request in {:?} failed after a refusal of memory", budget.path());
            return Poll::Ready(Err(Error::new(ErrorKind::LimitExceeded, message)));
        }
        if let Some(name) =
            self.unplaced.take().filter(|_| !answer.as_ref().ok().is_none_or(is_failure))
        {
            Route::named(&name, Naming::Served);
        }
        Poll::Ready(Ok(answer))
    }
}

impl<F, In, Out, E> Future for ResponseFuture<F, In>
where
    F: Future<Output = Result<Response<Out>, E>>,
    In: Body,
    Out: Body + Send + 'static,
{
    type Output = Result<Response<ResponseBody<Out>>, E>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let mut response = loop {
            match this.stage.as_mut().project() {
                PinnedStage::Running { answer, run } => {
                    match ready!(run.poll(answer, this.protocol.is_grpc(), context)) {
                        Ok(answer) => {
                            let (budget, is_grpc) = (run.task.budget(), this.protocol.is_grpc());
                            break answer?.map(|body| {
                                (body.size_hint().lower(), ResponseBody::new(body, budget, is_grpc))
                            });
                        }
                        Err(error) => this.stage.set(Stage::Refused { error }),
                    }
                }
                PinnedStage::Refused { error } => {
                    let is_sending =
                        |it: &&Upload<In>| !*this.sends_on_demand || it.read_bytes() > 0;
                    if let Some(upload) =
                        this.upload.as_ref().filter(|it| this.protocol.is_http1() && is_sending(it))
                    {
                        ready!(upload.poll_drain(context));
                    }
                    break this
                        .protocol
                        .refusal(error.clone())
                        .map(|text| (0, ResponseBody::text(text)));
                }
                PinnedStage::Answered => return Poll::Pending,
            }
        };
        this.stage.set(Stage::Answered);
        let largest_body =
            this.upload.take().map_or(0, |it| it.read_bytes()).max(response.body().0);
        this.protocol.free_buffers(&mut response, largest_body);
        Poll::Ready(Ok(response.map(|(_, body)| body)))
    }
}

impl<S: fmt::Debug> fmt::Debug for BudgetService<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BudgetService").field("inner", &self.inner).finish_non_exhaustive()
    }
}

impl<F, In> fmt::Debug for ResponseFuture<F, In> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
