//! The status API, which reports on the source, its workspaces and their APIs.
//!
//! Each handler's attribute and parameter types define both its route and its part of the OpenAPI document.

use std::sync::Arc;

use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::response::{IntoResponse, Response};
use http::HeaderMap;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, OpenApi};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::status_types::{
    Api, Export, ExportPage, ExportReference, Feed, Overview, Problem, Replica, Schema, WorkspaceDetail, WorkspacePage,
    WorkspaceSummary,
};
use crate::catalog::routing::ExportId;
use crate::catalog::{Catalog, Explanation, PublishedExport, Workspace};
use crate::documents::{Kind, kinds};
use crate::model::path::ExportName;
use crate::model::status::{Status, StatusBody};
use crate::serve::handler::Shared;
use crate::sources::health::FeedReport;
use crate::sources::{Inspection, ResourceName, Scope, Source};
use crate::util::text;

#[derive(OpenApi)]
#[openapi(info(title = "specgate status API", description = "Served on --admin-listen."))]
struct StatusApi;

pub fn router() -> OpenApiRouter<Arc<Shared>> {
    OpenApiRouter::with_openapi(StatusApi::openapi())
        .routes(routes!(status))
        .routes(routes!(workspaces))
        .routes(routes!(workspace))
        .routes(routes!(exports))
}

/// The state of the source.
#[utoipa::path(get, path = "/status", responses((status = 200, description = "The state.", body = Overview)))]
async fn status(State(shared): State<Arc<Shared>>) -> PrettyJson<Overview> {
    let feed = |feed: FeedReport| Feed {
        name: feed.name.to_string(),
        stale_seconds: feed.stale_for.as_secs_f64(),
        error: feed.error,
    };
    let shards = shared.shards.get().map(|shards| shards.current()).unwrap_or_default();
    PrettyJson(Overview {
        version: env!("CARGO_PKG_VERSION"),
        ready: shared.readiness().is_ok(),
        workspaces: shared.workspace_count(),
        feeds: shared.health.feeds().into_iter().map(feed).collect(),
        shards: shards.iter().map(|shard| shard.as_ref().into()).collect(),
        problems: shared.health.file_problems().into_iter().map(|in_file| in_file.problem.into()).collect(),
    })
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct WorkspacesQuery {
    /// The size of a page; 100 by default.
    #[param(value_type = Option<usize>, minimum = 1, maximum = 1000)]
    limit: Option<String>,
    /// From the previous page.
    r#continue: Option<String>,
    /// Only those that bind this export: its workspace's path or cluster name, a colon or a slash, and its name.
    #[param(example = "root:provider:widgets", pattern = "[:/]")]
    export: Option<String>,
}

/// The workspaces, in the order of their paths.
#[utoipa::path(
    get,
    path = "/workspaces",
    params(WorkspacesQuery),
    responses(
        (status = 200, description = "One page.", body = WorkspacePage),
        (status = 400, description = "A parameter is invalid.", body = StatusBody),
        (status = 503, description = "The source is still loading.", body = StatusBody),
    ),
)]
async fn workspaces(
    State(shared): State<Arc<Shared>>,
    query: Result<Query<WorkspacesQuery>, QueryRejection>,
) -> Result<PrettyJson<WorkspacePage>, Status> {
    let Query(query) = query.map_err(|rejection| Status::bad_request(rejection.body_text()))?;
    let size = page_size(query.limit.as_deref())?;
    let after = query.r#continue.unwrap_or_default();
    blocking(move || {
        let source = shared.loaded_source()?;
        let mut found = match &query.export {
            Some(export) => consumers(source, export, &after, size + 1)?,
            None => source.workspaces(&after, size + 1),
        };
        let next = truncate_page(&mut found, size, |last| last.path.to_string());
        Ok(WorkspacePage { items: found.iter().map(|workspace| workspace.as_ref().into()).collect(), r#continue: next })
    })
    .await
}

fn consumers(source: &dyn Source, export: &str, after: &str, limit: usize) -> Result<Vec<Arc<Workspace>>, Status> {
    let Some((workspace, name)) = export.rsplit_once([':', '/']) else {
        return Err(Status::bad_request("export must be <its workspace>:<its name>, such as root:provider:widgets"));
    };
    let export = source.export_id(&ExportName { workspace: workspace.into(), name: name.into() });
    match (source.store(), export) {
        (Some(store), Some(export)) => Ok(store.catalog().page_of_consumers(&export, after, limit)),
        _ => Ok(Vec::new()),
    }
}

/// One workspace: where each API came from, where it is routed, and why any was left out.
///
/// On demand, the workspace is read with this request's bearer token, if it has one.
#[utoipa::path(
    get,
    path = "/workspaces/{workspace}",
    params(("workspace" = String, Path, description = "A path or a logical cluster name.", example = "root")),
    responses(
        (status = 200, description = "The workspace.", body = WorkspaceDetail),
        (status = 404, description = "specgate knows no such workspace.", body = StatusBody),
        (status = 503, description = "The source is still loading.", body = StatusBody),
    ),
)]
async fn workspace(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
    name: Result<Path<String>, PathRejection>,
) -> Result<PrettyJson<WorkspaceDetail>, Status> {
    let Path(name) = name.map_err(|rejection| Status::not_found(rejection.body_text()))?;
    let inspection = shared.loaded_source()?.inspect(&name, headers.get(AUTHORIZATION).cloned()).await?;
    blocking(move || detail(&shared, &name, inspection)).await
}

