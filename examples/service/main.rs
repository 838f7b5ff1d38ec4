//! An HTTP service on loopback, with a budget for each tenant and each request.
//!
//! ```text
//! cargo run --release --example service --features json,metrics,pprof,tracing -- [PORT [TENANT...]]
//! ```

mod operator;
mod tenants;

use std::net::Ipv4Addr;
use std::process::ExitCode;
use std::time::Duration;

use natptr::report::CountingAllocator;
use tokio::net::TcpListener;

#[global_allocator]
static HEAP: CountingAllocator = CountingAllocator::new(std::alloc::System);

const DEFAULT_PORT: u16 = 8080;
const DEFAULT_TENANTS: [&str; 3] = ["acme", "globex", "initech"];
const TRIM_INTERVAL: Duration = Duration::from_secs(1);

const ROUTES: &str = "\
POST   /work/TENANT?scratch=4M&hold_ms=50   holds the body and some scratch; 503 if refused
POST   /leak/TENANT?bytes=1M                plants a leak
DELETE /leak                                frees the planted leaks
GET    /metrics  /report  /report.json  /heap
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
    natptr::set_stack_sampling(Some(512 << 10));
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();

    let mut arguments = std::env::args().skip(1);
    let port = arguments.next().map_or(Ok(DEFAULT_PORT), |text| {
        text.parse()
            .map_err(|_| format!("{text:?} is not a port; usage: service [PORT [TENANT...]]"))
    })?;
    let mut names: Vec<String> = arguments.collect();
    if names.is_empty() {
        names.extend(DEFAULT_TENANTS.map(String::from));
    }
    let routes = tenants::routes(&names).merge(operator::routes()?);

    // glibc keeps freed pages, so without this the process stays at its highest size.
    std::thread::spawn(|| {
        loop {
            std::thread::sleep(TRIM_INTERVAL);
            natptr::trim_memory();
        }
    });

    tokio::runtime::Runtime::new()?.block_on(async {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .await
            .map_err(|cause| format!("cannot listen on port {port}: {cause}"))?;
        println!("http://{}\n\n{ROUTES}\ntenants: {names:?}", listener.local_addr()?);
        Ok(axum::serve(listener, routes).await?)
    })
}
