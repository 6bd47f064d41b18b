//! kcp, with no credentials of specgate's own: each workspace is read when it is asked for, as the caller.

pub(super) mod api_reader;
mod inspect;
mod upstream_health;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue};

use self::api_reader::ApiReader;
use self::upstream_health::UpstreamHealth;
use super::health::Health;
use super::scope::{Addressing, ApiServer, Apis, Destination, ExportScope, ResourceName, Scope, Upstreams};
use super::source::{Inspection, Source};
use crate::model::path::{self, ExportName, PATH_RULE, WILDCARD};
use crate::model::status::Status;
use crate::model::target::Target;
use crate::net::proxy::{Proxy, UpstreamClient};
use crate::net::tls::client::Trust;
use crate::util::build_pool::BuildPool;

const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
const INSPECTION_TIMEOUT: Duration = Duration::from_secs(25);

struct OnDemand {
    upstream: Arc<Upstream>,
    reader: ApiReader,
    upstream_health: Arc<UpstreamHealth>,
}

struct Upstream {
    target: Arc<Target>,
    trust: Trust,
    /// For specgate's own requests: probes and the status API.
    proxy: Proxy,
}

pub fn start(
    target: Arc<Target>,
    trust: Trust,
    proxy: Proxy,
    cache_size: u64,
    build_pool: Arc<BuildPool>,
    health: &Arc<Health>,
) -> Box<dyn Source> {
    let upstream = Arc::new(Upstream { target, trust, proxy });
    let upstream_health = Arc::new(UpstreamHealth::new(health.feed("upstream")));
    tokio::spawn(keep_probing(upstream.clone(), upstream_health.clone()));
    Box::new(OnDemand {
        upstream,
        reader: ApiReader::new(cache_size, build_pool, upstream_health.clone()),
        upstream_health,
    })
}

async fn keep_probing(upstream: Arc<Upstream>, upstream_health: Arc<UpstreamHealth>) {
    upstream_health.keep_probing(&upstream.client("", HeaderMap::new(), PROBE_TIMEOUT)).await;
}

impl Upstream {
    fn client<'a>(&'a self, root: &'a str, headers: HeaderMap, timeout: Duration) -> UpstreamClient<'a> {
        UpstreamClient {
            proxy: &self.proxy,
            target: &self.target,
            trust: &self.trust,
            root,
            headers,
            identified: false,
            timeout,
        }
    }
}

impl OnDemand {
    fn server(&self, name: &str) -> ApiServer<'_> {
        ApiServer::at(&self.upstream.target, &self.upstream.trust).in_cluster(name)
    }

    fn endpoint(&self, export: &ExportScope, name: &str) -> ApiServer<'_> {
        ApiServer::at(&self.upstream.target, &self.upstream.trust).at_address_of(export).in_cluster(name)
    }

    async fn inspect_as(&self, name: &str, authorization: HeaderValue) -> Result<Inspection, Status> {
        if !path::is_path(name) {
            return Err(Status::not_found(format!("{name:?} is no workspace path or cluster name: {PATH_RULE}")));
        }
        let headers = HeaderMap::from_iter([(AUTHORIZATION, authorization)]);
        let root = self.server(name).root;
        let server = self.upstream.client(&root, headers.clone(), INSPECTION_TIMEOUT);
        let upstream = self.upstream.client("", headers, INSPECTION_TIMEOUT);
        inspect::now(&self.reader, name, &server, &upstream).await
    }
}

impl Source for OnDemand {
    fn scope<'a>(&'a self, name: Option<&'a str>) -> Result<Scope<'a>, Status> {
        let apis = match name {
            None | Some(WILDCARD) => Apis::PassedOn,
            Some(name) => Apis::ReadAsCaller(&self.reader, self.server(name)),
        };
        Ok(Scope { name: name.unwrap_or_default(), apis, export: None, upstreams: self })
    }

    fn export_scope<'a>(&'a self, export: &ExportName, name: &'a str) -> Result<Scope<'a>, Status> {
        let export = ExportScope::as_requested(export);
        let apis = Apis::ReadAsCaller(&self.reader, self.endpoint(&export, name));
        Ok(Scope { name, apis, export: Some(export), upstreams: self })
    }

    fn upstream(&self) -> Option<&Arc<Target>> {
        Some(&self.upstream.target)
    }

    fn readiness(&self) -> Result<(), Status> {
        self.upstream_health.readiness()
    }

    fn inspect<'a>(
        &'a self,
        name: &'a str,
        authorization: Option<HeaderValue>,
    ) -> BoxFuture<'a, Result<Inspection, Status>> {
        match authorization {
            Some(authorization) => Box::pin(self.inspect_as(name, authorization)),
            None => Box::pin(inspect::as_last_read(&self.reader, name)),
        }
    }
}

impl Upstreams for OnDemand {
    fn authorizers(&self, scope: &Scope) -> Vec<ApiServer<'_>> {
        match &scope.export {
            Some(export) => vec![self.endpoint(export, scope.name)],
            None => vec![self.server(scope.name)],
        }
    }

    fn destination(&self, _: &Scope, _: ResourceName) -> Result<Destination<'_>, Status> {
        Ok(Destination::upstream(&self.upstream.target, &self.upstream.trust, Addressing::Unchanged))
    }
}
