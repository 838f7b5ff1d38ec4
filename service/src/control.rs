//! The endpoints with which an operator acts.

use std::collections::BTreeMap;

use axum::Router;
use axum::http::header::{AUTHORIZATION, ORIGIN, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, post};
use pointer_core::extend::service::TOKEN;
use pointer_core::extend::service::operated::{run_reclaimers, stop_request};
use pointer_core::{Budget, set_stack_sampling, trim_memory};
use subtle::ConstantTimeEq;
use tokio::runtime::Handle;

use crate::limits::rules::{parse_limit, short_name};
use crate::limits::{self, Origin};
use crate::report::journal;
use crate::report::text::size;
use crate::sampling::parse_interval;

type Refusal = (StatusCode, String);
/// Gives a sentence that says what it did.
type Action = fn(&Parameters) -> Result<String, Refusal>;

/// The [read-only router](crate::report::router), and four calls that act.
///
/// Each is a `POST` with the header `Authorization: Bearer TOKEN`. They are off unless the variable
/// `NATPTR_TOKEN` holds that token, and they refuse any call from a web page. Each leaves an event.
///
/// | Path | Does |
/// |---|---|
/// | `/limit?size=128Mi&tenant=acme` | sets a tenant's limit, or without `tenant` the default. The size `none` lifts it, and `reset` undoes the call |
/// | `/stop?request=ID` | stops a request that a report lists |
/// | `/reclaim?tenant=acme` | runs that tenant's reclaimers, or without `tenant` all, and trims the allocators |
/// | `/sample?interval=512Ki` | changes the stack sampling, which `off` ends |
///
/// ```
/// # use pointer_service as natptr;
/// let operator: axum::Router = natptr::operator_router();
/// ```
pub fn operator_router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    crate::report::router()
        .route("/limit", endpoint(&["size", "tenant"], set_limit))
        .route("/stop", endpoint(&["request"], stop))
        .route("/reclaim", endpoint(&["tenant"], reclaim))
        .route("/sample", endpoint(&["interval"], sample))
}

fn endpoint<S: Clone + Send + Sync + 'static>(
    names: &'static [&str],
    action: Action,
) -> MethodRouter<S> {
    post(move |headers: HeaderMap, uri: Uri| async move {
        let parameters = match authorise(&headers).and_then(|()| Parameters::of(&uri, names)) {
            Ok(parameters) => parameters,
            Err(refusal) => return answer(refusal),
        };
        let act = move || {
            let _entered = Budget::root().enter();
            let done = action(&parameters).inspect(|text| journal::note_action(text.clone())());
            done.map_or_else(|refusal| refusal, |text| (StatusCode::OK, text))
        };
        let Ok(runtime) = Handle::try_current() else { return answer(act()) };
        let failed =
            |error: tokio::task::JoinError| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string());
        answer(runtime.spawn_blocking(act).await.unwrap_or_else(failed))
    })
}

fn answer((status, text): (StatusCode, String)) -> Response {
    let challenge = (status == StatusCode::UNAUTHORIZED).then_some([(WWW_AUTHENTICATE, "Bearer")]);
    (status, [(X_CONTENT_TYPE_OPTIONS, "nosniff")], challenge, text + "\n").into_response()
}

fn authorise(headers: &HeaderMap) -> Result<(), Refusal> {
    let token = std::env::var(TOKEN).unwrap_or_default();
    let given =
        headers.get(AUTHORIZATION).and_then(|it| it.as_bytes().split_at_checked("Bearer ".len()));
    let is_right = given.is_some_and(|(scheme, given)| {
        scheme.eq_ignore_ascii_case(b"Bearer ") && bool::from(given.ct_eq(token.trim().as_bytes()))
    });
    if token.trim().is_empty() {
        Err((
            StatusCode::FORBIDDEN,
            format!("These calls are off until the service is started with {TOKEN}."),
        ))
    } else if headers.contains_key(ORIGIN) {
        // A proxy may add the token to all that a logged-in browser sends, whichever page made it.
        Err((StatusCode::FORBIDDEN, "These calls cannot come from a web page.".into()))
    } else if is_right {
        Ok(())
    } else {
        Err((StatusCode::UNAUTHORIZED, format!("The call lacks the service's {TOKEN}.")))
    }
}

struct Parameters(BTreeMap<String, String>);

impl Parameters {
    /// A misspelt `tenant` would make a call apply to all tenants, so an unknown name is an error.
    fn of(uri: &Uri, names: &[&str]) -> Result<Self, Refusal> {
        let mut all = BTreeMap::new();
        for (name, value) in form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()) {
            if !names.contains(&&*name)
                || all.insert(name.to_string(), value.into_owned()).is_some()
            {
                return Err(wrong(format!("{name:?} is given twice, or is not one of {names:?}")));
            }
        }
        Ok(Self(all))
    }

    fn needed(&self, name: &str) -> Result<&str, Refusal> {
        self.0
            .get(name)
            .map(String::as_str)
            .ok_or_else(|| wrong(format!("the parameter {name:?} is missing")))
    }

    fn tenant(&self) -> Option<String> {
        self.0.get("tenant").map(|name| short_name(name).into())
    }
}

fn wrong(cause: impl ToString) -> Refusal {
    (StatusCode::BAD_REQUEST, cause.to_string())
}

fn set_limit(parameters: &Parameters) -> Result<String, Refusal> {
    let (text, tenant) = (parameters.needed("size")?, parameters.tenant());
    let rule = (text != "reset").then(|| parse_limit(text)).transpose().map_err(wrong)?;
    let tenants = limits::change(|all| {
        let commands = &mut all[Origin::Command as usize];
        match (tenant.clone(), rule) {
            (Some(name), Some(limit)) => _ = commands.exceptions.insert(name, limit),
            (Some(name), None) => _ = commands.exceptions.remove(&name),
            (None, rule) => commands.default = rule,
        }
    });
    let outcome = rule.map_or("reset".into(), |limit| {
        limit.map_or("lifted".into(), |it| format!("set to {}", size(it)))
    });
    Ok(match tenant {
        Some(name) if tenants.iter().any(|it| **it == name) => {
            format!("The limit of {name:?} was {outcome}.")
        }
        Some(name) => {
            format!("The limit of {name:?} was {outcome}. No tenant has that name at present.")
        }
        None => format!("The tenants' default limit was {outcome}."),
    })
}

fn stop(parameters: &Parameters) -> Result<String, Refusal> {
    let text = parameters.needed("request")?;
    let id = text.parse().map_err(|_| wrong(format!("{text:?} is not the id of a request")))?;
    let path = stop_request(id)
        .ok_or_else(|| (StatusCode::NOT_FOUND, format!("No request {id} is running.")))?;
    Ok(format!("Request {id} was told to stop at its next check: {}.", path.replace("%2F", "/")))
}

fn reclaim(parameters: &Parameters) -> Result<String, Refusal> {
    let tenant = parameters.tenant();
    let (count, freed) = run_reclaimers(tenant.as_deref());
    trim_memory();
    let whose = tenant.map_or_else(String::new, |name| format!(" of {name:?}"));
    Ok(format!(
        "The reclaimers{whose} were run. There are {count}, and they freed {}.",
        size(freed)
    ))
}

fn sample(parameters: &Parameters) -> Result<String, Refusal> {
    let interval = parse_interval(parameters.needed("interval")?).map_err(wrong)?;
    set_stack_sampling(interval);
    Ok(interval.map_or("Stack sampling was turned off.".into(), |it| {
        format!("Stack sampling was set to every {}.", size(it))
    }))
}
