//! What an export's endpoints serve: its own resources, those that it claims, and its bindings, read-only.

use std::sync::Arc;

use serde_json::Value;

use super::objects::Objects;
use crate::catalog::object::{Body, Export, Kind};
use crate::catalog::routing::ExportId;
use crate::catalog::{Offer, Surface};
use crate::embedded::{BUILTINS, KCP_APIS};
use crate::model::api::{Api, Verbs};
use crate::model::api_set::ApiSet;
use crate::model::builtins::Builtins;
use crate::sources::health::Health;
use crate::sources::live::Connection;
use crate::sources::survey::{self, Failure, Surveyor};

const FEED: &str = "the endpoints' APIs";
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(5);

/// A group and a plural.
type Claim = (String, String);

/// What an endpoint says that the provider's objects do not.
#[derive(Default)]
struct Told {
    version: Option<Value>,
    /// Claimed resources that are not built in.
    claimed: Vec<Arc<Api>>,
    binding_versions: Option<Vec<String>>,
}

pub struct Composer {
    surveyor: Surveyor,
    told: Told,
    /// The last built-ins, and the claims that they were cut down to.
    builtins: Option<(Vec<Claim>, Arc<Builtins>)>,
    health: Arc<Health>,
}

impl Composer {
    pub fn new(health: Arc<Health>) -> Self {
        Self { surveyor: Surveyor::new(32 << 20), told: Told::default(), builtins: None, health }
    }

    pub async fn surface(
        &mut self,
        id: &ExportId,
        export: Option<&Export>,
        objects: &Objects,
        servers: &[Connection],
    ) -> Surface {
        let claims = export.map(|export| export.claims.clone()).unwrap_or_default();
        let (built_in, foreign): (Vec<_>, Vec<_>) =
            claims.into_iter().partition(|(group, plural)| BUILTINS.kind_of(group, plural).is_some());
        for server in servers {
            match tokio::time::timeout(PATIENCE, self.ask(server, &foreign))
                .await
                .unwrap_or_else(|elapsed| Err(Failure::other(elapsed)))
            {
                Ok(told) => {
                    self.told = told;
                    self.health.succeeded(FEED);
                    break;
                }
                Err(failure) => self.health.failed(FEED, failure),
            }
        }

        let mut apis = Vec::new();
        for schema in
            export.iter().flat_map(|export| &export.schemas).filter_map(|name| objects.get(Kind::Schema, name))
        {
            if let Body::Definition { api, .. } = &schema.body {
                // An endpoint has no `scale`.
                apis.push(api.with(|api| api.versions.iter_mut().for_each(|version| version.has_scale = false)));
            }
        }
        apis.extend(
            self.told.claimed.iter().filter(|api| foreign.iter().any(|(group, plural)| api.is(group, plural))).cloned(),
        );
        apis.extend(KCP_APIS.iter().filter(|api| api.is("apis.kcp.io", "apibindings")).map(|bindings| {
            bindings.with(|bindings| {
                bindings.verbs = Verbs::ReadOnly;
                bindings.versions.retain(|version| {
                    self.told.binding_versions.as_ref().is_none_or(|served| served.contains(&version.name))
                });
            })
        }));
        let apis = ApiSet::of(self.builtins(built_in), &apis);
        let offer = Offer { export: id.clone(), apis: apis.own.to_vec(), faults: Vec::new(), gaps: Vec::new() };
        Surface { apis, offers: [offer.into()].into() }
    }

    async fn ask(&self, server: &Connection, foreign: &[Claim]) -> Result<Told, Failure> {
        let (version, listed) = tokio::try_join!(survey::json(server, "/version"), survey::group_versions(server))?;
        let binding_versions =
            listed.into_iter().filter(|(group, _)| group == "apis.kcp.io").map(|(_, version)| version).collect();
        let claimed = if foreign.is_empty() { Vec::new() } else { self.surveyor.custom_apis(server, foreign).await? };
        Ok(Told { version: Some(version), claimed, binding_versions: Some(binding_versions) })
    }

    fn builtins(&mut self, claims: Vec<Claim>) -> Arc<Builtins> {
        let version = self.told.version.as_ref().unwrap_or(&BUILTINS.version);
        if let Some((_, builtins)) =
            self.builtins.as_ref().filter(|(known, builtins)| *known == claims && builtins.version == *version)
        {
            return builtins.clone();
        }
        let claimed = BUILTINS
            .retain(|group, plural| claims.iter().any(|claim| (claim.0.as_str(), claim.1.as_str()) == (group, plural)));
        let builtins = Arc::new(Builtins::new(version.clone(), claimed.groups, claimed.documents, &claimed.commons));
        self.builtins.insert((claims, builtins)).1.clone()
    }
}
