//! What a report says of a service's requests, routes and tenants. The field names are those of the JSON
//! format.

use std::cmp::Reverse;

use pointer_core::extend::service::Route;
use pointer_core::extend::service::operated::{InFlight, largest_requests};

use super::history::{self, TenantHistory};
use super::holders::function_of;
use super::journal::{self, Event};
use super::symbols::Symbols;

const MOST_REQUESTS: usize = 20;
const MOST_ROUTES: usize = 100;

#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "json", derive(serde::Serialize, serde::Deserialize), serde(default))]
pub(super) struct Activity {
    /// Largest first, as the routes are.
    #[cfg_attr(feature = "json", serde(skip_serializing_if = "Vec::is_empty"))]
    pub(super) requests: Vec<RequestRow>,
    #[cfg_attr(feature = "json", serde(skip_serializing_if = "Vec::is_empty"))]
    pub(super) routes: Vec<RouteRow>,
    #[cfg_attr(feature = "json", serde(skip_serializing_if = "Vec::is_empty"))]
    #[cfg_attr(not(any(feature = "html", feature = "json")), expect(dead_code))]
    pub(super) tenant_history: Vec<TenantHistory>,
    #[cfg_attr(feature = "json", serde(skip_serializing_if = "Vec::is_empty"))]
    pub(super) events: Vec<Event>,
    #[cfg_attr(feature = "json", serde(skip_serializing_if = "Option::is_none"))]
    pub(super) limits_error: Option<String>,
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "json", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct RequestRow {
    pub(super) id: u64,
    pub(super) route: String,
    pub(super) tenant: Option<String>,
    pub(super) bytes: u64,
    pub(super) age_ms: u64,
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "json", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct RouteRow {
    pub(super) route: String,
    pub(super) requests: u64,
    pub(super) refused: u64,
    pub(super) shed: u64,
    pub(super) usual_bytes: u64,
    pub(super) largest_bytes: u64,
    /// Of the largest request.
    pub(super) tenant: Option<String>,
    pub(super) function: Option<String>,
}

impl Activity {
    pub(super) fn take() -> Self {
        let (requests, (events, limits_error)) = (largest_requests(MOST_REQUESTS), journal::read());
        let mut routes: Vec<_> = Route::all().map(|route| (route, route.figures())).collect();
        for (route, figures) in &mut routes {
            for request in requests.iter().filter(|it| it.route.id == route.id) {
                if request.peak_bytes > figures.largest_bytes {
                    (figures.largest_bytes, figures.tenant_of_largest) =
                        (request.peak_bytes, request.tenant.clone());
                }
            }
        }
        routes.sort_by_key(|(route, figures)| (Reverse(figures.largest_bytes), &route.name));
        let mut symbols = Symbols::default();
        let routes = routes.into_iter().take(MOST_ROUTES).map(|(route, figures)| RouteRow {
            route: route.name.to_string(),
            requests: figures.requests,
            refused: figures.refused,
            shed: figures.shed,
            usual_bytes: figures.usual_bytes,
            largest_bytes: figures.largest_bytes,
            tenant: figures.tenant_of_largest.as_deref().map(String::from),
            function: function_of(&symbols.frames_above_allocator(&figures.stack)),
        });
        let row = |request: &InFlight| RequestRow {
            id: request.id,
            route: request.route.name.to_string(),
            tenant: request.tenant.as_deref().map(String::from),
            bytes: request.bytes,
            age_ms: request.age.as_millis() as u64,
        };
        let (requests, routes) = (requests.iter().map(row).collect(), routes.collect());
        Self { requests, routes, tenant_history: history::of_tenants(), events, limits_error }
    }
}
