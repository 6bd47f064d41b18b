//! The APIs at an export's endpoints: its own resources, those that it claims, and its bindings, read-only.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::exports::{Exports, PublishedExport};
use super::object::Claim;
use crate::model::api::{Api, Verbs, qualified_name};
use crate::model::api_set::ApiSet;
use crate::model::builtins::Builtins;
use crate::model::digest::Digest;
use crate::model::embedded;
use crate::openapi::json::text;

pub const EVENTS: &str = "events";
pub const EVENT_GROUPS: [&str; 2] = ["", "events.k8s.io"];
/// The Kubernetes minor version of kcp 0.31. From then on, a claim on events covers both groups.
const FIRST_MINOR_WITH_BOTH_EVENTS: u32 = 35;

/// The inputs of an export's API set. They are cheap to gather, while the set is slow to build.
pub struct ServedApis {
    all_builtins: Arc<Builtins>,
    /// Groups and plurals.
    claimed_builtins: BTreeSet<(String, String)>,
    /// The export's own resources, and the claimed ones that are not built in.
    apis: Vec<Arc<Api>>,
    bindings: Option<Arc<Api>>,
}

impl ServedApis {
    pub fn digest(&self) -> Digest {
        let apis = self.apis.iter().chain(&self.bindings).map(|api| api.digest);
        Digest::combine(apis.chain([self.builtins_digest()]))
    }

    pub fn builtins_digest(&self) -> Digest {
        Digest::of(&(self.all_builtins.digest, &self.claimed_builtins))
    }

    pub fn builtins(&self) -> Arc<Builtins> {
        let is_claimed = |group: &str, plural: &str| self.claimed_builtins.contains(&(group.into(), plural.into()));
        Arc::new(self.all_builtins.retain_for_endpoint(is_claimed))
    }

    /// `builtins` must equal the result of [`Self::builtins`].
    pub fn api_set(&self, builtins: Arc<Builtins>) -> ApiSet {
        let bindings = self.bindings.iter().map(|api| api.with(|api| api.verbs = Verbs::ReadOnly));
        let apis: Vec<Arc<Api>> = self.apis.iter().map(without_scale).chain(bindings).collect();
        ApiSet::of(builtins, &apis)
    }
}

impl PublishedExport {
    pub fn served(&self, exports: &Exports) -> ServedApis {
        let own = self.revisions.iter().map(|revision| revision.api.clone());
        let claimed = self.claims.iter().filter_map(|claim| self.claimed_api(claim, exports));
        ServedApis {
            all_builtins: self.base.builtins.clone(),
            claimed_builtins: self.claimed_builtins(),
            apis: own.chain(claimed).collect(),
            bindings: self.kcp_api("apis.kcp.io", "apibindings").cloned(),
        }
    }

    fn claimed_builtins(&self) -> BTreeSet<(String, String)> {
        let built_in = self.claims.iter().filter(|claim| self.is_built_in(claim));
        let mut resources: BTreeSet<_> = built_in.map(|claim| (claim.group.clone(), claim.plural.clone())).collect();
        if resources.iter().any(|(_, plural)| plural == EVENTS) && covers_both_events(&self.base.builtins) {
            resources.extend(EVENT_GROUPS.map(|group| (group.to_owned(), EVENTS.to_owned())));
        }
        resources
    }

    /// Why resources are missing from the export's documents.
    pub fn problems(&self, exports: &Exports) -> Vec<String> {
        let schemas = self.missing_schemas.iter().map(|name| format!("there is no APIResourceSchema {name:?}"));
        let unknown = |name| format!("it claims {name}, which no export with that identityHash offers");
        schemas.chain(self.unknown_claims(exports).into_iter().map(unknown)).collect()
    }

    pub fn unknown_claims(&self, exports: &Exports) -> Vec<String> {
        let is_unknown = |claim: &&Claim| !self.is_built_in(claim) && self.claimed_api(claim, exports).is_none();
        self.claims.iter().filter(is_unknown).map(|claim| qualified_name(&claim.group, &claim.plural)).collect()
    }

    fn is_built_in(&self, claim: &Claim) -> bool {
        claim.identity.is_none() && self.base.builtins.kind_of(&claim.group, &claim.plural).is_some()
    }

    fn claimed_api(&self, claim: &Claim, exports: &Exports) -> Option<Arc<Api>> {
        exports.claimed(claim).or_else(|| self.kcp_api(&claim.group, &claim.plural).cloned())
    }

    fn kcp_api(&self, group: &str, plural: &str) -> Option<&Arc<Api>> {
        self.base.apis.iter().find(|api| api.is(group, plural))
    }
}

/// The embedded built-ins count as a current kcp.
fn covers_both_events(builtins: &Builtins) -> bool {
    let minor = text(&builtins.version["minor"]).trim_end_matches('+').parse().unwrap_or(0);
    minor >= FIRST_MINOR_WITH_BOTH_EVENTS || embedded::is_of_kcp(builtins)
}

/// kcp's endpoints do not serve the `scale` subresource.
pub(super) fn without_scale(api: &Arc<Api>) -> Arc<Api> {
    if !api.versions.iter().any(|version| version.has_scale) {
        return api.clone();
    }
    api.with(|api| {
        for version in &mut api.versions {
            version.has_scale = false;
        }
    })
}
