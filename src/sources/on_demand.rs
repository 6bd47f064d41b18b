//! kcp, with no credentials of specgate's own: each workspace is read when it is asked for, as the caller.

use std::sync::Arc;

use super::api_reader::ApiReader;
use super::health::Health;
use super::shared_store::SharedStore;
use super::source::{Addressing, ApiServer, Apis, Destination, ResourceName, Scope, Source, Upstreams};
use crate::model::path::WILDCARD;
use crate::model::target::Target;
use crate::status::Status;
use crate::tls::client::Trust;

struct OnDemand {
    upstream: Arc<Target>,
    trust: Trust,
    reader: ApiReader,
}

pub fn start(upstream: Arc<Target>, trust: Trust, cache_size: u64, health: &Arc<Health>) -> Box<dyn Source> {
    let reader = ApiReader::new(cache_size, health.feed("upstream"));
    Box::new(OnDemand { upstream, trust, reader })
}

impl OnDemand {
    fn server(&self, name: &str) -> ApiServer<'_> {
        ApiServer::at(&self.upstream, &self.trust).in_cluster(name)
    }
}

impl Source for OnDemand {
    fn scope<'a>(&'a self, name: Option<&'a str>) -> Result<Scope<'a>, Status> {
        let apis = match name {
            None | Some(WILDCARD) => Apis::PassedOn,
            Some(name) => Apis::ReadAsCaller(&self.reader, self.server(name)),
        };
        Ok(Scope { name: name.unwrap_or_default(), apis, upstreams: self })
    }

    fn store(&self) -> Option<&SharedStore> {
        None
    }

    fn upstream(&self) -> Option<&Arc<Target>> {
        Some(&self.upstream)
    }
}

impl Upstreams for OnDemand {
    fn authorizers(&self, scope: &Scope) -> Vec<ApiServer<'_>> {
        vec![self.server(scope.name)]
    }

    fn destination(&self, _: &Scope, _: ResourceName) -> Result<Destination<'_>, Status> {
        Ok(Destination::upstream(&self.upstream, &self.trust, Addressing::AsItCame))
    }
}
