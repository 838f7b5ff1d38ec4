//! What the tenants call. Without budgets, each of these lets one request kill the process.

use std::collections::BTreeMap;
use std::io::BufReader;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Path, Query};
use axum::http::HeaderMap;
use axum::routing::post;
use natptr::heap::with_fallible_malloc;
use natptr::io::Checked;
use natptr::prelude::*;
use serde::Deserialize;
use serde_json::Value;

use crate::IS_PROTECTED;
use crate::rejection::Rejection;

/// JSON grows up to a hundredfold as it is parsed, so a text of this size can do no harm.
const SMALL_JSON: usize = 64 << 10;

type Answer = Result<String, Rejection>;
/// The values by tenant and key.
type Cache = BTreeMap<(Vec<u8>, String), Value>;

pub fn routes() -> Router {
    Router::new()
        .route("/json", post(|body| blocking(|| count_json(body))))
        .route("/unzip", post(|body| blocking(|| unzip(body))))
        .route("/sort", post(|Query(query)| blocking(|| sort(query))))
        .route("/cache/{key}", post(|Path(key), head, body| blocking(|| keep(key, head, body))))
        .route("/hold", post(hold))
        .route("/grow", post(grow))
}

async fn blocking(work: impl FnOnce() -> Answer + Send + 'static) -> Answer {
    tokio::task::spawn_blocking(natptr::in_current_budget(work)).await?
}

fn parse(text: &[u8]) -> serde_json::Result<Value> {
    // `from_slice` is the faster form, but nothing can stop it.
    if text.len() <= SMALL_JSON || !IS_PROTECTED {
        return serde_json::from_slice(text);
    }
    serde_json::from_reader(BufReader::new(Checked::new(text)))
}

fn count_json(body: Bytes) -> Answer {
    Ok(format!("{} items\n", parse(&body)?.as_array().map_or(1, Vec::len)))
}

fn unzip(body: Bytes) -> Answer {
    let mut plain = Vec::new();
    // The sender chooses the size of zstd's window, which is one `malloc`.
    with_fallible_malloc(|| {
        std::io::copy(&mut zstd::Decoder::with_buffer(&*body)?, &mut Checked::new(&mut plain))
    })?;
    Ok(format!("{} bytes\n", plain.len()))
}

#[derive(Deserialize)]
struct Sort {
    rows: u32,
}

fn sort(Sort { rows }: Sort) -> Answer {
    const QUERY: &str = "
        WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?1)
        SELECT randomblob(200) FROM numbers ORDER BY 1";
    with_fallible_malloc(|| {
        let database = rusqlite::Connection::open_in_memory()?;
        database.pragma_update(None, "temp_store", "memory")?;
        let mut query = database.prepare(QUERY)?;
        let sorted = query.query_map([rows], |_| Ok(1))?.sum::<rusqlite::Result<u64>>()?;
        Ok(format!("{sorted} rows\n"))
    })
}

fn keep(key: String, headers: HeaderMap, body: Bytes) -> Answer {
    let tenant = headers.get("tenant").map_or_else(Vec::new, |name| name.as_bytes().to_vec());
    let value = parse(&body)?;
    // A value that overdraws the tenant must not stay, or all its later requests would fail.
    Budget::current().check()?;
    cache().insert((tenant, key), value);
    Ok("kept\n".into())
}

pub fn cache() -> MutexGuard<'static, Cache> {
    static CACHE: Mutex<Cache> = Mutex::new(Cache::new());
    CACHE.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Deserialize)]
struct Amounts {
    bytes: usize,
    millis: u64,
}

async fn hold(Query(Amounts { bytes, millis }): Query<Amounts>, body: Bytes) -> Answer {
    // The client chooses this size. A pointer is refused before it exists, and a `Vec` is not.
    let scratch = BytePointer::new(bytes)?;
    scratch.write()?.fill(1);
    tokio::time::sleep(Duration::from_millis(millis)).await;
    let sum: u64 = body.iter().map(|&byte| u64::from(byte)).sum();
    Ok(format!("received {} bytes with the sum {sum}\n", body.len()))
}

async fn grow(Query(Amounts { bytes, millis }): Query<Amounts>) -> Answer {
    let mut rows = Vec::new();
    while rows.len() < bytes {
        rows.resize(rows.len() + (1 << 20), 1_u8);
        // The layer checks the budget at each `await`.
        tokio::time::sleep(Duration::from_millis(millis)).await;
    }
    Ok(format!("{} bytes\n", std::hint::black_box(rows).len()))
}
