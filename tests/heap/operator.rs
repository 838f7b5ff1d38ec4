//! What an operator sees of a service, and does to it.

use std::path::Path;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::Request;
use axum::routing::post;
use natptr::prelude::*;
use natptr::report::Report;
use natptr::tower::BudgetLayer;
use natptr::{Governor, LimitSource, job_budget};
use tower_service::Service;

use crate::process::{alone_with, scratch_folder};
use crate::support::*;

const TOKEN: (&str, &str) = ("NATPTR_TOKEN", "s3cret");
const FILE: (&str, &str) = ("NATPTR_LIMITS_FILE", "limits.toml");

fn send(router: &Router, path: &str, headers: &[(&str, &str)]) -> (u16, String) {
    let request = headers
        .iter()
        .fold(Request::post(path), |request, (name, value)| request.header(*name, *value));
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let response =
        runtime.block_on(router.clone().call(request.body(Body::empty()).unwrap())).unwrap();
    let status = response.status().as_u16();
    (
        status,
        String::from_utf8(runtime.block_on(to_bytes(response.into_body(), 1000)).unwrap().into())
            .unwrap(),
    )
}

fn act(path: &str) -> (u16, String) {
    send(&natptr::operator_router(), path, &[("authorization", "Bearer s3cret")])
}

fn layer() -> BudgetLayer {
    BudgetLayer::new(|request| Some(request.headers.get("tenant")?.to_str().ok()?.to_owned()))
}

fn limit_of(tenant: &str) -> Option<u64> {
    job_budget(tenant, "job").unwrap().parent().unwrap().limit().map(|bytes| bytes / MIB)
}

/// Starts a governor in a folder that has this file of limits.
fn start_with(text: &str) -> natptr::Result<Governor> {
    std::env::set_current_dir(scratch_folder("limits")).unwrap();
    std::fs::write(FILE.1, text).unwrap();
    Governor::start("reports")
}

#[test]
fn the_strongest_rule_holds_and_the_next_returns_when_it_goes() {
    alone_with(&[TOKEN, FILE, ("NATPTR_TENANT_LIMITS", "10Mi, a=11Mi,b=12Mi")], || {
        Budget::root().get_or_create("own").set_limit(Some(5 * MIB));
        let _governor = start_with("version = 1\n[tenants]\na = '21Mi'\nfree = 'none'").unwrap();
        let names = ["a", "b", "own", "free", "other"];
        assert_eq!(names.map(limit_of), [Some(21), Some(12), Some(5), None, Some(10)]);

        for call in
            ["size=30Mi", "size=31Mi&tenant=a", "size=32Mi&tenant=own", "size=33Mi&tenant=b"]
        {
            assert_eq!(act(&format!("/limit?{call}")).0, 200);
        }
        assert_eq!(names.map(limit_of), [Some(31), Some(33), Some(32), None, Some(30)]);
        let source = Budget::root().get_or_create("a").usage(MemoryKind::Host).limit_source();
        assert_eq!(source, Some(LimitSource::Operator));

        std::fs::write(FILE.1, "version = 1\ntenant_limit = '20Mi'\n[tenants]\na = '22Mi'")
            .unwrap();
        wait_until(|| limit_of("a") == Some(22));
        act("/limit?size=reset&tenant=own");
        assert_eq!(names.map(limit_of), [22, 33, 5, 20, 20].map(Some));

        ["other", "a"].iter().for_each(|name| Budget::root().get_or_create(name).set_limit(None));
        wait_until(|| limit_of("a") == Some(22));
        assert_eq!(limit_of("other"), None);
    });
}

#[test]
fn a_layers_limit_gives_way_to_an_operators_and_returns() {
    alone_with(&[TOKEN], || {
        let grow = post(async || bytes(2 * MIB));
        let app = Router::new().route("/", grow).layer(layer().tenant_limit(MIB));
        let status =
            || send(&Router::new().fallback_service(app.clone()), "/", &[("tenant", "a")]).0;
        let limit = || Budget::root().get_or_create("a").limit();
        assert_eq!((status(), limit()), (503, Some(MIB)));
        act("/limit?size=8Mi");
        assert_eq!(limit(), Some(8 * MIB));
        act("/limit?size=reset");
        assert_eq!((status(), limit()), (503, Some(MIB)));
    });
}

