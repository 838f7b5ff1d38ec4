//! The service that runs each request in a budget of its own.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use http::header::{CONTENT_TYPE, HeaderValue};
use http::request::Parts;
use http::{Request, Response, StatusCode};
use pin_project_lite::pin_project;
use pointer_core::extend::service::Observed;
use pointer_core::{Budget, Error, ErrorKind};
use tower_service::Service;

use super::body::{RequestBody, ResponseBody};
use super::tenants::Tenants;
use crate::task::{FutureExt, WithinBudget};

pub(super) type TenantOf = dyn Fn(&Parts) -> Option<String> + Send + Sync;

/// The service of a [`BudgetLayer`](super::BudgetLayer).
#[derive(Clone)]
pub struct BudgetService<S> {
    pub(super) inner: S,
    pub(super) tenant_of: Arc<TenantOf>,
    pub(super) tenants: Arc<Tenants>,
}

impl<S, In, Out> Service<Request<In>> for BudgetService<S>
where
    S: Service<Request<RequestBody<In>>, Response = Response<Out>>,
{
    type Response = Response<ResponseBody<Out>>;
    type Error = S::Error;
    type Future = ResponseFuture<S::Future>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let (parts, body) = request.into_parts();
        let budget = self.tenants.request_budget((self.tenant_of)(&parts).as_deref());
        let stage = match budget.and_then(|budget| budget.check().map(|()| budget)) {
            Ok(budget) => {
                let _entered = budget.enter();
                let answer =
                    self.inner.call(Request::from_parts(parts, RequestBody::new(body, &budget)));
                Stage::Running { answer: answer.within_budget(&budget), budget: budget.clone() }
            }
            Err(error) => Stage::Refused { error },
        };
        ResponseFuture { stage }
    }
}

pin_project! {
    /// The future of a [`BudgetService`].
    #[must_use = "futures do nothing unless polled"]
    pub struct ResponseFuture<F> {
        #[pin]
        stage: Stage<F>,
    }
}

pin_project! {
    #[project = PinnedStage]
    enum Stage<F> {
        Running {
            #[pin]
            answer: WithinBudget<F>,
            budget: Budget,
        },
        Refused {
            error: Error,
        },
    }
}

impl<F: Future<Output = Result<Response<Out>, E>>, Out, E> Future for ResponseFuture<F> {
    type Output = Result<Response<ResponseBody<Out>>, E>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let (answer, budget) = match self.project().stage.project() {
            PinnedStage::Running { answer, budget } => (ready!(answer.poll(context)), budget),
            PinnedStage::Refused { error } => return Poll::Ready(Ok(refusal(error.clone()))),
        };
        let has_failed = |answer: &Result<Response<Out>, E>| {
            answer
                .as_ref()
                .ok()
                .is_none_or(|it| it.status().is_client_error() || it.status().is_server_error())
        };
        Poll::Ready(match answer {
            Err(error) => Ok(refusal(error)),
            Ok(answer) if has_failed(&answer) && has_met_a_refusal(budget) => {
                let message =
                    format!("a request in {:?} failed after a refusal of memory", budget.path());
                Ok(refusal(Error::new(ErrorKind::LimitExceeded, message)))
            }
            Ok(answer) => {
                answer.map(|response| response.map(|body| ResponseBody::new(body, budget)))
            }
        })
    }
}

fn has_met_a_refusal(request: &Budget) -> bool {
    let request = Observed::new(request);
    request.kinds().any(|kind| request.refusals(kind).iter().any(|&count| count > 0))
}

fn refusal<Out>(error: Error) -> Response<ResponseBody<Out>> {
    let mut response = Response::new(ResponseBody::text("not enough memory for this request\n"));
    *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response.extensions_mut().insert(error);
    response
}

impl<S: fmt::Debug> fmt::Debug for BudgetService<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BudgetService").field("inner", &self.inner).finish_non_exhaustive()
    }
}

impl<F> fmt::Debug for ResponseFuture<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
