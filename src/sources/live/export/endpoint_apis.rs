//! Reads what an export's endpoints serve besides its own resources: claimed resources, and APIBindings, read-only.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use crate::catalog::export_apis::{EVENT_GROUPS, EVENTS};
use crate::model::api::{Api, Verbs};
use crate::model::builtins::Builtins;
use crate::model::embedded::{BUILTINS, KCP_APIS};
use crate::net::fetch::{self, Failure};
use crate::sources::discovery::{self, ApiDiscovery};
use crate::sources::health::FeedHealth;
use crate::sources::live::client::KubeClient;
use crate::util::build_pool::BuildPool;

const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(5);

/// A group and a plural.
pub type ClaimedResource = (String, String);

/// What only an endpoint's discovery shows, and the provider's objects do not.
struct Discovered {
    version: Value,
    /// Claimed resources that are not built in.
    claimed: Vec<Arc<Api>>,
    binding_versions: Vec<String>,
    /// From 0.31 on, a claim on the events of one group covers those of the other.
    serves_both_events: bool,
}

/// The built-ins, cut down to `claims`. That is slow, so the last result is kept.
struct ClaimedBuiltins {
    claims: Vec<ClaimedResource>,
    builtins: Arc<Builtins>,
}

pub struct EndpointApis {
    discovery: ApiDiscovery,
    /// From the last endpoint that answered.
    discovered: Option<Discovered>,
    claimed_builtins: Option<ClaimedBuiltins>,
    health: FeedHealth,
}

impl EndpointApis {
    pub fn new(health: FeedHealth) -> Self {
        Self {
            discovery: ApiDiscovery::new(32 << 20, BuildPool::new()),
            discovered: None,
            claimed_builtins: None,
            health,
        }
    }

    /// Returns the built-in and the custom APIs, from the first of `servers` that answers.
    pub async fn read(
        &mut self,
        claims: &[ClaimedResource],
        servers: &[&KubeClient],
    ) -> (Arc<Builtins>, Vec<Arc<Api>>) {
        let (mut built_in, custom): (Vec<ClaimedResource>, Vec<ClaimedResource>) =
            claims.iter().cloned().partition(|(group, plural)| BUILTINS.kind_of(group, plural).is_some());
        for server in servers {
            match fetch::within(DISCOVERY_TIMEOUT, self.discover(server, &custom)).await {
                Ok(discovered) => {
                    self.discovered = Some(discovered);
                    self.health.succeeded();
                    break;
                }
                Err(failure) => self.health.failed(failure),
            }
        }
        let claims_events = built_in.iter().any(|(_, plural)| plural == EVENTS);
        if claims_events && self.discovered.as_ref().is_none_or(|discovered| discovered.serves_both_events) {
            built_in.extend(EVENT_GROUPS.map(|group| (group.to_owned(), EVENTS.to_owned())));
        }
        let claimed = self.discovered.iter().flat_map(|discovered| &discovered.claimed);
        let still_claimed = claimed.filter(|api| custom.iter().any(|(group, plural)| api.is(group, plural)));
        let apis = still_claimed.cloned().chain(self.bindings()).collect();
        (self.builtins(built_in), apis)
    }

    async fn discover(&self, server: &KubeClient, custom: &[ClaimedResource]) -> Result<Discovered, Failure> {
        let (version, listed) = tokio::try_join!(fetch::json(server, "/version"), discovery::group_versions(server))?;
        let mut serves_both_events = listed.iter().any(|(group, _)| group == EVENT_GROUPS[1]);
        if serves_both_events {
            let core = discovery::resources(server, "api/v1").await?.unwrap_or_default();
            serves_both_events = core.iter().any(|resource| resource.name == EVENTS);
        }
        let binding_versions =
            listed.into_iter().filter(|(group, _)| group == "apis.kcp.io").map(|(_, version)| version).collect();
        let claimed = if custom.is_empty() { Vec::new() } else { self.discovery.custom_apis(server, custom).await? };
        Ok(Discovered { version, claimed, binding_versions, serves_both_events })
    }

    fn bindings(&self) -> Option<Arc<Api>> {
        let writable = KCP_APIS.iter().find(|api| api.is("apis.kcp.io", "apibindings"))?;
        Some(writable.with(|bindings| {
            bindings.verbs = Verbs::ReadOnly;
            if let Some(discovered) = &self.discovered {
                bindings.versions.retain(|version| discovered.binding_versions.contains(&version.name));
            }
        }))
    }

    fn builtins(&mut self, claims: Vec<ClaimedResource>) -> Arc<Builtins> {
        let version = self.discovered.as_ref().map_or(&BUILTINS.version, |discovered| &discovered.version);
        if let Some(last) = &self.claimed_builtins
            && last.claims == claims
            && last.builtins.version == *version
        {
            return last.builtins.clone();
        }
        let claimed = BUILTINS.retain(|group, plural| claims.iter().any(|claim| claim.0 == group && claim.1 == plural));
        let builtins = Arc::new(Builtins::new(version.clone(), claimed.groups, claimed.documents, &claimed.common));
        self.claimed_builtins = Some(ClaimedBuiltins { claims, builtins: builtins.clone() });
        builtins
    }
}
