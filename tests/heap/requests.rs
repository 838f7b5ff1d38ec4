//! Which of the layer's requests start, and which give way.

use std::convert::Infallible;
use std::future::pending;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use axum::Router;
use axum::body::{Body, Bytes, HttpBody, to_bytes};
use axum::extract::Path;
use axum::http::Request;
use axum::response::Response;
use axum::routing::post;
use http_body::Frame;
use natptr::prelude::*;
use natptr::tower::{BudgetLayer, upgraded};
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::task::JoinHandle;
use tower_service::Service;

use crate::support::*;

const KIB: u64 = 1 << 10;

struct Received(UnboundedReceiver<Vec<u8>>);

impl HttpBody for Received {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.0.poll_recv(context).map(|it| it.map(|data| Ok(Frame::data(data.into()))))
    }
}

async fn hoard_for_ever() {
    let mut held = Vec::new();
    loop {
        held.push(bytes(100 * KIB));
        tokio::task::yield_now().await;
    }
}

/// A service whose route `/hold` answers once the database does.
struct Server {
    runtime: Runtime,
    router: Router,
    parent: Budget,
    database: Arc<Semaphore>,
    holding: Arc<Semaphore>,
}

impl Server {
    fn new(parent: Budget, tenant_limit: u64) -> Self {
        Self::on(runtime(), parent, tenant_limit)
    }

    fn on(runtime: Runtime, parent: Budget, tenant_limit: u64) -> Self {
        let [database, holding] = [(); 2].map(|()| Arc::new(Semaphore::new(0)));
        let (stalled, count) = (Arc::clone(&database), Arc::clone(&holding));
        let hold = async move |Path(kib): Path<u64>| {
            let _held = written(kib * KIB);
            count.add_permits(1);
            _ = stalled.acquire().await;
        };
        let cache = Arc::new(Mutex::new(Vec::new()));
        let (kept, cleared) = (Arc::clone(&cache), cache);
        let events = async || {
            let (sender, receiver) = unbounded_channel();
            tokio::spawn(async move {
                while sender.send(bytes(100 * KIB)).is_ok() {
                    tokio::time::sleep(std::time::Duration::from_millis(1)).await;
                }
            });
            Body::new(Received(receiver))
        };
        let session = async || _ = tokio::spawn(upgraded(async |()| hoard_for_ever().await)(()));
        let layer =
            BudgetLayer::new(|request| Some(request.headers["tenant"].to_str().ok()?.to_owned()));
        let router = Router::new()
            .route("/hold/{kib}", post(hold))
            .route(
                "/keep/{kib}",
                post(async move |Path(kib): Path<u64>| kept.lock().unwrap().push(bytes(kib * KIB))),
            )
            .route("/clear", post(async move || cleared.lock().unwrap().clear()))
            .route("/quote", post(async || BytePointer::new(1 << 30).unwrap_err().to_string()))
            .route("/events", post(events))
            .route("/session", post(session))
            .layer(layer.under(&parent).tenant_limit(tenant_limit));
        Self { runtime, router, parent, database, holding }
    }

    fn start_with(&self, request: axum::http::request::Builder) -> JoinHandle<Response> {
        let answer = self.router.clone().call(request.body(Body::empty()).unwrap());
        self.runtime.spawn(async { answer.await.unwrap() })
    }

    fn start(&self, tenant: &str, path: &str) -> JoinHandle<Response> {
        self.start_with(Request::post(path).header("tenant", tenant))
    }

    /// Starts a request, and waits until it holds its memory.
    fn hold(&self, tenant: &str, kib: u64) -> JoinHandle<Response> {
        let request = self.start(tenant, &format!("/hold/{kib}"));
        wait_until(|| request.is_finished() || self.holding.available_permits() > 0);
        self.holding.try_acquire().expect("the request was refused").forget();
        request
    }

    fn answer(&self, request: JoinHandle<Response>) -> Response {
        wait_until(|| request.is_finished());
        self.runtime.block_on(request).unwrap()
    }

    fn status(&self, request: JoinHandle<Response>) -> u16 {
        self.answer(request).status().as_u16()
    }

    fn send(&self, tenant: &str, path: &str) -> u16 {
        self.status(self.start(tenant, path))
    }
}