fn detail(shared: &Shared, name: &str, inspection: Inspection) -> Result<WorkspaceDetail, Status> {
    let Inspection { workspace, explanation } = inspection;
    let source = shared.loaded_source()?;
    let scope = source.scope(Some(name))?;
    let mut kinds = workspace.as_ref().map(|workspace| kinds(&workspace.apis.set)).unwrap_or_default();
    kinds.retain(|kind| !explanation.unbound.iter().any(|api| api.is(kind.group, kind.plural)));
    let apis = kinds.iter().map(|kind| describe(kind, &scope, &explanation, source, shared)).collect();

    let is_here = |other: &str| source.scope(Some(other)).is_ok_and(|other| other.cluster() == scope.cluster());
    let mut in_files = shared.health.file_problems();
    in_files.retain(|in_file| in_file.workspace.as_deref().is_some_and(is_here));
    let mut problems: Vec<Problem> = in_files.into_iter().map(|in_file| in_file.problem.into()).collect();
    problems.extend(explanation.problems.into_iter().map(Problem::from));
    let unread = || WorkspaceSummary { path: name.into(), cluster: name.into(), shard: None };
    Ok(WorkspaceDetail { workspace: workspace.as_deref().map_or_else(unread, WorkspaceSummary::from), apis, problems })
}

fn describe(kind: &Kind, scope: &Scope, explanation: &Explanation, source: &dyn Source, shared: &Shared) -> Api {
    let resource = ResourceName { group: kind.group, plural: kind.plural, subresource: "" };
    let destinations = match scope.wildcard(resource) {
        Some(wildcard) if !wildcard.endpoints.is_empty() => Ok(wildcard.endpoints),
        _ => scope.destination(resource).map(|destination| vec![destination]),
    };
    let targets: Vec<_> = destinations.iter().flatten().map(|destination| &destination.target).collect();
    let urls: Vec<String> = targets.iter().map(ToString::to_string).collect();
    let replicas = match targets.as_slice() {
        [only] => shared.balancer.replicas(only),
        _ => None,
    };
    let origin = scope.workspace().and_then(|workspace| workspace.apis.revision_of(kind.group, kind.plural));
    Api {
        group: kind.group.into(),
        version: kind.version.into(),
        resource: kind.plural.into(),
        kind: kind.name.into(),
        source: explanation.source_of(kind.group, kind.plural, kind.custom.is_none()).into(),
        export: origin.map(|(export, _)| reference_to(export, source)),
        revision: origin.map(|(_, revision)| revision.schema_name.clone()),
        routed_to: destinations.is_ok().then(|| urls.join(", ")),
        replicas: replicas.map(|replicas| replicas.into_iter().map(Replica::from).collect()),
        routing_error: destinations.err().map(|status| status.message()),
    }
}

