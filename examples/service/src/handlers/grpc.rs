//! Two gRPC methods, which take and give a `google.protobuf.UInt64Value`.

use std::hint::black_box;

use axum::Router;
use axum::extract::Request;
use axum::response::IntoResponse;
use axum::routing::post;
use tonic::server::Grpc;
use tonic::{Response, Status};
use tonic_prost::ProstCodec;
use tower::service_fn;

pub fn routes() -> Router {
    Router::new()
        .route("/example.Scratch/Hold", post(hold))
        .route("/example.Scratch/Grow", post(grow))
}

/// Holds so many bytes for a moment.
async fn hold(request: Request) -> impl IntoResponse {
    let method = service_fn(async |bytes: tonic::Request<u64>| {
        let scratch = black_box(vec![1_u8; bytes.into_inner() as usize]);
        tokio::task::yield_now().await;
        Ok::<_, Status>(Response::new(scratch.len() as u64))
    });
    Grpc::new(ProstCodec::default()).unary(method, request).await
}

/// Streams so many numbers, and keeps 1 MiB for each.
async fn grow(request: Request) -> impl IntoResponse {
    let method = service_fn(async |count: tonic::Request<u64>| {
        let mut kept = Vec::new();
        let numbers = tokio_stream::iter((0..count.into_inner()).map(move |number| {
            kept.push(black_box(vec![1_u8; 1 << 20]));
            Ok(number)
        }));
        Ok::<_, Status>(Response::new(numbers))
    });
    Grpc::new(ProstCodec::default()).server_streaming(method, request).await
}