#[test]
fn the_largest_request_is_woken_and_stopped_and_its_small_siblings_finish() {
    let server = Server::new(tenant(), 16 * MIB);
    let small: Vec<_> = (0..10).map(|_| server.hold("a", 10)).collect();
    let large = server.hold("a", 15_800);
    // The query makes this one a request of another kind, which is not expected to be large.
    let last = server.start("a", "/hold/600?other");
    let refusal = server.answer(large);
    assert_eq!(
        (refusal.status().as_u16(), refusal.headers()["retry-after"].as_bytes()),
        (503, &b"1"[..])
    );
    server.database.close();
    assert!(small.into_iter().chain([last]).all(|request| server.status(request) == 200));
}

#[test]
fn under_a_shared_limit_the_tenant_that_holds_the_most_gives_way() {
    let server = Server::new(limited(&Budget::root(), 16 * MIB), 1 << 40);
    let many: Vec<_> = (0..12).map(|_| server.hold("many", 1024)).collect();
    let one = server.hold("one", 5 * 1024);
    wait_until(|| server.parent.used_bytes() < 16 * MIB);
    server.database.close();
    let statuses: Vec<_> = many.into_iter().map(|request| server.status(request)).collect();
    assert_eq!(server.status(one), 200);
    assert_eq!(statuses.iter().filter(|&&status| status == 503).count(), 2, "{statuses:?}");
}

#[test]
fn an_overdrawn_tenant_stays_bounded_and_is_served_where_it_leaves_nothing() {
    let server = Server::new(tenant(), 16 * MIB);
    server.database.close();
    assert_eq!(server.send("a", "/keep/17000"), 200);
    let statuses: Vec<_> = (0..100).map(|_| server.send("a", "/keep/50")).collect();
    assert!(
        statuses[0] == 200 && statuses[4..].iter().all(|&status| status == 503),
        "{statuses:?}"
    );
    assert!(server.parent.used_bytes() < 17_300 * KIB);
    assert_eq!(
        ["/keep/0", "/hold/1000", "/hold/9000"].map(|path| server.send("a", path)),
        [503, 200, 200]
    );
    assert_eq!(["/clear", "/keep/50"].map(|path| server.send("a", path)), [200, 200]);
}

#[test]
fn a_request_that_would_not_fit_waits_for_room_and_is_shed_without_any() {
    alone(|| {
        natptr::set_max_physical_bytes(Some(natptr::physical_bytes().unwrap() + 120 * MIB));
        let server = Server::new(Budget::root(), 64 * MIB);
        let [first, second] = ["a", "b"].map(|tenant| server.hold(tenant, 40_000));
        let shed = server.answer(server.start("c", "/hold/40000"));
        assert_eq!((shed.status().as_u16(), server.holding.available_permits()), (503, 0));
        assert!(shed.extensions().get::<natptr::Error>().unwrap().refusal().unwrap().is_physical());
        assert_eq!(server.send("c", "/clear"), 200);

        let waiting = server.start("c", "/hold/40000");
        server.database.close();
        assert_eq!([first, second, waiting].map(|request| server.status(request)), [200; 3]);
    });
}

#[test]
fn requests_that_may_each_fill_their_tenant_hold_up_one_worker_at_most() {
    use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

    static AT_WORK: AtomicU32 = AtomicU32::new(0);
    let database = Arc::new(Semaphore::new(0));
    let (stalled, (sender, started)) = (Arc::clone(&database), std::sync::mpsc::channel());
    let parse = async move |_: Bytes| {
        sender.send(()).unwrap();
        _ = stalled.acquire().await;
        let others = AT_WORK.fetch_add(1, SeqCst);
        std::thread::sleep(std::time::Duration::from_millis(100));
        AT_WORK.fetch_sub(1, SeqCst);
        others.to_string()
    };
    let layer = BudgetLayer::new(|_| Some("a".into())).under(&tenant()).tenant_limit(32 * MIB);
    let (runtime, mut router) = (runtime(), Router::new().route("/", post(parse)).layer(layer));
    let mut start =
        |_| runtime.spawn(router.call(Request::post("/").body(Body::from(bytes(MIB))).unwrap()));
    let requests = [(); 3].map(&mut start);
    started.iter().take(3).for_each(drop);
    database.close();
    for request in requests {
        let body = runtime.block_on(request).unwrap().unwrap().into_body();
        assert_eq!(runtime.block_on(to_bytes(body, 10)).unwrap(), "0");
    }
}

