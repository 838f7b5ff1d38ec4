//! What the tenants call. It is ordinary code, and any of these routes could kill a plain service.

mod blocking;
mod grpc;
mod json;
pub mod state;
mod streams;

use axum::Router;
use axum::routing::get;

pub fn routes() -> Router {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .merge(json::routes())
        .merge(state::routes())
        .merge(streams::routes())
        .merge(grpc::routes())
        .merge(blocking::routes(|job| crate::spawn_blocking(job)))
        // The same work, outside any budget.
        .nest("/plain", blocking::routes(|job| tokio::task::spawn_blocking(job)))
}
