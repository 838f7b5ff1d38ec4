//! The operator's endpoints.

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::Request;
use natptr::prelude::*;
use natptr::report::router;
use tower_service::Service;

use crate::support::*;

#[test]
fn each_endpoint_answers_below_the_path_that_it_is_mounted_at() {
    let _held = hold(&Budget::root().get_or_create("mounted"), 1);
    let mut mounted = Router::new().nest("/memory", router());
    for (path, content_type, beginning) in [
        ("", "text/html", &b"<!DOCTYPE html>"[..]),
        ("/report", "text/plain", b" "),
        ("/report.json", "application/json", b"{\"format\":\"natptr\""),
        ("/heap", "application/octet-stream", b"\x1f\x8b"),
        ("/metrics", "text/plain; version=0.0.4", b"# HELP"),
    ] {
        let request = Request::get(format!("/memory{path}")).body(Body::empty()).unwrap();
        let response = runtime().block_on(mounted.call(request)).unwrap();
        assert!(response.headers()["content-type"].to_str().unwrap().starts_with(content_type));
        let body = runtime().block_on(to_bytes(response.into_body(), usize::MAX)).unwrap();
        assert!(body.starts_with(beginning), "{path}");
        assert!(path == "/heap" || String::from_utf8_lossy(&body).contains("mounted"), "{path}");
    }
}