#[test]
fn the_greed_of_one_tenant_does_not_get_the_request_of_another_shed() {
    let server = Server::new(tenant(), 16 * MIB);
    assert_eq!(server.send("greedy", "/hold/99999"), 503);
    server.holding.forget_permits(1);
    // The query makes this one a request of another kind.
    let first = server.start("modest", "/hold/2000?all");
    server.runtime.block_on(server.holding.acquire()).unwrap().forget();
    let second = server.start("modest", "/hold/1");
    wait_until(|| second.is_finished() || server.holding.available_permits() == 1);
    server.database.close();
    assert_eq!([first, second].map(|request| server.status(request)), [200; 2]);
}

#[test]
fn a_refusal_that_a_handler_sends_on_names_no_other_tenant() {
    let server = Server::new(limited(&Budget::root(), 16 * MIB), 1 << 40);
    assert_eq!(server.send("secret", "/keep/1000"), 200);
    let answer = server.answer(server.start("a", "/quote"));
    let text = server.runtime.block_on(to_bytes(answer.into_body(), usize::MAX)).unwrap();
    let text = str::from_utf8(&text).unwrap();
    assert!(text.starts_with("refused") && !text.contains("secret"), "{text}");
}

#[test]
fn a_grpc_call_is_refused_with_its_own_status() {
    let server = Server::new(tenant(), MIB);
    let call = Request::post("/hold/2000")
        .header("tenant", "a")
        .header("content-type", "application/grpc+proto");
    let answer = server.answer(server.start_with(call));
    assert!(answer.status() == 200 && answer.body().is_end_stream());
    assert_eq!(
        ["grpc-status", "content-type"].map(|it| &answer.headers()[it]),
        ["8", "application/grpc+proto"]
    );
}

#[test]
fn a_session_is_charged_to_its_tenant_and_stopped() {
    let server = Server::new(tenant(), 4 * MIB);
    assert_eq!(server.send("a", "/session"), 200);
    let usage = || server.parent.usage(MemoryKind::Host);
    wait_until(|| usage().peak_bytes() > 4 * MIB && usage().used_bytes() < MIB);
}

#[test]
fn the_drop_in_spawns_keep_the_budget_and_a_task_is_cancelled_at_its_limit() {
    let (budget, runtime) = (limited(&Budget::root(), MIB), runtime());
    let _runtime = runtime.enter();
    let tasks = inside(&budget, || {
        [natptr::spawn(async { Budget::current() }), natptr::spawn_blocking(Budget::current)]
    });
    assert!(tasks.into_iter().all(|task| runtime.block_on(task).unwrap() == budget));
    let stopped = runtime.block_on(inside(&budget, || natptr::spawn(hoard_for_ever())));
    assert!(stopped.unwrap_err().is_cancelled() && budget.used_bytes() < 10 * KIB);
    let waiting = inside(&budget, || natptr::spawn(pending::<()>()));
    waiting.abort();
    assert!(runtime.block_on(waiting).unwrap_err().is_cancelled());
}

#[test]
#[cfg(all(tokio_unstable, feature = "governor"))]
fn with_the_hooks_a_plain_task_is_charged_and_ends_with_its_unread_stream() {
    alone(|| {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = natptr::follow_tasks(&mut builder).enable_time().build().unwrap();
        let (server, _governor) = (Server::on(runtime, tenant(), 4 * MIB), govern(500 * MIB));
        let unread = server.answer(server.start("a", "/events"));
        let usage = || server.parent.usage(MemoryKind::Host);
        wait_until(|| usage().peak_bytes() > 4 * MIB && usage().used_bytes() < MIB);
        assert!(server.runtime.block_on(to_bytes(unread.into_body(), usize::MAX)).is_err());
        wait_until(|| natptr::report::Snapshot::of(&server.parent).budgets().len() == 2);
    });
}

#[test]
#[cfg(feature = "governor")]
fn one_call_sets_a_service_up() {
    alone(|| {
        let folder = crate::process::scratch_folder("started");
        let layer = BudgetLayer::new(|_| None).start(&folder).unwrap().tenant_limit(MIB);
        let has_governor = || {
            let threads = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
            threads
                .filter_map(|it| std::fs::read(it.path().join("comm")).ok())
                .any(|it| it.starts_with(b"natptr-gov"))
        };
        assert_eq!(has_governor(), cfg!(target_os = "linux"));
        drop(layer);
        wait_until(|| !has_governor());
    });
}