#[test]
fn a_bad_file_keeps_the_old_limits_and_the_page_says_why() {
    alone_with(&[FILE], || {
        assert!(
            start_with("tenant_limit = '8Mi'").unwrap_err().to_string().contains("`version = 1`")
        );
        let _governor =
            start_with("\u{feff}version = 1\r\ntenant_limit = \"8 MiB\" # each\r\n").unwrap();
        assert_eq!(limit_of("a"), Some(8));
        let is_shown = |cause: &str| Report::take().to_string().contains(cause);
        for (text, cause) in [
            ("version = 2\nlimits = []", "it has version 2"),
            ("version = 1\ntenant_limit = 64", "line 2: \"tenant_limit\": 64 bytes are too few"),
            ("version = 1\ntenant_limt = '1Gi'", "line 2: unknown field `tenant_limt`"),
            ("version = 1\n[tenants]\na.com = '1Gi'", "needs quotes"),
            (
                "version = 1\n[tenants]\na = '1Gi'\ntenant_limit = '1Gi'",
                "line 4: `tenant_limit` has to come before",
            ),
        ] {
            std::fs::write(FILE.1, text).unwrap();
            wait_until(|| is_shown(cause));
            assert_eq!(limit_of("a"), Some(8));
        }
        std::fs::remove_file(FILE.1).unwrap();
        wait_until(|| natptr::fault_count() == 6);
        assert!(Report::take().to_html().contains("The old limits stay in force"));
        std::fs::write(FILE.1, "version = 1").unwrap();
        wait_until(|| limit_of("a").is_none() && !is_shown("The old limits"));
    });
}

#[test]
fn a_wrong_variable_is_named_at_the_start() {
    for (name, text) in [
        ("NATPTR_TENANT_LIMITS", "1Gi,5Gi"),
        ("NATPTR_SAMPLING", "often"),
        ("NATPTR_TENANT_LIMIT", "1Gi"),
    ] {
        alone_with(&[(name, text)], || {
            assert!(start_with("").unwrap_err().to_string().contains(name))
        });
    }
    for (text, interval) in [("", Some(4 * MIB)), ("64Ki", Some(64 << 10)), ("off", None)] {
        alone_with(&[("NATPTR_SAMPLING", text)], || {
            assert_eq!(start_with("").map(|_| natptr::stack_sampling()).unwrap(), interval);
        });
    }
}

#[test]
fn nothing_changes_without_the_token_or_from_a_page_or_through_the_plain_router() {
    for token in ["", TOKEN.1] {
        alone_with(&[(TOKEN.0, token)], || {
            let (router, right) = (natptr::operator_router(), ("authorization", "Bearer s3cret"));
            for path in ["/limit?size=1Mi", "/sample?interval=1Mi", "/reclaim", "/stop?request=1"] {
                for wrong in ["", "Bearer ", "Bearer s3cre", "Bearer s3crett", "Basic s3cret"] {
                    assert!(matches!(
                        send(&router, path, &[("authorization", wrong)]).0,
                        401 | 403
                    ));
                }
                assert_eq!(send(&router, path, &[right, ("origin", "https://example.com")]).0, 403);
                assert_eq!(send(&natptr::report::router(), path, &[right]).0, 404);
            }
            assert!(matches!(act("/limit?size=1Mi&tenat=a").0, 400 | 403));
            assert_eq!((limit_of("a"), natptr::stack_sampling()), (None, None));
            assert!(!Report::take().to_string().contains("Events"));
            assert_eq!(act("/sample?interval=1Mi").0, if token.is_empty() { 403 } else { 200 });
        });
    }
}

#[test]
fn a_waiting_request_is_stopped_and_reclaimers_are_run_and_each_leaves_an_event() {
    alone_with(&[TOKEN], || {
        let hold = async || drop((bytes(MIB), std::future::pending::<()>().await));
        let (mut app, runtime) =
            (Router::new().route("/hold/{id}", post(hold)).layer(layer()), runtime());
        let request = Request::post("/hold/7").header("tenant", "a").body(Body::empty()).unwrap();
        let answer = runtime.spawn(app.call(request));
        let listed = || {
            let report = Report::take().to_string();
            let row = report.lines().find(|line| {
                line.starts_with("1.0 MiB") && line.ends_with("a | POST /hold/{id}")
            })?;
            row.split_whitespace().nth(4).map(String::from)
        };
        wait_until(|| listed().is_some());
        let stop = format!("/stop?request={}", listed().unwrap());
        assert_eq!(
            (act(&stop).0, runtime.block_on(answer).unwrap().unwrap().status().as_u16()),
            (200, 503)
        );
        assert_eq!([act(&stop).0, act("/stop?request=0").0], [404, 404]);

        let caches = ["a", "b"].map(|name| {
            let (cache, budget) = (Arc::new(Mutex::new(3)), Budget::root().get_or_create(name));
            let evicted = Arc::clone(&cache);
            (
                cache,
                budget.add_reclaimer(move |_| std::mem::take(&mut *evicted.lock().unwrap()) * MIB),
            )
        });
        assert!(act("/reclaim?tenant=b").1.contains("3.0 MiB"));
        assert_eq!(caches.each_ref().map(|(cache, _)| *cache.lock().unwrap()), [3, 0]);
        let saved = Report::from_json(&Report::take().to_json()).unwrap().to_string();
        assert!(
            saved.contains("was told to stop") && saved.contains("reclaimers of \"b\" were run"),
            "{saved}"
        );
    });
}

