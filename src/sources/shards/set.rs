//! The shards at one time, and the mapping between the URLs that kcp publishes and those at specgate.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::model::path::{self, Name};
use crate::model::target::Target;

const SERVICES: &str = "/services/";

#[derive(Default)]
pub struct ShardSet(BTreeMap<Name, Arc<Shard>>);

pub struct Shard {
    pub name: Name,
    /// Its `virtualWorkspaceURL`.
    pub target: Arc<Target>,
    /// `target` as text.
    pub url: String,
    /// `<public URL>/shards/<name>`
    pub address: String,
    pub health: ShardHealth,
    /// By status code. They are kept here, so that a shard's series go when it does.
    pub requests: Mutex<BTreeMap<u16, u64>>,
    /// `url` is under the public URL, so a request that was sent there would come back.
    leads_to_specgate: bool,
}

/// Why a URL is not rewritten.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unknown {
    Shard,
    Service,
}

impl Shard {
    fn new(name: Name, target: Target, public_url: &Target) -> Self {
        Self {
            url: target.to_string(),
            address: format!("{public_url}/shards/{name}"),
            leads_to_specgate: target.is_under(public_url),
            name,
            target: target.into(),
            health: ShardHealth::default(),
            requests: Mutex::default(),
        }
    }
}

impl ShardSet {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Arc<Shard>> {
        self.0.values()
    }

    pub(super) fn get(&self, name: &str) -> Option<&Arc<Shard>> {
        self.0.get(name)
    }

    /// The set with these URLs, or `None` if it would equal this one. An unchanged shard keeps its health and counters.
    pub(super) fn changed_to(&self, urls: impl Iterator<Item = (Name, Target)>, public_url: &Target) -> Option<Self> {
        let shard = |(name, target): (Name, Target)| {
            let unchanged = self.get(&name).filter(|shard| shard.url == target.to_string()).cloned();
            (name.clone(), unchanged.unwrap_or_else(|| Shard::new(name, target, public_url).into()))
        };
        let new = Self(urls.map(shard).collect());
        (new.0.len() != self.0.len() || !new.iter().all(|shard| self.contains(shard))).then_some(new)
    }

    pub(super) fn contains(&self, shard: &Arc<Shard>) -> bool {
        self.0.get(&shard.name).is_some_and(|own| Arc::ptr_eq(own, shard))
    }

    /// The URL at a shard's address for one that kcp has published.
    pub fn public_url(&self, url: &str) -> Result<String, Unknown> {
        let (shard, rest) = self.split(url, |shard| &shard.url)?;
        Ok(if shard.leads_to_specgate { url.to_owned() } else { format!("{}{rest}", shard.address) })
    }

    /// The reverse of [`Self::public_url`].
    pub fn kcp_url(&self, url: &str) -> Result<String, Unknown> {
        self.split(url, |shard| &shard.address).map(|(shard, rest)| format!("{}{rest}", shard.url))
    }

    /// Compares text and not parsed URLs, so that a URL that is rewritten and restored keeps its spelling.
    fn split<'a>(&self, url: &'a str, base: impl Fn(&Shard) -> &str) -> Result<(&Shard, &'a str), Unknown> {
        // No client could use such a URL, and YAML would write it over several lines.
        let url = Some(url).filter(|url| !url.contains(char::is_control)).ok_or(Unknown::Shard)?;
        let below = |shard: &Shard| url.strip_prefix(base(shard)).filter(|rest| rest.starts_with(SERVICES));
        let (shard, rest) = self.iter().find_map(|shard| Some((shard, below(shard)?))).ok_or(Unknown::Shard)?;
        let service = rest[SERVICES.len()..].split_once('/').and_then(|(name, _)| path::forwarded_service(name));
        service.map(|_| (shard.as_ref(), rest)).ok_or(Unknown::Service)
    }
}

/// `None` until the first probe has ended.
#[derive(Default)]
pub struct ShardHealth(Mutex<Option<Result<(), String>>>);

impl ShardHealth {
    /// Why the shard does not count as healthy.
    pub fn error(&self) -> Option<String> {
        self.0.lock().clone().map_or_else(|| Some("it has not answered yet".into()), Result::err)
    }

    pub(super) fn record(&self, name: &str, outcome: Result<(), String>) {
        let was_failing = matches!(self.0.lock().replace(outcome.clone()), Some(Err(_)));
        match outcome {
            Err(cause) if !was_failing => tracing::warn!("shard {name:?} is not healthy: {cause:?}"),
            Ok(()) if was_failing => tracing::info!("shard {name:?} is healthy again"),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_known_shards_forwarded_services_are_rewritten() {
        let public_url = "https://api.example/k8s".parse().unwrap();
        let shard =
            |name: &str, url: &str| (name.into(), Shard::new(name.into(), url.parse().unwrap(), &public_url).into());
        let shards = ShardSet(
            [shard("a", "https://a:6444/"), shard("b", "https://b/vw"), shard("c", "https://api.example/k8s")].into(),
        );
        for (url, public) in [
            ("https://a:6444/services/apiexport/x/y", "https://api.example/k8s/shards/a/services/apiexport/x/y"),
            ("https://b/vw/services/replication/x/y", "https://api.example/k8s/shards/b/services/replication/x/y"),
        ] {
            assert_eq!([shards.public_url(url), shards.kcp_url(public)], [Ok(public.into()), Ok(url.into())]);
        }
        assert_eq!(shards.public_url("https://a:6444/services/apiexport/x/y\n"), Err(Unknown::Shard));
        let already_public = "https://api.example/k8s/services/apiexport/x/y";
        assert_eq!(shards.public_url(already_public), Ok(already_public.into()));
        for base in ["https://a:64445", "https://a:6444@evil", "http://a:6444", "https://b", "https://b/vw/clusters/x"]
        {
            assert_eq!(shards.public_url(&format!("{base}/services/apiexport/x/y")), Err(Unknown::Shard), "{base}");
        }
        for service in ["cache/x", "migratingworkspaces", "apiexports/x/y", "apiexport", "/apiexport/x/y"] {
            assert_eq!(shards.public_url(&format!("https://a:6444/services/{service}")), Err(Unknown::Service));
        }
    }
}
