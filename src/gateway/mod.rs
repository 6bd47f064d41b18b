//! Answers one request: with a document, a page, or whatever the right upstream says.

mod access;
mod access_log;
pub mod address;
mod body;
mod documents;
mod forward;
pub mod negotiate;
mod pages;
pub mod route;
mod streams;
mod upstream;

use std::sync::Arc;
use std::time::Duration;

pub use body::Body;
use http::{Request, Response, StatusCode, request};
use hyper::body::Incoming;
pub use streams::Streams;
use tokio::sync::SetOnce;
use tokio_util::sync::CancellationToken;

use self::access_log::AccessLog;
use self::address::Address;
use self::route::Route;
use crate::auth::{Caller, Peer, Policy};
use crate::catalog::Workspace;
use crate::documents::Documents;
use crate::metrics::{Metrics, RequestLabels};
use crate::model::path::WILDCARD;
use crate::proxy::{Balancer, Proxy, headers};
use crate::reload::Reloading;
use crate::sources::health::Health;
use crate::sources::{Mode, Source};
use crate::status::Status;
use crate::tls::client::Configs;

/// How long a request waits for the source's first load.
const LOAD_PATIENCE: Duration = Duration::from_secs(10);

pub struct Settings {
    /// Empty, or a path with no trailing slash.
    pub path_prefix: String,
    pub upstream_timeout: Duration,
    pub max_body_size: u64,
    pub access_log: bool,
}

/// What all worker threads share.
pub struct Shared {
    pub settings: Settings,
    /// Set once it has loaded.
    pub source: SetOnce<Source>,
    pub policy: Policy,
    pub documents: Documents,
    pub upstream_tls: Reloading<Configs>,
    pub balancer: Arc<Balancer>,
    pub streams: Arc<Streams>,
    pub health: Arc<Health>,
    pub metrics: Metrics,
    /// Cancelled when the process has been told to stop, which turns `/readyz` off.
    pub stopping: CancellationToken,
}

/// One worker thread's gateway.
pub struct Gateway {
    shared: Arc<Shared>,
    proxy: Proxy,
}

/// One request, and who sent it.
struct Exchange<'a> {
    head: request::Parts,
    peer: &'a Peer,
    caller: Caller,
}

/// The workspace that a request is for.
struct Scope<'a> {
    source: &'a Source,
    /// As the request spells it. Empty for a request that kcp must place itself.
    name: &'a str,
    workspace: Option<Arc<Workspace>>,
}

impl Gateway {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { proxy: Proxy::new(shared.upstream_tls.clone(), shared.balancer.clone()), shared }
    }

    pub async fn handle(&self, peer: &Peer, request: Request<Incoming>) -> Response<Body> {
        let (mut head, body) = request.into_parts();
        let uri = head.uri.clone();
        let caller = Caller::identify(peer, &mut head.headers);
        let mut exchange = Exchange { head, peer, caller };
        let log = self.shared.settings.access_log.then(|| AccessLog::start(&mut exchange));

        let address = Address::parse(&uri, &self.shared.settings.path_prefix);
        let route = address.as_ref().map(|address| Route::of(address, &exchange.head));
        let outcome = match (&address, &route) {
            (Ok(address), Ok(route)) => self.dispatch(&mut exchange, address, route, body).await,
            (Err(refusal), _) | (_, &Err(refusal)) => Err(refusal.clone()),
        };
        let mut response = outcome.unwrap_or_else(|status| status.into_response().map(Body::from));
        let labels =
            RequestLabels { route: route.map_or("invalid", |route| route.label()), code: response.status().as_u16() };
        self.shared.metrics.requests.get_or_create(&labels).inc();
        if let Some(log) = log {
            log.finish(&exchange, address.ok().and_then(|address| address.workspace).as_deref(), &mut response);
        }
        response
    }

    async fn dispatch(
        &self,
        exchange: &mut Exchange<'_>,
        address: &Address<'_>,
        route: &Route<'_>,
        body: Incoming,
    ) -> Result<Response<Body>, Status> {
        if headers::has_come_round(&exchange.head.headers) {
            let message = "forwarding loop: this request has already passed through this specgate, so an upstream or endpoint URL leads back to it";
            return Err(Status::new(StatusCode::LOOP_DETECTED, message));
        }
        match route {
            Route::Live => return Ok(pages::text("ok")),
            Route::Ready => return self.shared.readiness().map(|()| pages::text("ok")),
            Route::Page(page) => return pages::serve(*page, exchange),
            Route::Document(_) | Route::Resource(_) => {}
        }
        let scope = self.scope(address).await?;
        if let Some(repeated) = &address.repeated {
            self.require_same_workspace(exchange, &scope, repeated).await?;
        }
        match route {
            Route::Document(wanted) if scope.has_own_documents() => {
                let workspace = self.admit(exchange, &scope).await?;
                self.serve_document(exchange, &workspace.surface.apis, wanted).await
            }
            // Boxed, so that requests for documents do not carry the proxy's state, nor open watches any.
            _ => Box::pin(self.forward(exchange, &scope, address, route.resource(), body)).await,
        }
    }

    async fn scope<'a>(&'a self, address: &'a Address<'_>) -> Result<Scope<'a>, Status> {
        let source = match self.shared.source.get() {
            Some(source) => source,
            None => Box::pin(tokio::time::timeout(LOAD_PATIENCE, self.shared.source.wait()))
                .await
                .map_err(|_| still_loading())?,
        };
        let name = match (&address.workspace, &source.mode) {
            (Some(name), _) => name,
            (None, Mode::Manifests { .. } | Mode::Cluster { .. }) => "root",
            (None, Mode::OnDemand { .. } | Mode::Mirror { .. }) => "",
            (None, Mode::Export { .. }) => {
                return Err(Status::not_found("an export is served under /clusters/<cluster name> and /clusters/*"));
            }
        };
        Ok(Scope { source, name, workspace: source.catalog.workspace(name) })
    }

    async fn require_same_workspace(
        &self,
        exchange: &Exchange<'_>,
        scope: &Scope<'_>,
        other: &str,
    ) -> Result<(), Status> {
        let is_same = scope
            .workspace
            .as_ref()
            .zip(scope.source.catalog.workspace(other))
            .is_some_and(|(one, other)| one.cluster == other.cluster);
        // Only someone who may use the workspace learns that two names are one.
        if is_same && self.authorize(exchange, scope).await.is_ok() {
            return Ok(());
        }
        Err(Status::not_found(format!(
            "the path names two workspaces, {} and {other}: kubectl 1.34 and later put the server URL's path before a --raw path, so use a server URL with the same workspace or with none",
            scope.name
        )))
    }
}

impl Scope<'_> {
    /// In front of kcp, whatever specgate does not know is kcp's to answer.
    fn has_own_documents(&self) -> bool {
        match self.source.mode {
            Mode::OnDemand { .. } => !self.name.is_empty() && self.name != WILDCARD,
            Mode::Mirror { .. } => self.workspace.is_some(),
            _ => true,
        }
    }
}

impl Shared {
    pub fn readiness(&self) -> Result<(), Status> {
        match self.source.get() {
            _ if self.stopping.is_cancelled() => Err(Status::unavailable("specgate is stopping")),
            None => Err(still_loading()),
            Some(_) => Ok(()),
        }
    }
}

fn still_loading() -> Status {
    Status::unavailable("specgate is still loading its source").retry_soon()
}
