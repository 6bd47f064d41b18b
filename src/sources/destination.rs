//! The routing table: where each source sends a request that is not for a document.

use std::sync::Arc;

use super::{Mode, Source};
use crate::catalog::Workspace;
use crate::model::api::qualified_name;
use crate::model::target::Target;
use crate::status::Status;

pub struct Destination {
    pub target: Arc<Target>,
    pub addressing: Addressing,
    /// An export's endpoint, and not the upstream.
    pub is_endpoint: bool,
}

/// What stands for the workspace in the path that is sent on.
#[derive(Clone, Copy)]
pub enum Addressing {
    AsItCame,
    ByClusterName,
    Dropped,
}

impl Source {
    /// `workspace` is `None` if the catalog does not have it. `plural` is empty if the path is no resource's.
    pub fn destination(
        &self,
        workspace: Option<&Workspace>,
        group: &str,
        plural: &str,
        subresource: &str,
    ) -> Result<Destination, Status> {
        let to_upstream = |upstream: &Arc<Target>, addressing| {
            Ok(Destination { target: upstream.clone(), addressing, is_endpoint: false })
        };
        let Some(workspace) = workspace else {
            return match &self.mode {
                Mode::OnDemand { upstream, .. } | Mode::Mirror { upstream, .. } => {
                    to_upstream(upstream, Addressing::AsItCame)
                }
                _ => Err(Status::forbidden_workspace()),
            };
        };
        let to_endpoint = |export| {
            let target =
                self.catalog.routing().endpoint(export, workspace.shard.as_deref()).map_err(Status::unavailable)?;
            Ok(Destination { target, addressing: Addressing::ByClusterName, is_endpoint: true })
        };
        let surface = &workspace.surface;
        let what = || if plural.is_empty() { "this path".into() } else { qualified_name(group, plural) };
        // kcp's endpoints have no `scale`.
        let has_endpoint = subresource != "scale";
        match (&self.mode, surface.export_of(group, plural)) {
            (Mode::Manifests { upstream }, Some(export)) if has_endpoint || upstream.is_none() => to_endpoint(export),
            (Mode::Manifests { upstream: Some(upstream) }, _) => to_upstream(upstream, Addressing::ByClusterName),
            (Mode::Manifests { upstream: None }, _) => Err(Status::unavailable(format!(
                "{} is not bound from an export, and specgate has no --upstream to send it to",
                what()
            ))),
            (Mode::Mirror { through_slices: true, .. }, Some(export)) if has_endpoint => to_endpoint(export),
            (Mode::OnDemand { upstream, .. } | Mode::Mirror { upstream, .. }, _) => {
                to_upstream(upstream, Addressing::AsItCame)
            }
            (Mode::Cluster { upstream }, _) => to_upstream(upstream, Addressing::Dropped),
            (Mode::Export { .. }, export) => {
                let claimed = surface
                    .apis
                    .builtins()
                    .kind_of(group, plural)
                    .and(surface.offers.first())
                    .map(|offer| &offer.export);
                let unknown = || Err(Status::not_found(format!("the export neither offers nor claims {}", what())));
                export.or(claimed).map_or_else(unknown, to_endpoint)
            }
        }
    }
}
