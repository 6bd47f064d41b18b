//! What specgate knows, and why: its source, its workspaces, and each workspace's APIs.

use serde::Serialize;
use utoipa::{OpenApi, ToSchema};

use crate::catalog::{self, Explanation, Workspace};
use crate::documents::kinds;
use crate::gateway::Shared;
use crate::sources::{Mode, Source};
use crate::status::{Status, StatusBody};

const DEFAULT_PAGE: usize = 100;
const LARGEST_PAGE: usize = 1000;

#[derive(OpenApi)]
#[openapi(
    info(title = "specgate status API", description = "Served on --admin-listen."),
    paths(status, workspaces, workspace)
)]
struct StatusApi;

pub fn document() -> utoipa::openapi::OpenApi {
    StatusApi::openapi()
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    version: &'static str,
    ready: bool,
    /// Always 0 on demand, which keeps no catalog.
    workspaces: usize,
    feeds: Vec<Feed>,
    /// What is wrong in manifest files. Conflicts between objects are listed with their workspace.
    problems: Vec<Problem>,
}

/// One folder, watch or server that the source reads.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Feed {
    name: String,
    /// 0 while it is current.
    stale_seconds: f64,
    error: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Problem {
    /// A file and line, or a watch.
    location: String,
    message: String,
}

impl From<catalog::Problem> for Problem {
    fn from(catalog::Problem { location, message }: catalog::Problem) -> Self {
        Self { location, message }
    }
}

#[derive(Serialize, ToSchema)]
pub struct WorkspacePage {
    items: Vec<WorkspaceSummary>,
    /// Pass it as `continue` for the next page. Null on the last.
    r#continue: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct WorkspaceSummary {
    path: String,
    /// The name that upstreams are given.
    cluster: String,
    shard: Option<String>,
}

