//! kcp, with no credentials of specgate's own: each workspace is read when it is asked for, as the caller.

pub(super) mod api_reader;
mod upstream_health;

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue};
use serde::Deserialize;
use serde_json::value::RawValue;

use self::api_reader::{ApiReader, ApiRequest, ApiResult};
use self::upstream_health::UpstreamHealth;
use super::health::Health;
use super::scope::{Addressing, ApiServer, Apis, Destination, ExportScope, ResourceName, Scope, Upstreams};
use super::source::{Inspection, Source};
use crate::catalog::object::Kind;
use crate::catalog::read::Reader;
use crate::catalog::{Explanation, Problem, SourceKind, Workspace};
use crate::model::digest::Digest;
use crate::model::path::{self, ExportName, PATH_RULE, WILDCARD};
use crate::model::status::Status;
use crate::model::target::Target;
use crate::net::fetch::{self, Failure, Fetch};
use crate::net::proxy::{Proxy, Sender, UpstreamClient};
use crate::net::tls::client::Trust;
use crate::util::build_pool::BuildPool;

const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
const INSPECTION_TIMEOUT: Duration = Duration::from_secs(25);
const LISTS: [(Kind, &str); 2] = [
    (Kind::Binding, "/apis/apis.kcp.io/v1alpha1/apibindings"),
    (Kind::Crd, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"),
];
const ADVICE: &str = "send this request with a bearer token that may list the workspace's APIBindings and CRDs";

struct OnDemand {
    upstream: Arc<Upstream>,
    reader: ApiReader,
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
    let reader = ApiReader::new(cache_size, build_pool, upstream_health.clone());
    let source = OnDemand { upstream: upstream.clone(), reader };
    tokio::spawn(
        async move { upstream_health.keep_probing(&upstream.client("", HeaderMap::new(), PROBE_TIMEOUT)).await },
    );
    Box::new(source)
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
            sender: Sender::own(),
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

    /// Reads the workspace now, with the operator's credentials.
    async fn inspect_as(&self, name: &str, authorization: HeaderValue) -> Result<Inspection, Status> {
        if !path::is_path(name) {
            return Err(Status::not_found(format!("{name:?} is not a workspace path or cluster name: {PATH_RULE}")));
        }
        let headers = HeaderMap::from_iter([(AUTHORIZATION, authorization)]);
        let root = self.server(name).root;
        let server = self.upstream.client(&root, headers.clone(), INSPECTION_TIMEOUT);
        let upstream = self.upstream.client("", headers, INSPECTION_TIMEOUT);
        // A random caller has no cached access, so the upstream decides.
        let caller = Digest::of(&fastrand::u128(..).to_string());
        let request = ApiRequest { name, caller, is_for_discovery: false, is_at_shard: false };
        let mut problems = Vec::new();
        let workspace = match self.reader.read(&request, &server, &upstream).await {
            Ok(ApiResult::Current(workspace)) => Some(workspace),
            Ok(ApiResult::Failed(read_failure, last_good)) => {
                problems.push(problem(read_failure.cause));
                last_good
            }
            Err(Failure::Refused(answer)) => return Err(Status::relay(&answer)),
            Err(Failure::Other(cause)) => return Err(Status::unavailable(cause)),
        };
        for (kind, path) in LISTS {
            match object_problems(&server, kind, path, name).await {
                Ok(found) => problems.extend(found),
                Err(failure) => problems.push(problem(format!("its {}s cannot be listed: {failure}", kind.name()))),
            }
        }
        Ok(inspection(workspace, problems))
    }

    async fn inspect_last_read(&self, name: &str) -> Result<Inspection, Status> {
        let (workspace, read_failure) = self.reader.last_read(name).await;
        if workspace.is_none() && read_failure.is_none() {
            return Err(Status::not_found(format!(
                "on demand, specgate knows only what callers have lately read, and nobody has read {name:?}. To have it read now, {ADVICE}"
            )));
        }
        let note =
            problem(format!("on demand, this is what a caller last read. To learn why a kind is missing, {ADVICE}"));
        let failure = read_failure.map(|read_failure| problem(read_failure.cause));
        Ok(inspection(workspace, failure.into_iter().chain([note]).collect()))
    }
}

impl Source for OnDemand {
    fn scope<'a>(&'a self, name: Option<&'a str>) -> Result<Scope<'a>, Status> {
        let apis = match name {
            None | Some(WILDCARD) => Apis::PassedOn,
            Some(name) => Apis::ReadAsCaller(&self.reader, self.server(name)),
        };
        Ok(Scope::new(name.unwrap_or_default(), apis, self))
    }

    fn export_scope<'a>(&'a self, export: &ExportName, name: &'a str) -> Result<Scope<'a>, Status> {
        let export = ExportScope::as_requested(export);
        let apis = Apis::ReadAsCaller(&self.reader, self.endpoint(&export, name));
        Ok(Scope::new(name, apis, self).at_export(export))
    }

    fn upstream(&self) -> Option<&Arc<Target>> {
        Some(&self.upstream.target)
    }

    fn readiness(&self) -> Result<(), Status> {
        self.reader.upstream_health.readiness()
    }

    fn inspect<'a>(
        &'a self,
        name: &'a str,
        authorization: Option<HeaderValue>,
    ) -> BoxFuture<'a, Result<Inspection, Status>> {
        match authorization {
            Some(authorization) => Box::pin(self.inspect_as(name, authorization)),
            None => Box::pin(self.inspect_last_read(name)),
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

fn problem(message: impl Display) -> Problem {
    Problem::new("upstream", message)
}

fn inspection(workspace: Option<Arc<Workspace>>, problems: Vec<Problem>) -> Inspection {
    let explanation = Explanation { problems, only_source: Some("the upstream"), ..Explanation::default() };
    Inspection { workspace, explanation }
}

async fn object_problems(server: &impl Fetch, kind: Kind, path: &str, name: &str) -> Result<Vec<Problem>, Failure> {
    #[derive(Deserialize)]
    struct List {
        items: Option<Vec<Box<RawValue>>>,
    }
    let list: List = fetch::json(server, path).await?;
    let name = name.to_owned();
    let describe = move |item: Box<RawValue>| {
        let parsed = Reader::new(SourceKind::Kcp).read(kind, item.get()).ok()?;
        let cause = match parsed.object {
            Ok(object) => object?.body.exclusion_reason()?.to_owned(),
            Err(cause) => cause.to_string(),
        };
        Some(problem(format!("{} {:?} in {name}: {cause}", kind.name(), parsed.key.name)))
    };
    let describe_all = move || list.items.into_iter().flatten().filter_map(describe).collect();
    tokio::task::spawn_blocking(describe_all).await.map_err(Failure::other)
}
