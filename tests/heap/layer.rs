//! The tower layer, around an axum router.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Mutex;
use std::task::{Context, Poll};

use axum::Router;
use axum::body::{Body, Bytes, HttpBody, to_bytes};
use axum::http::{Request, StatusCode};
use axum::routing::post;
use http_body::Frame;
use natptr::prelude::*;
use natptr::report::Snapshot;
use natptr::tower::BudgetLayer;
use tower_service::Service;

use crate::support::*;

/// A body that never ends, and may keep a copy of all that it has sent.
struct Endless(Option<Vec<Vec<u8>>>);

impl HttpBody for Endless {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.0.iter_mut().for_each(|kept| kept.push(bytes(10_000)));
        Poll::Ready(Some(Ok(Frame::data(Bytes::from_static(&[0; 10_000])))))
    }
}

fn layer(parent: &Budget) -> BudgetLayer {
    BudgetLayer::new(|request| Some(request.headers.get("tenant")?.to_str().ok()?.to_owned()))
        .under(parent)
}

fn router(layer: BudgetLayer) -> Router {
    static KEPT: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());
    let hoard = || async {
        let _held = bytes(2 * MIB);
        std::future::pending::<()>().await;
    };
    let upload = |body: Body| async {
        let read = to_bytes(body, usize::MAX).await;
        read.map(|it| it.len().to_string()).map_err(|it| (StatusCode::BAD_REQUEST, it.to_string()))
    };
    let quote = || async {
        (StatusCode::INTERNAL_SERVER_ERROR, BytePointer::new(2 << 20).unwrap_err().to_string())
    };
    Router::new()
        .route("/path", post(|| async { Budget::current().path() }))
        .route("/hoard", post(hoard))
        .route("/upload", post(upload))
        .route("/quote", post(quote))
        .route("/keep", post(|| async { KEPT.lock().unwrap().push(bytes(MIB / 2)) }))
        .route("/missing", post(|| async { StatusCode::NOT_FOUND }))
        .route("/stream", post(|| async { Body::new(Endless(Some(Vec::new()))) }))
        .layer(layer)
}

fn start(router: &mut Router, tenant: &str, path: &str, body: Body) -> axum::response::Response {
    let request = Request::post(path).header("tenant", tenant).body(body).unwrap();
    runtime().block_on(router.call(request)).unwrap()
}

fn send(router: &mut Router, tenant: &str, path: &str, body: Body) -> (u16, String) {
    let response = start(router, tenant, path, body);
    let status = response.status().as_u16();
    let text = runtime().block_on(to_bytes(response.into_body(), usize::MAX)).unwrap();
    (status, String::from_utf8(text.into()).unwrap())
}

fn status(router: &mut Router, tenant: &str, path: &str) -> u16 {
    send(router, tenant, path, Body::empty()).0
}

#[test]
fn each_request_has_a_budget_under_its_tenant_and_leaves_nothing() {
    let parent = tenant();
    let mut router = router(layer(&parent).tenant_limit(MIB));
    let answer = send(&mut router, "a/b", "/path", Body::empty());
    assert_eq!(answer, (200, "process/tenant/a%2Fb/POST %2Fpath".into()));
    assert_eq!(send(&mut router, "a/b", "/upload", bytes(5000).into()), (200, "5000".into()));
    assert_eq!(status(&mut router, "a/b", "/missing"), 404);
    assert_eq!(Snapshot::of(&parent).budgets().len(), 2);
    assert_eq!(parent.get_or_create("a/b").limit(), Some(MIB));
}

#[test]
fn an_offender_gets_a_503_that_names_nobody() {
    let parent = limited(&Budget::root(), MIB);
    let mut router = router(layer(&parent));
    assert_eq!(status(&mut router, "secret", "/keep"), 200);
    for path in ["/hoard", "/upload", "/quote"] {
        let answer = send(&mut router, "offender", path, Body::new(Endless(None)));
        assert_eq!(answer, (503, "not enough memory for this request\n".into()), "{path}");
        assert_eq!(status(&mut router, "offender", "/path"), 200);
    }
    let response = start(&mut router, "offender", "/hoard", Body::empty());
    assert!(
        response
            .extensions()
            .get::<natptr::Error>()
            .unwrap()
            .to_string()
            .contains("process/limited")
    );
}

