//! A tower layer that gives each HTTP request a budget of its own, below
//! the budget of its *tenant*: the client or customer that the request belongs to.
//!
//! ```
//! # use pointer_service::tower::BudgetLayer;
//! let budgets = BudgetLayer::new(|request| {
//!     let tenant = request.headers.get("x-tenant").and_then(|name| name.to_str().ok());
//!     Some(tenant.unwrap_or("anonymous").to_owned())
//! })
//! .tenant_limit(64 << 20);
//! // With axum: `Router::new().route(..).layer(budgets)`.
//! ```
//!
//! The request's budget is entered while the handler runs and while the response's body is made.
//! The handler runs [`within_budget`](crate::FutureExt::within_budget), and each part of the
//! request's body is charged and checked. With the [heaps charged](pointer_core::heap), a request that
//! overdraws its tenant is thus stopped, and other tenants are not.
//!
//! A refused request gets status 503. So does a request whose handler met a refusal and then
//! answered with an error of its own: that answer may quote the refusal, and a refusal can name
//! other tenants. The 503 names no budget. For your logs, its extensions hold the
//! [`Error`](pointer_core::Error).
//!
//! The layer sees only the refusals of the request's own budget and of those below it, and lets any
//! answer with a successful status pass. So do not send a refusal's text to a client yourself.

mod body;
mod service;
mod tenants;

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use http::request::Parts;
use pointer_core::Budget;
use tower_layer::Layer;

pub use self::body::{RequestBody, ResponseBody};
use self::service::TenantOf;
pub use self::service::{BudgetService, ResponseFuture};
use self::tenants::{Rules, Tenants};

const DEFAULT_MAX_TENANTS: usize = 10_000;

/// Makes a [`BudgetService`]. See [the module](self).
///
/// Clones of a layer, and all services made from them, share one set of tenants. Each setter
/// starts a new set, so call the setters first.
#[derive(Clone)]
pub struct BudgetLayer {
    tenant_of: Arc<TenantOf>,
    tenants: Arc<Tenants>,
}

impl BudgetLayer {
    /// A layer that calls `tenant_of` for the name of each request's tenant. If that returns
    /// `None`, the request's budget is made directly below the [parent](Self::under), and no
    /// tenant's limit applies to the request.
    ///
    /// Take the name from the client's authentication. A client that can make up names gets a new
    /// tenant's limit with each one, up to [`max_tenants`](Self::max_tenants).
    pub fn new(tenant_of: impl Fn(&Parts) -> Option<String> + Send + Sync + 'static) -> Self {
        let rules = Rules {
            parent: Budget::root(),
            tenant_limit: None,
            request_limit: None,
            max_tenants: DEFAULT_MAX_TENANTS,
        };
        Self { tenant_of: Arc::new(tenant_of), tenants: Arc::new(Tenants::new(rules)) }
    }

    /// The host limit of each tenant. There is none by default.
    ///
    /// A tenant's budget is the parent's [`get_or_create`](Budget::get_or_create) of its name. One
    /// that has a limit already keeps that limit. A name of more than 256 bytes is first shortened,
    /// as in a [path](Budget::path).
    #[must_use]
    #[track_caller]
    pub fn tenant_limit(self, bytes: u64) -> Self {
        let tenant_limit = Some((bytes, Location::caller()));
        self.with_rules(|rules| Rules { tenant_limit, ..rules })
    }

    /// The host limit of each request. There is none by default.
    #[must_use]
    #[track_caller]
    pub fn request_limit(self, bytes: u64) -> Self {
        let request_limit = Some((bytes, Location::caller()));
        self.with_rules(|rules| Rules { request_limit, ..rules })
    }

    /// The most tenants that have a budget at one time: 10,000 by default.
    ///
    /// A new tenant beyond that replaces one that has no request running and holds next to
    /// nothing. If none is found, the new tenant's request is refused.
    #[must_use]
    pub fn max_tenants(self, max_tenants: usize) -> Self {
        self.with_rules(|rules| Rules { max_tenants, ..rules })
    }

    /// The budget that the tenants are below: the root by default.
    #[must_use]
    pub fn under(self, parent: &Budget) -> Self {
        self.with_rules(|rules| Rules { parent: parent.clone(), ..rules })
    }

    fn with_rules(self, change: impl FnOnce(Rules) -> Rules) -> Self {
        Self { tenants: Arc::new(Tenants::new(change(self.tenants.rules.clone()))), ..self }
    }
}

impl<S> Layer<S> for BudgetLayer {
    type Service = BudgetService<S>;

    fn layer(&self, inner: S) -> BudgetService<S> {
        BudgetService {
            inner,
            tenant_of: Arc::clone(&self.tenant_of),
            tenants: Arc::clone(&self.tenants),
        }
    }
}

impl fmt::Debug for BudgetLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("BudgetLayer").field(&self.tenants.rules).finish()
    }
}