/// The export may be gone, because a binding keeps its resources when its export is deleted.
fn reference_to(export: &ExportId, source: &dyn Source) -> ExportReference {
    match source.store().and_then(|store| store.catalog().exports.get(export)) {
        Some(published) => published.as_ref().into(),
        None => ExportReference { workspace: export.workspace.to_string(), name: export.name.to_string() },
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct ExportsQuery {
    /// The size of a page; 100 by default.
    #[param(value_type = Option<usize>, minimum = 1, maximum = 1000)]
    limit: Option<String>,
    /// From the previous page.
    r#continue: Option<String>,
}

/// The exports, with their endpoints and schema revisions.
///
/// On demand, and in front of plain clusters, there are none.
#[utoipa::path(
    get,
    path = "/exports",
    params(ExportsQuery),
    responses(
        (status = 200, description = "One page.", body = ExportPage),
        (status = 400, description = "A parameter is invalid.", body = StatusBody),
        (status = 503, description = "The source is still loading.", body = StatusBody),
    ),
)]
async fn exports(
    State(shared): State<Arc<Shared>>,
    query: Result<Query<ExportsQuery>, QueryRejection>,
) -> Result<PrettyJson<ExportPage>, Status> {
    let Query(query) = query.map_err(|rejection| Status::bad_request(rejection.body_text()))?;
    let size = page_size(query.limit.as_deref())?;
    let after = query.r#continue.as_deref().map(parse_token);
    blocking(move || {
        let Some(store) = shared.loaded_source()?.store() else { return Ok(ExportPage::default()) };
        let catalog = store.catalog();
        let mut found = catalog.exports.page(after.as_ref(), size + 1);
        let next = truncate_page(&mut found, size, |last| format!("{}/{}", last.id.workspace, last.id.name));
        let items = found.iter().map(|export| describe_export(export, catalog)).collect();
        Ok(ExportPage { items, r#continue: next })
    })
    .await
}

fn parse_token(token: &str) -> ExportId {
    let (workspace, name) = token.split_once('/').unwrap_or((token, ""));
    ExportId { workspace: workspace.into(), name: name.into() }
}

fn describe_export(export: &PublishedExport, catalog: &Catalog) -> Export {
    let mut problems = export.problems(&catalog.exports);
    let endpoints = catalog.endpoint_sets.get(&export.id);
    problems.extend(endpoints.gap.iter().map(ToString::to_string));
    Export {
        export: export.into(),
        address: format!("/services/apiexport/{}/{}", export.cluster, export.id.name),
        endpoints: endpoints.urls.iter().map(ToString::to_string).collect(),
        schemas: export.revisions.iter().map(Schema::from).collect(),
        consumers: catalog.exports.consumer_count(&export.id),
        problems,
    }
}

const DEFAULT_PAGE_SIZE: usize = 100;
const MAX_PAGE_SIZE: usize = 1000;

fn page_size(limit: Option<&str>) -> Result<usize, Status> {
    match limit.map(str::parse) {
        None => Ok(DEFAULT_PAGE_SIZE),
        Some(Ok(limit @ 1..=MAX_PAGE_SIZE)) => Ok(limit),
        Some(_) => Err(Status::bad_request(format!("limit must be a number from 1 to {MAX_PAGE_SIZE}"))),
    }
}

/// Cuts `found` to one page. If it was longer, returns the `continue` token for the next page.
fn truncate_page<T>(found: &mut Vec<T>, size: usize, token: impl FnOnce(&T) -> String) -> Option<String> {
    let has_more = found.len() > size;
    found.truncate(size);
    if has_more { found.last().map(token) } else { None }
}

/// Indented, since people read it with curl.
pub struct PrettyJson<T>(pub T);

impl<T: Serialize> IntoResponse for PrettyJson<T> {
    fn into_response(self) -> Response {
        match serde_json::to_string_pretty(&self.0) {
            Ok(json) => ([(CONTENT_TYPE, "application/json")], text::printable(&json) + "\n").into_response(),
            Err(error) => IntoResponse::into_response(Status::internal(error.to_string())),
        }
    }
}

/// Runs off the async threads, because paging through many workspaces is slow and an explanation locks the store.
async fn blocking<T: Send + 'static>(
    answer: impl FnOnce() -> Result<T, Status> + Send + 'static,
) -> Result<PrettyJson<T>, Status> {
    let answered = tokio::task::spawn_blocking(answer).await.map_err(|error| Status::internal(error.to_string()))?;
    answered.map(PrettyJson)
}
