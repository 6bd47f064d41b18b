//! The status API's list of exports.

use std::sync::Arc;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use serde::Deserialize;
use utoipa::IntoParams;

use super::paging;
use super::respond::{PrettyJson, blocking};
use super::status_types::{Export, ExportPage, Schema};
use crate::catalog::routing::ExportId;
use crate::catalog::{Catalog, PublishedExport};
use crate::model::status::{Status, StatusBody};
use crate::serve::handler::Shared;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct ExportsQuery {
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
pub async fn exports(
    State(shared): State<Arc<Shared>>,
    query: Result<Query<ExportsQuery>, QueryRejection>,
) -> Result<PrettyJson<ExportPage>, Status> {
    let Query(query) = query.map_err(|rejection| Status::bad_request(rejection.body_text()))?;
    let size = paging::page_size(query.limit.as_deref())?;
    let after = query.r#continue.as_deref().map(parse_token);
    blocking(move || {
        let Some(store) = shared.loaded_source()?.store() else { return Ok(ExportPage::default()) };
        let catalog = store.catalog();
        let mut found = catalog.exports.page(after.as_ref(), size + 1);
        let next = paging::cut(&mut found, size, |last| format!("{}/{}", last.id.workspace, last.id.name));
        Ok(ExportPage { items: found.iter().map(|export| describe(export, catalog)).collect(), r#continue: next })
    })
    .await
}

fn parse_token(token: &str) -> ExportId {
    let (workspace, name) = token.split_once('/').unwrap_or((token, ""));
    ExportId { workspace: workspace.into(), name: name.into() }
}

fn describe(export: &PublishedExport, catalog: &Catalog) -> Export {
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