#[test]
fn limits_apply_to_each_request_and_a_tenant_keeps_its_own() {
    let parent = tenant();
    parent.get_or_create("large").set_limit(Some(8 * MIB));
    let mut router = router(layer(&parent).tenant_limit(MIB / 4).request_limit(MIB));
    let mut upload = |tenant, len| send(&mut router, tenant, "/upload", bytes(len).into()).0;
    assert_eq!([upload("small", MIB / 3), upload("large", MIB / 3)], [503, 200]);
    assert_eq!(upload("large", 2 * MIB), 503);
}

#[test]
fn a_response_body_is_made_in_the_budget_and_breaks_off_at_the_limit() {
    let parent = tenant();
    let mut router = router(layer(&parent).tenant_limit(MIB));
    let mut body = start(&mut router, "streamer", "/stream", Body::empty()).into_body();
    let runtime = runtime();
    let next = || runtime.block_on(poll_fn(|context| Pin::new(&mut body).poll_frame(context)));
    let sent = std::iter::from_fn(next).take(1000).take_while(Result::is_ok).count();
    assert!((90..=104).contains(&sent), "{sent}");
    drop(body);
    assert!(parent.used_bytes() < 10_000);
}

#[test]
fn made_up_names_cannot_grow_the_set_of_tenants_or_evict_a_busy_one() {
    let parent = tenant();
    let mut router = router(layer(&parent).tenant_limit(MIB).max_tenants(3));
    assert_eq!(status(&mut router, "holder", "/keep"), 200);
    let streaming = start(&mut router, "streamer", "/stream", Body::empty());
    for number in 0..50 {
        assert_eq!(status(&mut router, &number.to_string(), "/path"), 200);
    }
    let names = |snapshot: Snapshot| -> Vec<String> {
        snapshot.budgets()[1..].iter().map(|budget| budget.name().to_owned()).collect()
    };
    assert_eq!(names(Snapshot::of(&parent)), ["holder", "streamer", "POST /stream", "49"]);

    assert_eq!(status(&mut router, "49", "/keep"), 200);
    assert_eq!(status(&mut router, "one too many", "/path"), 503);
    drop(streaming);
    assert_eq!(status(&mut router, "one too many", "/path"), 200);
}

#[test]
fn a_newcomer_finds_an_idle_tenant_behind_any_number_of_full_ones() {
    let parent = tenant();
    let mut router = router(layer(&parent).max_tenants(41));
    for number in 0..80 {
        assert_eq!(
            status(&mut router, &number.to_string(), if number < 40 { "/keep" } else { "/path" }),
            200
        );
    }
}

#[test]
fn two_layers_that_share_tenants_both_make_place() {
    let parent = tenant();
    let mut routers =
        [MIB, 2 * MIB].map(|it| router(layer(&parent).tenant_limit(it).max_tenants(2)));
    for number in 0..20 {
        for router in &mut routers {
            assert_eq!(status(router, &number.to_string(), "/path"), 200);
        }
    }
    assert_eq!(Snapshot::of(&parent).budgets().len(), 3);
}

#[test]
fn long_names_are_kept_short_and_stay_apart() {
    let parent = tenant();
    let mut router = router(layer(&parent));
    for ending in ["a", "b", "a"] {
        assert_eq!(status(&mut router, &("x".repeat(100_000) + ending), "/path"), 200);
    }
    let snapshot = Snapshot::of(&parent);
    let lengths: Vec<_> = snapshot.budgets()[1..].iter().map(|it| it.name().len()).collect();
    assert_eq!(lengths, [256, 256]);
}

#[test]
fn a_quoted_refusal_of_another_kind_of_memory_is_a_503_too() {
    let parent = tenant();
    parent.set_limit_for(MemoryKind::Pinned, Some(0));
    let quote = || async {
        let refusal = Budget::current().reserve(MemoryKind::Pinned, 1).unwrap_err();
        (StatusCode::INTERNAL_SERVER_ERROR, refusal.to_string())
    };
    let mut router = Router::new().route("/", post(quote)).layer(layer(&parent));
    assert_eq!(status(&mut router, "a", "/"), 503);
}
