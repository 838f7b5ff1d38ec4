//! Handlers that hold their memory across an `await`.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::Query;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::sleep;

/// What was debited, and is not credited yet.
static IN_TRANSIT: AtomicI64 = AtomicI64::new(0);

pub fn routes() -> Router {
    Router::new()
        .route("/json", post(async |Json(value)| count(&value)))
        .route("/store", post(store))
        .route("/hold", post(hold))
        .route("/grow", post(grow))
        .route("/transfer", post(transfer))
        .route("/in-transit", get(async || IN_TRANSIT.load(Relaxed).to_string()))
}

#[derive(Deserialize)]
struct Amounts {
    #[serde(default)]
    bytes: usize,
    millis: u64,
}

async fn database(amounts: &Amounts) {
    sleep(Duration::from_millis(amounts.millis)).await;
}

fn count(value: &Value) -> String {
    format!("{} items\n", value.as_array().map_or(1, Vec::len))
}

async fn store(Query(amounts): Query<Amounts>, Json(value): Json<Value>) -> String {
    database(&amounts).await;
    count(&value)
}

async fn hold(Query(amounts): Query<Amounts>, body: Bytes) -> String {
    let scratch = std::hint::black_box(vec![1_u8; amounts.bytes]);
    database(&amounts).await;
    drop(scratch);
    let sum: u64 = body.iter().map(|&byte| u64::from(byte)).sum();
    format!("received {} bytes with the sum {sum}\n", body.len())
}

async fn grow(Query(amounts): Query<Amounts>) -> String {
    let mut rows = Vec::new();
    while rows.len() < amounts.bytes {
        rows.resize(rows.len() + (64 << 10), 1_u8);
        match amounts.millis {
            0 => tokio::task::yield_now().await,
            _ => database(&amounts).await,
        }
    }
    format!("{} bytes\n", std::hint::black_box(rows).len())
}

async fn transfer(Query(amounts): Query<Amounts>) {
    IN_TRANSIT.fetch_add(1, Relaxed);
    database(&amounts).await;
    IN_TRANSIT.fetch_sub(1, Relaxed);
}
