//! What the operator calls. The answers name tenants, so a real service keeps them on a private port.

use std::sync::{Arc, Mutex, PoisonError};

use axum::Router;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get};
use metrics_exporter_prometheus::{BuildError, PrometheusBuilder};
use natptr::report::{MetricsPublisher, Report, Snapshot};

const TEXT: &str = "text/plain; charset=utf-8";

pub fn routes() -> Result<Router, BuildError> {
    let exporter = PrometheusBuilder::new().install_recorder()?;
    let publisher = Arc::new(Mutex::new(MetricsPublisher::new()));
    let metrics = move || {
        publisher.lock().unwrap_or_else(PoisonError::into_inner).publish();
        exporter.render()
    };
    Ok(Router::new()
        .route("/cache", delete(async || crate::work::cache().clear()))
        .route("/leak", delete(async || crate::leaks::planted().clear()))
        .route("/metrics", get(|| reply("text/plain; version=0.0.4; charset=utf-8", metrics)))
        .route("/report", get(|| reply(TEXT, || Report::take().to_string())))
        .route("/report.json", get(|| reply("application/json", || Report::take().to_json())))
        .route("/heap", get(|| reply("application/octet-stream", || Snapshot::take().to_pprof()))))
}

/// Renders off the worker threads, because a snapshot may read the program's symbols.
async fn reply<B: IntoResponse + Send + 'static>(
    content_type: &'static str,
    render: impl FnOnce() -> B + Send + 'static,
) -> Response {
    match tokio::task::spawn_blocking(render).await {
        Ok(body) => ([(CONTENT_TYPE, content_type)], body).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")).into_response(),
    }
}