#[inline(never)]
fn fill_a_cache(mebibytes: u64) -> Vec<Vec<u8>> {
    let mut cache = Vec::new();
    for _ in 0..mebibytes * 16 {
        cache.push(vec![1; 64 << 10]);
    }
    cache
}

fn newest_peak(folder: &Path) -> Option<String> {
    let files = folder.read_dir().unwrap().map(|it| it.unwrap().path());
    let newest = files.filter(|it| it.to_string_lossy().ends_with(".peak.json")).max()?;
    Some(Report::from_json(&std::fs::read_to_string(newest).ok()?).unwrap().to_string())
}

#[test]
fn the_saved_peak_names_the_route_that_left_memory_and_the_thread_of_no_tenant() {
    alone_with(&[("NATPTR_SAMPLING", "256Ki")], || {
        let (_governor, folder) = govern(400 * MIB);
        drop(inside(&job_budget("acme", "resize").unwrap(), || bytes(MIB)));
        drop(inside(&job_budget("acme", "resize").unwrap(), || bytes(MIB)));
        let _kept = inside(&job_budget("acme", "resize").unwrap(), || fill_a_cache(30));
        let exporter = std::thread::Builder::new().name("exporter".into());
        let _unowned = exporter.spawn(|| fill_a_cache(90)).unwrap().join().unwrap();
        let is_whole = |text: &String| {
            text.contains("of the charged memory") && text.contains("acme | resize")
        };
        wait_until(|| newest_peak(&folder).is_some_and(|text| is_whole(&text)));

        let text = Report::from_json(&Report::take().to_json()).unwrap().to_string();
        let (function, mut lines) = ("heap::operator::fill_a_cache", text.lines());
        let headline = lines.next().unwrap();
        assert!(headline.starts_with("7") && headline.contains("belongs to no tenant"), "{text}");
        let has =
            |parts: &[&str]| text.lines().any(|line| parts.iter().all(|part| line.contains(part)));
        assert!(has(&["30.", "MiB  acme | resize | ", "fill_a_cache"]), "{text}");
        assert!(has(&["30.0 MiB  1.1 MiB      3  ", "resize | acme | ", "fill_a_cache"]), "{text}");
        #[cfg(target_os = "linux")]
        assert!(
            has(&["(no tenant) | thread exporter | ", function])
                && headline.contains("thread exporter"),
            "{text}"
        );
        wait_until(|| Report::take().to_html().contains("Large tenants over time"));
    });
}

/// `NAMES=1000000` gives the full run.
#[test]
fn made_up_paths_methods_and_tenants_leave_memory_and_series_bounded() {
    alone(|| {
        let names: u64 = std::env::var("NAMES").map_or(20_000, |text| text.parse().unwrap());
        let mut app =
            Router::new().route("/late", post(async || Budget::current().name().to_owned()));
        let unknown = async |uri: axum::http::Uri| match uri.path() {
            "/served" => Ok(Budget::current().name().to_owned()),
            _ => Err(axum::http::StatusCode::NOT_FOUND),
        };
        app = app.fallback(unknown).layer(layer().tenant_limit(MIB).max_tenants(100));
        let runtime = runtime();
        let mut held_after = |numbers: std::ops::Range<u64>| {
            for number in numbers {
                crate::process::restart_watchdog();
                let name: String =
                    number.to_string().bytes().map(|digit| char::from(digit + 49)).collect();
                let request = Request::builder()
                    .method(&*name)
                    .uri(format!("/{name}"))
                    .header("tenant", &name);
                let response =
                    runtime.block_on(app.call(request.body(Body::empty()).unwrap())).unwrap();
                assert_eq!(response.status(), 404);
                drop(job_budget(&format!("of job {name}"), "job").unwrap());
            }
            let series = natptr::report::prometheus_text().lines().count();
            (series, Budget::root().used_bytes())
        };
        let (early, late) = (held_after(0..names / 10), held_after(names / 10..names));
        assert!(late.0 < 15 * 1200 && late.1 < early.1 + 2 * MIB, "{early:?} {late:?}");
        let routes = ["/late", "/served", "/served"].map(|path| send(&app, path, &[]).1);
        assert_eq!(routes, ["POST /late", "other routes", "POST /served"]);
    });
}
