//! Handlers that leave memory behind.

use std::collections::{BTreeMap, HashMap};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use axum::extract::Path;
use axum::http::HeaderMap;
use axum::routing::post;
use axum::{Json, Router};
use serde_json::Value;

use crate::shared;

/// The values by tenant and key.
type Cache = BTreeMap<(Vec<u8>, String), Value>;

pub fn routes() -> Router {
    Router::new()
        .route("/cache/{key}", post(keep).delete(forget))
        .route("/visit/{count}", post(async |Path(count)| visit(count)))
        .route("/rates", post(async || rate()))
        .route("/shared/visit/{count}", post(async |Path(count)| shared(|| visit(count))))
        .route("/shared/rates", post(async || shared(rate)))
}

pub fn cache() -> MutexGuard<'static, Cache> {
    static CACHE: Mutex<Cache> = Mutex::new(Cache::new());
    CACHE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn tenant(headers: &HeaderMap) -> Vec<u8> {
    headers.get("tenant").map_or_else(Vec::new, |name| name.as_bytes().to_vec())
}

async fn keep(
    Path(key): Path<String>,
    headers: HeaderMap,
    Json(value): Json<Value>,
) -> &'static str {
    cache().insert((tenant(&headers), key), value);
    "kept\n"
}

async fn forget(Path(key): Path<String>, headers: HeaderMap) {
    cache().remove(&(tenant(&headers), key));
}

/// Logs visits in one table for all tenants. Whoever finds it full makes it grow.
fn visit(count: usize) -> String {
    static VISITS: LazyLock<Mutex<HashMap<usize, [u64; 7]>>> = LazyLock::new(Mutex::default);
    let mut visits = VISITS.lock().unwrap_or_else(PoisonError::into_inner);
    let first = visits.len();
    (first..first + count).for_each(|number| _ = visits.insert(number, [1; 7]));
    format!("{}\n", visits.capacity() - visits.len())
}

/// The first caller loads the table.
fn rate() -> String {
    static RATES: LazyLock<Vec<u64>> = LazyLock::new(|| (0..65 << 17).collect());
    format!("{}\n", RATES[17])
}
