//! Index pages for `/`, `/clusters` and similar paths when no upstream serves them, and hints for mistyped workspaces.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::access;
use super::address::Address;
use super::body::{Reply, json_response};
use super::context::RequestContext;
use super::shared::Shared;
use crate::catalog::Workspace;
use crate::documents::listing_of_documents;
use crate::model::status::Status;
use crate::serve::auth::Policy;
use crate::sources::{ResourceName, Scope, Source};

const PAGE_SIZE: usize = 500;
/// With more workspaces than this, a mistyped name gets no suggestion.
const MAX_COMPARED: usize = 50_000;
const MAX_COMPARED_LEN: usize = 128;
const SUGGESTION_TIMEOUT: Duration = Duration::from_millis(200);

#[derive(Clone, Copy)]
pub enum IndexPage {
    Top,
    Workspaces,
    Workspace,
    Documents,
}

impl IndexPage {
    pub fn at(source: &dyn Source, address: &Address) -> Option<Self> {
        let index_page = match (&address.workspace, address.path()) {
            _ if address.shard.is_some() || address.export.is_some() || address.repeated.is_some() => return None,
            // No upstream accepts an empty workspace name.
            (None, "/clusters") if address.rest.ends_with('/') => return Some(Self::Workspaces),
            (None, "/clusters") => Self::Workspaces,
            (None, "") => Self::Top,
            (Some(_), "") => Self::Workspace,
            (_, "/openapi") if !address.rest.ends_with('/') => Self::Documents,
            _ => return None,
        };
        // Ignore the requested workspace, or the response would reveal whether it exists.
        let has_no_upstream = match source.scope(None) {
            Ok(root) => root.destination(ResourceName::default()).is_err(),
            Err(_) => address.workspace.is_none(),
        };
        has_no_upstream.then_some(index_page)
    }

    pub async fn answer(self, context: &RequestContext<'_>, source: &dyn Source) -> Reply {
        if let Self::Workspace | Self::Documents = self {
            let scope = source.scope(context.address.workspace.as_deref())?;
            access::authorized_apis(context, &scope, true).await?;
        }
        context.require_read()?;
        let content = match self {
            Self::Top => json!({
                "paths": ["/clusters", "/healthz", "/livez", "/readyz"],
                "message": "Each workspace is below /clusters/<workspace>, with its documents at /clusters/<workspace>/openapi/",
            }),
            Self::Workspaces => workspaces(context).await?,
            Self::Workspace => json!({"paths": ["/api", "/apis", "/openapi/", "/version"]}),
            Self::Documents => listing_of_documents().into(),
        };
        Ok(json_response(Bytes::from(format!("{content:#}\n"))))
    }
}

async fn workspaces(context: &RequestContext<'_>) -> Result<Value, Status> {
    if !matches!(context.shared.policy, Policy::Open) {
        return Err(Status::not_found(
            "workspaces are listed only with --auth none; yours is at /clusters/<its path>, such as /clusters/root:team/openapi/",
        ));
    }
    let after = context.address.parameter("continue").unwrap_or_default().into_owned();
    let page = search(context.shared, move |source| source.workspaces(&after, PAGE_SIZE + 1)).await?;
    let paths = page.iter().take(PAGE_SIZE).map(|workspace| format!("/clusters/{}", workspace.path));
    let mut listing = json!({"paths": Vec::from_iter(paths)});
    if page.len() > PAGE_SIZE {
        listing["continue"] = page[PAGE_SIZE - 1].path.as_str().into();
    }
    Ok(listing)
}

/// Suggests a name only with `--auth none`, because it reveals which workspaces exist.
pub async fn suggest_workspace(context: &RequestContext<'_>, scope: &Scope<'_>, refusal: Status) -> Status {
    let shared = context.shared;
    if !matches!(shared.policy, Policy::Open) || scope.export.is_some() || scope.name.len() > MAX_COMPARED_LEN {
        return refusal;
    }
    let name = scope.name.to_owned();
    let searching = search(shared, move |source| {
        let is_small = source.workspace_count().is_some_and(|count| count <= MAX_COMPARED);
        nearest(&name, if is_small { source.workspaces("", MAX_COMPARED) } else { Vec::new() })
    });
    let hint = match tokio::time::timeout(SUGGESTION_TIMEOUT, searching).await {
        Ok(Ok(Some(nearest))) => format!("; the nearest is {:?}", nearest.path),
        _ => String::new(),
    };
    Status::new(refusal.code, format!("workspace access not permitted: there is no workspace {:?}{hint}", scope.name))
}

/// A workspace whose last path segment is `name` wins over any misspelling.
fn nearest(name: &str, workspaces: Vec<Arc<Workspace>>) -> Option<Arc<Workspace>> {
    let ending = format!(":{name}");
    let distance = |path: &str| if path.ends_with(&ending) { 0 } else { strsim::osa_distance(name, path) };
    workspaces.into_iter().filter(|workspace| workspace.path != name).min_by_key(|workspace| distance(&workspace.path))
}

/// Scanning all workspaces is slow, so searches run on a blocking thread, one at a time.
async fn search<T: Send + 'static>(
    shared: &Arc<Shared>,
    work: impl FnOnce(&dyn Source) -> T + Send + 'static,
) -> Result<T, Status> {
    static ONE_AT_A_TIME: Semaphore = Semaphore::const_new(1);
    let permit = ONE_AT_A_TIME.acquire().await;
    let shared = shared.clone();
    let searching = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        shared.loaded_source().map(work)
    });
    searching.await.map_err(|error| Status::internal(error.to_string()))?
}
