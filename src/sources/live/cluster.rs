//! A plain Kubernetes cluster, as the workspace `root`.

use std::sync::Arc;

use super::feed::Feed;
use super::{Connection, builtins, require_list};
use crate::catalog::Rules;
use crate::catalog::object::Kind;
use crate::model::target::Target;
use crate::sources::health::Health;
use crate::sources::{Mode, Source, new_store};

pub const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

pub async fn start(
    connection: Connection,
    upstream: Option<Arc<Target>>,
    health: Arc<Health>,
) -> anyhow::Result<Source> {
    require_list(&connection, CRDS, "specgate needs `list` and `watch` on customresourcedefinitions.", &health).await?;
    let (catalog, store) = new_store(Rules::Cluster);
    let crds = Feed::new("CustomResourceDefinitions".into(), &connection, Kind::Crd, &[CRDS], Rules::Cluster, &health)
        .fill(&store);
    builtins::follow(connection.clone(), store.clone(), true, health).await?;
    crds.listed().await;
    crds.keep();
    let upstream = upstream.unwrap_or_else(|| connection.url().clone().into());
    Ok(Source { mode: Mode::Cluster { upstream }, catalog, store: Some(store) })
}
