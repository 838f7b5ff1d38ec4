//! What the tenants call. Each request runs in a budget and a scope of its own, so its memory
//! goes back however it ends: with a reply, a refusal or a dropped connection.

use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, post};
use natptr::ErrorKind;
use natptr::prelude::*;

const TENANT_LIMIT: u64 = 64 << 20;
const REQUEST_LIMIT: u64 = 16 << 20;

struct Service {
    /// A fixed set. A budget made for any name in a URL would be kept, with its metric series.
    tenants: HashMap<String, Budget>,
    leaks: Mutex<Vec<BytePointer>>,
}

type Parameters = HashMap<String, String>;

pub fn routes(names: &[String]) -> Router {
    let tenant = |name: &String| {
        let budget = Budget::root().get_or_create(name);
        budget.set_limit(Some(TENANT_LIMIT));
        (name.clone(), budget)
    };
    let service = Service { tenants: names.iter().map(tenant).collect(), leaks: Mutex::default() };
    Router::new()
        .route("/work/{tenant}", post(work))
        .route("/leak/{tenant}", post(leak))
        .route("/leak", delete(free_leaks))
        .with_state(Arc::new(service))
}

impl Service {
    fn tenant(&self, name: &str) -> Result<&Budget, Rejection> {
        let unknown = || Rejection(StatusCode::NOT_FOUND, format!("there is no tenant {name:?}"));
        self.tenants.get(name).ok_or_else(unknown)
    }

    fn leaks(&self) -> MutexGuard<'_, Vec<BytePointer>> {
        self.leaks.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn work(
    State(service): State<Arc<Service>>,
    Path(tenant): Path<String>,
    Query(parameters): Query<Parameters>,
    body: Body,
) -> Result<String, Rejection> {
    let scratch_bytes = size(&parameters, "scratch")?;
    let hold_ms = parameters.get("hold_ms").map_or(Ok(0), |text| text.parse());
    let hold_ms = hold_ms.map_err(|cause| Rejection::bad_request(format!("hold_ms: {cause}")))?;

    let request = service.tenant(&tenant)?.child("request");
    request.set_limit(Some(REQUEST_LIMIT));
    process(body, scratch_bytes, Duration::from_millis(hold_ms))
        .in_scope()
        .in_budget(&request)
        .await
}

async fn process(body: Body, scratch_bytes: usize, hold: Duration) -> Result<String, Rejection> {
    let upload = receive(body).await?;
    let scratch = BytePointer::new(scratch_bytes)?;
    scratch.write()?.fill(1);
    tokio::time::sleep(hold).await;
    let sum: u64 = upload.read()?.iter().map(|&byte| u64::from(byte)).sum();
    Ok(format!("received {} bytes with the sum {sum}\n", upload.capacity()))
}

/// Charges the announced length before it reads a byte.
async fn receive(mut body: Body) -> Result<BytePointer, Rejection> {
    let Some(length) = body.size_hint().exact() else {
        return Err(Rejection(StatusCode::LENGTH_REQUIRED, "send a Content-Length".into()));
    };
    let upload = BytePointer::new(length as usize)?;
    let mut received = 0;
    while let Some(frame) = poll_fn(|context| Pin::new(&mut body).poll_frame(context)).await {
        if let Some(data) = frame.map_err(Rejection::bad_request)?.data_ref() {
            upload.get_pointer(received)?.put_slice(data)?;
            received += data.len();
        }
    }
    Ok(upload)
}

async fn leak(
    State(service): State<Arc<Service>>,
    Path(tenant): Path<String>,
    Query(parameters): Query<Parameters>,
) -> Result<StatusCode, Rejection> {
    let leaked = plant_leak(size(&parameters, "bytes")?, service.tenant(&tenant)?)?;
    service.leaks().push(leaked);
    Ok(StatusCode::NO_CONTENT)
}

/// Not inlined, so that a profile names it even without debug information.
#[inline(never)]
fn plant_leak(bytes: usize, tenant: &Budget) -> natptr::Result<BytePointer> {
    let leaked = BytePointer::new_in(bytes, tenant)?;
    leaked.write()?.fill(1);
    Ok(leaked)
}

async fn free_leaks(State(service): State<Arc<Service>>) -> StatusCode {
    service.leaks().clear();
    StatusCode::NO_CONTENT
}

fn size(parameters: &Parameters, name: &str) -> Result<usize, Rejection> {
    let parse = |text: &String| natptr::parse_size(text, REQUEST_LIMIT);
    let bytes = parameters.get(name).map_or(Ok(0), parse).map_err(|error| error.context(name))?;
    Ok(bytes as usize)
}

struct Rejection(StatusCode, String);

impl Rejection {
    fn bad_request(reason: impl ToString) -> Self {
        Self(StatusCode::BAD_REQUEST, reason.to_string())
    }
}

impl From<natptr::Error> for Rejection {
    fn from(error: natptr::Error) -> Self {
        let status = match error.kind() {
            ErrorKind::LimitExceeded | ErrorKind::OutOfMemory => StatusCode::SERVICE_UNAVAILABLE,
            ErrorKind::NumberFormat | ErrorKind::InvalidArgument => StatusCode::BAD_REQUEST,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, error.to_string())
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        (self.0, self.1 + "\n").into_response()
    }
}
