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
//! The request's budget is entered while the handler runs and while the response's body is made. With
//! the [heaps charged](pointer_core::heap), the layer defends the process in two ways:
//!
//! - It learns what each route's requests grow to. A request that would not fit waits for up to a
//!   second, and is then turned away.
//! - When a tenant is overdrawn, it stops that tenant's largest requests, as
//!   [`in_budget`](crate::FutureExt::in_budget) does. The small ones finish.
//!
//! A refused request gets status 503 with `Retry-After`, and a gRPC call gets `RESOURCE_EXHAUSTED`. So
//! does a request whose handler met a refusal and then answered with an error of its own. The answer names
//! no budget. For your logs, its extensions hold the [`Error`](pointer_core::Error).

mod admission;
mod answers;
mod overdraft;
mod request_body;
mod response_body;
mod routes;
mod service;
mod tenants;

use std::fmt;
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use http::request::Parts;
use pointer_core::Budget;
use pointer_core::extend::report;
use tower_layer::Layer;

pub use self::request_body::RequestBody;
pub use self::response_body::ResponseBody;
use self::routes::Growths;
use self::service::Shared;
pub use self::service::{BudgetService, ResponseFuture};
use self::tenants::{Rules, Tenants};
use crate::setup::{self, HAS_GOVERNOR, HAS_LAYER};
use crate::task::FutureExt as _;

const DEFAULT_MAX_TENANTS: usize = 10_000;

/// Makes a [`BudgetService`]. See [the module](self).
///
/// Clones of a layer, and all services made from them, share one set of tenants. Each setter
/// starts a new set, so call the setters first.
#[derive(Clone)]
pub struct BudgetLayer(Arc<Shared>);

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
        if !HAS_LAYER.swap(true, Relaxed) && HAS_GOVERNOR.load(Relaxed) {
            report(setup::check_rust_heap());
        }
        Self(Arc::new(Shared {
            tenant_of: Arc::new(tenant_of),
            tenants: Tenants::new(rules),
            growths: Growths::new(),
            #[cfg(feature = "governor")]
            governor: None,
            #[cfg(feature = "governor")]
            runtime: <_>::default(),
        }))
    }

    /// The host limit of each tenant, unless an operator sets another. There is none by default.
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

    /// Completes a service's set-up: checks that nothing is missing, and starts a
    /// [`Governor`](crate::Governor) in `folder`. That runs as long as the layer or one of its services
    /// lives.
    ///
    /// ```
    /// # use {pointer_core::heap::BudgetAllocator, pointer_service::tower::BudgetLayer};
    /// #[global_allocator]
    /// static HEAP: BudgetAllocator = BudgetAllocator::new(std::alloc::System);
    ///
    /// # if cfg!(all(target_os = "linux", target_env = "gnu", not(target_feature = "crt-static"))) {
    /// let forgetful = BudgetLayer::new(|_| None).start("reports").unwrap_err();
    /// assert!(forgetful.to_string().contains("Add `natptr::charge_malloc!();`"));
    /// # }
    /// ```
    ///
    /// # Errors
    /// [`InvalidSetting`](pointer_core::ErrorKind::InvalidSetting), with the line to add, if a heap is
    /// not charged. And those of [`Governor::start`](crate::Governor::start).
    #[cfg(feature = "governor")]
    pub fn start(self, folder: impl Into<std::path::PathBuf>) -> pointer_core::Result<Self> {
        setup::check_rust_heap().and_then(|()| setup::check_c_heap())?;
        let governor = Some(Arc::new(crate::governor::Governor::start(folder)?));
        Ok(Self(Arc::new(Shared { governor, ..self.copy(|rules| rules) })))
    }

    fn with_rules(self, change: impl FnOnce(Rules) -> Rules) -> Self {
        Self(Arc::new(self.copy(change)))
    }

    fn copy(&self, change: impl FnOnce(Rules) -> Rules) -> Shared {
        Shared {
            tenant_of: Arc::clone(&self.0.tenant_of),
            tenants: Tenants::new(change(self.0.tenants.rules.clone())),
            growths: Growths::new(),
            #[cfg(feature = "governor")]
            governor: self.0.governor.clone(),
            #[cfg(feature = "governor")]
            runtime: <_>::default(),
        }
    }
}

impl<S> Layer<S> for BudgetLayer {
    type Service = BudgetService<S>;

    fn layer(&self, inner: S) -> BudgetService<S> {
        BudgetService { inner, shared: Arc::clone(&self.0) }
    }
}

/// Keeps an upgraded connection, such as a WebSocket, in the budget of the request that opened it:
/// `upgrade.on_upgrade(upgraded(session))`.
///
/// Call it in the handler. The session is stopped as under [`in_budget`](crate::FutureExt::in_budget),
/// which closes its connection.
pub fn upgraded<C, F: Future<Output = ()> + Send + 'static>(
    session: impl FnOnce(C) -> F,
) -> impl FnOnce(C) -> Pin<Box<dyn Future<Output = ()> + Send>> {
    let budget = Budget::current();
    move |connection| {
        let _entered = budget.enter();
        let session = session(connection).in_current_budget();
        Box::pin(async { _ = session.await })
    }
}

impl fmt::Debug for BudgetLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("BudgetLayer").field(&self.0.tenants.rules).finish()
    }
}
