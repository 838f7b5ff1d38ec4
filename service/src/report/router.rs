//! The operator's endpoints.

use axum::Router;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use super::{Report, Snapshot, prometheus_text};

/// An axum router with all that an operator looks at.
///
/// **The answers name tenants and source files. Serve them on a private port.**
///
/// | Path | Answer |
/// |---|---|
/// | `/` | the [page](Report::to_html) |
/// | `/report` | the report as a table |
/// | `/report.json` | the report as [JSON](Report::to_json) |
/// | `/heap` | the [heap profile](Snapshot::to_pprof) |
/// | `/metrics` | the [metrics](prometheus_text) |
///
/// ```
/// # use pointer_service as natptr;
/// let operator: axum::Router = axum::Router::new().nest("/memory", natptr::report::router());
/// ```
pub fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    // Scrapes have a semaphore of their own, so that none waits for a report that is loading
    // symbols.
    static REPORTS: Semaphore = Semaphore::const_new(1);
    static SCRAPES: Semaphore = Semaphore::const_new(1);
    Router::new()
        .route(
            "/",
            endpoint(&REPORTS, "text/html; charset=utf-8", || Report::take().to_html().into()),
        )
        .route(
            "/report",
            endpoint(&REPORTS, "text/plain; charset=utf-8", || Report::take().to_string().into()),
        )
        .route(
            "/report.json",
            endpoint(&REPORTS, "application/json", || Report::take().to_json().into()),
        )
        .route(
            "/heap",
            endpoint(&REPORTS, "application/octet-stream", || Snapshot::take().to_pprof()),
        )
        .route(
            "/metrics",
            endpoint(&SCRAPES, "text/plain; version=0.0.4; charset=utf-8", || {
                prometheus_text().into()
            }),
        )
}

/// Requests take turns, so that many at once need no more memory to render than one.
fn endpoint<S: Clone + Send + Sync + 'static>(
    turns: &'static Semaphore,
    content_type: &'static str,
    render: fn() -> Vec<u8>,
) -> MethodRouter<S> {
    get(move || async move {
        let turn = turns.acquire().await;
        let render = move || -> Response {
            let _until_rendered = turn;
            let headers = [
                (CONTENT_TYPE, content_type),
                (X_CONTENT_TYPE_OPTIONS, "nosniff"),
                (CACHE_CONTROL, "no-store"),
            ];
            (headers, render()).into_response()
        };
        let Ok(runtime) = Handle::try_current() else { return render() };
        let failed =
            |error| (StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")).into_response();
        runtime.spawn_blocking(render).await.unwrap_or_else(failed)
    })
}
