//! An HTTP service on loopback that survives its tenants. The handlers are ordinary code.
//!
//! ```text
//! cargo run --release --manifest-path examples/service/Cargo.toml -- [PORT [TENANT...]]
//! ```

mod leaks;
mod rejection;
mod work;

use std::net::Ipv4Addr;
use std::process::ExitCode;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::delete;
use natptr::Governor;
use natptr::prelude::*;
use natptr::tower::BudgetLayer;
use tokio::net::TcpListener;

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
POST   /unzip                     expands a body of zstd
POST   /sort?rows=N               sorts N rows in SQLite
POST   /cache/KEY                 parses the body, and keeps the value
POST   /hold?bytes=N&millis=N     holds the body and some scratch
POST   /grow?bytes=N&millis=N     fills a vector with 1 MiB every so often
POST   /leak/KIND?bytes=N         plants a leak: rust, c or pointer
For the operator:
DELETE /cache  /leak
GET    /  /metrics  /report  /report.json  /heap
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
    natptr::check_settings()?;
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();

    let mut arguments = std::env::args().skip(1);
    let port = arguments.next().map_or(Ok(DEFAULT_PORT), |text| {
        text.parse()
            .map_err(|_| format!("{text:?} is not a port; usage: service [PORT [TENANT...]]"))
    })?;
    let mut routes = work::routes().merge(leaks::routes()).layer(DefaultBodyLimit::disable());
    if IS_PROTECTED {
        routes = protect(routes, arguments)?;
    }
    let _governor = IS_PROTECTED.then(start_governor).transpose()?;
    // These answers name tenants, so a real service keeps them on a private port.
    let routes = routes
        .merge(natptr::report::router())
        .route("/cache", delete(async || work::cache().clear()))
        .route("/leak", delete(async || leaks::planted().clear()));

    tokio::runtime::Runtime::new()?.block_on(async {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .await
            .map_err(|cause| format!("cannot listen on port {port}: {cause}"))?;
        println!("http://{}\n\n{ROUTES}", listener.local_addr()?);
        Ok(axum::serve(listener, routes).await?)
    })
}

fn start_governor() -> natptr::Result<Governor> {
    let default = || std::env::temp_dir().join("natptr-service");
    Governor::start(std::env::var_os("REPORT_FOLDER").map_or_else(default, Into::into))
}

/// Gives each request a budget under its tenant's. The `known` tenants have metrics from the start.
fn protect(routes: Router, known: impl Iterator<Item = String>) -> Result<Router, Failure> {
    let limit = match std::env::var("TENANT_LIMIT") {
        Ok(text) if text == "none" => None,
        Ok(text) => Some(natptr::parse_size(&text, natptr::total_physical_bytes()?)?),
        Err(_) => Some(DEFAULT_TENANT_LIMIT),
    };
    known.for_each(|name| Budget::root().get_or_create(name).set_limit(limit));
    Budget::root().set_count_overhead(true);
    natptr::set_stack_sampling(Some(512 << 10));

    // A real service takes the name from whatever authenticates its clients.
    let budgets = BudgetLayer::new(|request| {
        Some(
            request.headers.get("tenant").and_then(|it| it.to_str().ok()).unwrap_or("guest").into(),
        )
    });
    let budgets = match limit {
        Some(limit) => budgets.tenant_limit(limit),
        None => budgets,
    };
    Ok(routes.layer(budgets.max_tenants(100)))
}
