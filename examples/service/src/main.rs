//! An HTTP service on loopback that survives its tenants. The handlers are ordinary code.
//!
//! ```text
//! cargo run --release --manifest-path examples/service/Cargo.toml -- [PORT [TENANT...]]
//! ```

mod handlers;
mod leaks;
mod reclaimers;
mod rejection;

use std::process::ExitCode;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::delete;
use natptr::prelude::*;
use natptr::tower::BudgetLayer;
use tokio::net::TcpListener;

// The handlers call these in place of tokio's functions, and around a WebSocket's session.
#[cfg(not(feature = "unprotected"))]
use natptr::{spawn, spawn_blocking, tower::upgraded};
#[cfg(feature = "unprotected")]
use {std::convert::identity as upgraded, tokio::task::spawn, tokio::task::spawn_blocking};

#[cfg(all(feature = "mimalloc", not(feature = "jemalloc")))]
use mimalloc::MiMalloc as Inner;
#[cfg(not(any(feature = "jemalloc", feature = "mimalloc")))]
use std::alloc::System as Inner;
#[cfg(feature = "jemalloc")]
use tikv_jemallocator::Jemalloc as Inner;

#[cfg(not(feature = "unprotected"))]
#[global_allocator]
static HEAP: natptr::heap::BudgetAllocator<Inner> = natptr::heap::BudgetAllocator::new(Inner);
#[cfg(not(feature = "unprotected"))]
natptr::charge_malloc!();

#[cfg(feature = "unprotected")]
#[global_allocator]
static HEAP: Inner = Inner;

const IS_PROTECTED: bool = cfg!(not(feature = "unprotected"));
const DEFAULT_PORT: u16 = 8080;
const DEFAULT_TENANT_LIMIT: u64 = 64 << 20;

const ROUTES: &str = "\
With the header `Tenant: NAME`. Each answers 503 if the tenant has no room:
POST   /json                      parses the body
POST   /store?millis=N            the same, and waits for a database
POST   /cache/KEY                 the same, and keeps the value
POST   /hold?bytes=N&millis=N     holds the body and some scratch
POST   /grow?bytes=N&millis=N     fills a vector with 64 KiB every so often
POST   /unzip  /image             expands a body of zstd, or a PNG
POST   /sort?rows=N               sorts N rows in SQLite
GET    /events  /chat             streams events, or opens a WebSocket
POST   /leak/KIND?bytes=N         plants a leak: rust, c, pointer or task
For the operator:
DELETE /cache  /leak
GET    /  /metrics  /report  /report.json  /heap
POST   /limit  /stop  /reclaim  /sample    with NATPTR_TOKEN
";

type Failure = Box<dyn std::error::Error>;

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<(), Failure> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();

    let mut arguments = std::env::args().skip(1);
    let port = arguments.next().map_or(Ok(DEFAULT_PORT), |text| {
        text.parse()
            .map_err(|_| format!("{text:?} is not a port; usage: service [PORT [TENANT...]]"))
    })?;
    let mut routes = handlers::routes().merge(leaks::routes()).layer(DefaultBodyLimit::disable());
    if IS_PROTECTED {
        routes = protect(routes, arguments)?;
    }
    // These answers name tenants, so a real service keeps them on a private port.
    let routes = routes
        .merge(natptr::operator_router())
        .merge(reclaimers::routes())
        .route("/cache", delete(async || handlers::state::cache().clear()))
        .route("/leak", delete(async || leaks::planted().clear()));

    tokio::runtime::Runtime::new()?.block_on(async {
        let host = std::env::var("LISTEN_ON").unwrap_or_else(|_| "127.0.0.1".into());
        let listener = TcpListener::bind((host, port))
            .await
            .map_err(|cause| format!("cannot listen on port {port}: {cause}"))?;
        println!("http://{}\n\n{ROUTES}", listener.local_addr()?);
        Ok(axum::serve(listener, routes).await?)
    })
}

/// Runs `work` on state that belongs to all tenants.
fn shared<R>(work: impl FnOnce() -> R) -> R {
    let _shared = Budget::shared().enter();
    work()
}

/// Gives each request a budget under its tenant's. The `known` tenants have metrics from the start.
fn protect(routes: Router, known: impl Iterator<Item = String>) -> Result<Router, Failure> {
    let limit = match std::env::var("TENANT_LIMIT") {
        Ok(text) if text == "none" => None,
        Ok(text) => Some(natptr::parse_size(&text, natptr::total_physical_bytes()?)?),
        Err(_) => Some(DEFAULT_TENANT_LIMIT),
    };
    known.for_each(|name| Budget::root().get_or_create(name).set_limit(limit));

    // A real service takes the name from whatever authenticates its clients.
    let mut budgets = BudgetLayer::new(|request| {
        Some(
            request.headers.get("tenant").and_then(|it| it.to_str().ok()).unwrap_or("guest").into(),
        )
    });
    if let Some(limit) = limit {
        budgets = budgets.tenant_limit(limit);
    }
    if let Ok(count) = std::env::var("MAX_TENANTS") {
        budgets = budgets.max_tenants(count.parse()?);
    }
    let default = || std::env::temp_dir().join("natptr-service");
    Ok(routes
        .layer(budgets.start(std::env::var_os("REPORT_FOLDER").map_or_else(default, Into::into))?))
}
