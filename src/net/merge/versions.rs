//! Merged resource versions and continue tokens. They encode each endpoint's own, so any replica can resume from them.

use std::collections::{BTreeMap, VecDeque};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::model::digest::Digest;
use crate::model::target::Target;
use crate::openapi::json;

/// No API server's resource version or continue token starts with this.
const PREFIX: &str = "merged1.";

/// Identifies an endpoint without revealing its URL.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct EndpointId(String);

impl EndpointId {
    pub fn of(url: &Target) -> Self {
        const LENGTH: usize = 12;
        let mut digest = Digest::of(&url.to_string()).to_string();
        digest.truncate(LENGTH);
        Self(digest)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Versions(BTreeMap<EndpointId, String>);

impl Versions {
    /// `None` unless `text` is a merged version of exactly these endpoints.
    pub fn parse(text: &str, endpoints: &[EndpointId]) -> Option<Self> {
        decode::<Self>(text).filter(|versions| versions.covers_exactly(endpoints))
    }

    pub(super) fn covers_exactly(&self, endpoints: &[EndpointId]) -> bool {
        self.0.len() == endpoints.len() && endpoints.iter().all(|endpoint| self.get(endpoint).is_some())
    }

    pub fn get(&self, endpoint: &EndpointId) -> Option<&str> {
        self.0.get(endpoint).map(String::as_str).filter(|version| !version.is_empty())
    }

    pub fn set(&mut self, endpoint: &EndpointId, version: &str) {
        match self.0.get_mut(endpoint) {
            Some(known) => version.clone_into(known),
            None => drop(self.0.insert(endpoint.clone(), version.to_owned())),
        }
    }

    pub fn encode(&self) -> String {
        encode(self)
    }
}

/// Whether specgate issued this resource version or continue token.
pub fn is_merged(text: &str) -> bool {
    text.starts_with(PREFIX)
}

fn encode(value: &impl Serialize) -> String {
    format!("{PREFIX}{}", URL_SAFE_NO_PAD.encode(json::to_vec(value)))
}

fn decode<T: DeserializeOwned>(text: &str) -> Option<T> {
    let json = URL_SAFE_NO_PAD.decode(text.strip_prefix(PREFIX)?).ok()?;
    serde_json::from_slice(&json).ok()
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Continuation {
    /// Each endpoint's resource version at the first page.
    pub versions: Versions,
    /// The endpoints that have objects left, in order.
    pub unread: VecDeque<EndpointId>,
    /// The first unread endpoint's own continue token, if it has been partly read.
    pub token: Option<String>,
}

impl Continuation {
    /// `None` unless `text` continues a list of exactly these endpoints.
    pub fn parse(text: &str, endpoints: &[EndpointId]) -> Option<Self> {
        let continuation: Self = decode(text)?;
        let unread = &continuation.unread;
        let is_valid = (1..=endpoints.len()).contains(&unread.len())
            && unread.iter().all(|endpoint| endpoints.contains(endpoint))
            && continuation.versions.covers_exactly(endpoints);
        is_valid.then_some(continuation)
    }

    /// `None` on the last page.
    pub fn encode(&self) -> Option<String> {
        (!self.unread.is_empty()).then(|| encode(self))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merged_version_is_valid_only_for_the_same_endpoints() {
        let [a, b, c] = ["https://a", "https://b", "https://c"].map(|url| EndpointId::of(&url.parse().unwrap()));
        let mut versions = Versions::default();
        versions.set(&a, "7");
        versions.set(&b, "any \"text\"");
        let text = versions.encode();
        assert_eq!(Versions::parse(&text, &[b.clone(), a.clone()]), Some(versions));
        for others in [vec![a.clone()], vec![a.clone(), c.clone()], vec![a.clone(), b, c], vec![]] {
            assert_eq!(Versions::parse(&text, &others), None);
        }
        for foreign in ["7", "", "merged1.", "merged1.%", &Versions::default().encode()] {
            assert_eq!(Versions::parse(foreign, std::slice::from_ref(&a)), None);
        }
    }
}