impl From<&Workspace> for WorkspaceSummary {
    fn from(workspace: &Workspace) -> Self {
        Self {
            path: workspace.path.to_string(),
            cluster: workspace.cluster.to_string(),
            shard: workspace.shard.as_deref().map(str::to_owned),
        }
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkspaceDetail {
    workspace: WorkspaceSummary,
    apis: Vec<Api>,
    /// Why anything was left out.
    problems: Vec<Problem>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Api {
    group: String,
    version: String,
    resource: String,
    kind: String,
    /// `built-in`, `kcp`, or the object that brings it.
    source: String,
    /// The URL that its requests go to.
    routed_to: Option<String>,
    /// Why they go nowhere.
    routing_error: Option<String>,
    /// The ready addresses of a `.svc` host. Null where DNS resolves the host.
    replicas: Option<Vec<Replica>>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Replica {
    address: String,
    app_protocol: Option<String>,
}

impl From<catalog::services::Replica> for Replica {
    fn from(replica: catalog::services::Replica) -> Self {
        Self { address: replica.address.to_string(), app_protocol: replica.app_protocol }
    }
}

/// The state of the source.
#[utoipa::path(get, path = "/status", responses((status = 200, description = "The state.", body = Overview)))]
pub fn status(shared: &Shared) -> Overview {
    let feed = |feed: crate::sources::health::FeedHealth| Feed {
        name: feed.name,
        stale_seconds: feed.stale_for.as_secs_f64(),
        error: feed.error,
    };
    Overview {
        version: env!("CARGO_PKG_VERSION"),
        ready: shared.readiness().is_ok(),
        workspaces: shared.source.get().map_or(0, |source| source.catalog.len()),
        feeds: shared.health.feeds().into_iter().map(feed).collect(),
        problems: shared.health.file_problems().into_iter().map(|(_, problem)| problem.into()).collect(),
    }
}

fn loaded(shared: &Shared) -> Result<&Source, Status> {
    shared.source.get().ok_or_else(|| Status::unavailable("specgate is still loading its source"))
}

/// The workspaces, in the order of their paths.
#[utoipa::path(
    get,
    path = "/workspaces",
    params(
        ("limit" = Option<usize>, Query, minimum = 1, maximum = 1000, description = "The size of a page; 100 by default."),
        ("continue" = Option<String>, Query, description = "From the previous page."),
    ),
    responses(
        (status = 200, description = "One page.", body = WorkspacePage),
        (status = 400, description = "A parameter is invalid.", body = StatusBody),
        (status = 503, description = "The source is still loading.", body = StatusBody),
    ),
)]
pub fn workspaces(shared: &Shared, query: &str) -> Result<WorkspacePage, Status> {
    let mut limit = None;
    let mut after = None;
    for (name, value) in form_urlencoded::parse(query.as_bytes()) {
        let is_repeated = match name.as_ref() {
            "limit" => {
                let number = value.parse().ok().filter(|limit| (1..=LARGEST_PAGE).contains(limit));
                limit
                    .replace(number.ok_or_else(|| {
                        Status::bad_request(format!("limit must be a number from 1 to {LARGEST_PAGE}"))
                    })?)
                    .is_some()
            }
            "continue" => after.replace(value).is_some(),
            _ => return Err(Status::bad_request(format!("unknown parameter {name:?}; there are: limit, continue"))),
        };
        if is_repeated {
            return Err(Status::bad_request(format!("{name} is given twice")));
        }
    }
    let limit = limit.unwrap_or(DEFAULT_PAGE);
    let page = loaded(shared)?.catalog.page(&after.unwrap_or_default(), limit + 1);
    let items: Vec<WorkspaceSummary> = page.iter().take(limit).map(|workspace| workspace.as_ref().into()).collect();
    Ok(WorkspacePage { r#continue: items.last().filter(|_| page.len() > limit).map(|last| last.path.clone()), items })
}

/// One workspace: where each API came from, where it is routed, and why any was left out.
#[utoipa::path(
    get,
    path = "/workspaces/{workspace}",
    params(("workspace" = String, Path, description = "A path or a logical cluster name.", example = "root")),
    responses(
        (status = 200, description = "The workspace.", body = WorkspaceDetail),
        (status = 404, description = "The catalog has no such workspace.", body = StatusBody),
        (status = 503, description = "The source is still loading.", body = StatusBody),
    ),
)]
pub fn workspace(shared: &Shared, name: &str) -> Result<WorkspaceDetail, Status> {
    let source = loaded(shared)?;
    let workspace =
        source.catalog.workspace(name).ok_or_else(|| Status::not_found(format!("there is no workspace {name:?}")))?;
    let explanation: Explanation =
        source.store.as_ref().and_then(|store| store.lock().explain(name)).unwrap_or_default();
    let describe = |kind: crate::documents::Kind| {
        let route = source.destination(Some(&workspace), kind.group, kind.plural, "");
        let explained = explanation
            .sources
            .iter()
            .find(|(api, _)| api.is(kind.group, kind.plural))
            .map(|(_, source)| source.as_str());
        let replicas = route.as_ref().ok().and_then(|route| shared.balancer.replicas(&route.target));
        let otherwise = match (&source.mode, kind.custom) {
            (Mode::Export { .. }, _) => "the export",
            (_, Some(_)) => "kcp",
            (_, None) => "built-in",
        };
        Api {
            group: kind.group.into(),
            version: kind.version.into(),
            resource: kind.plural.into(),
            kind: kind.name.into(),
            source: explained.unwrap_or(otherwise).into(),
            routed_to: route.as_ref().ok().map(|route| route.target.to_string()),
            replicas: replicas.map(|replicas| replicas.into_iter().map(Replica::from).collect()),
            routing_error: route.err().map(|status| status.message().into()),
        }
    };
    let is_here = |place: &str| source.catalog.workspace(place).is_some_and(|other| other.cluster == workspace.cluster);
    let in_files = shared.health.file_problems().into_iter().filter(|(place, _)| place.as_deref().is_some_and(is_here));
    Ok(WorkspaceDetail {
        workspace: workspace.as_ref().into(),
        apis: kinds(&workspace.surface.apis).into_iter().map(describe).collect(),
        problems: in_files
            .map(|(_, problem)| problem)
            .chain(explanation.problems.iter().cloned())
            .map(Problem::from)
            .collect(),
    })
}
