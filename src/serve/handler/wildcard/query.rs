//! Parses the query of a merged list or watch, and builds the query for each endpoint.

use std::time::Duration;

use crate::model::status::Status;
use crate::net::merge::{self, Continuation, EndpointId, Start, Versions};
use crate::serve::handler::address::Address;

const VERSION: &str = "resourceVersion";
const MATCH: &str = "resourceVersionMatch";
const CONTINUE: &str = "continue";
const LIMIT: &str = "limit";

enum Version {
    MostRecent,
    /// `0`
    Any,
    Merged(Versions),
}

pub struct Query {
    version: Version,
    version_match: Option<String>,
    pub continuation: Option<Continuation>,
    pub limit: Option<usize>,
    pub allows_bookmarks: bool,
    sends_initial_events: bool,
    pub watch_timeout: Option<Duration>,
    /// The parameters that are forwarded unchanged to every endpoint.
    unchanged: String,
}

/// Whether the request resumes a merged list or watch.
pub fn is_merged(address: &Address) -> bool {
    [VERSION, CONTINUE].into_iter().any(|name| address.parameter(name).is_some_and(|it| merge::is_merged(&it)))
}

fn expired(parameter: &str) -> Status {
    Status::expired(format!("this {parameter} does not match the export's current endpoints, so list again"))
}

impl Query {
    pub fn of(address: &Address, endpoints: &[EndpointId], has_had_several: bool) -> Result<Self, Status> {
        let given = |name| address.parameter(name).filter(|value| !value.is_empty());
        let version = match (given(VERSION).as_deref(), endpoints) {
            (None, _) => Version::MostRecent,
            (Some("0"), _) => Version::Any,
            // A client that does not use bookmarks resumes from an object's own resource version.
            (Some(own), [only]) if !merge::is_merged(own) && !has_had_several => {
                let mut versions = Versions::default();
                versions.set(only, own);
                Version::Merged(versions)
            }
            (Some(text), _) => Version::Merged(Versions::parse(text, endpoints).ok_or_else(|| expired(VERSION))?),
        };
        let continuation = match given(CONTINUE) {
            Some(text) => Some(Continuation::parse(&text, endpoints).ok_or_else(|| expired("continue token"))?),
            None => None,
        };
        let is_unchanged = |pair: &&str| {
            let name = form_urlencoded::parse(pair.as_bytes()).next().map(|(name, _)| name);
            name.is_some_and(|name| ![VERSION, MATCH, CONTINUE, LIMIT].contains(&name.as_ref()))
        };
        let unchanged: Vec<&str> = address.query.unwrap_or_default().split('&').filter(is_unchanged).collect();
        Ok(Self {
            version,
            version_match: given(MATCH).map(String::from),
            continuation,
            limit: positive(address, LIMIT)?.map(|limit| limit.try_into().unwrap_or(usize::MAX)),
            allows_bookmarks: address.flag("allowWatchBookmarks"),
            sends_initial_events: address.flag("sendInitialEvents"),
            watch_timeout: positive(address, "timeoutSeconds")?.map(Duration::from_secs),
            unchanged: unchanged.join("&"),
        })
    }

    /// The query for an endpoint's first request, which pins its resource version.
    pub fn first_page(&self, endpoint: &EndpointId, limit: Option<usize>) -> String {
        let given = self.version_match.as_deref();
        match &self.version {
            // A server may ignore `limit` with `resourceVersion=0`, so ask for the most recent version instead.
            Version::Any if limit.is_some() && given != Some("Exact") => self.with(limit, &[]),
            Version::Merged(versions) => {
                let implied = if limit.is_some() { "Exact" } else { "NotOlderThan" };
                self.with(limit, &[(VERSION, versions.get(endpoint)), (MATCH, given.or(Some(implied)))])
            }
            _ => self.with(limit, &[(VERSION, self.version_at(endpoint)), (MATCH, given)]),
        }
    }

    /// The query for the first of `continuation`'s unread endpoints.
    pub fn later_page(&self, continuation: &Continuation, endpoint: &EndpointId, limit: Option<usize>) -> String {
        match &continuation.token {
            Some(token) => self.with(limit, &[(CONTINUE, Some(token))]),
            None => self.with(limit, &[(VERSION, continuation.versions.get(endpoint)), (MATCH, Some("Exact"))]),
        }
    }

    pub fn watch(&self, endpoint: &EndpointId) -> String {
        self.with(None, &[(VERSION, self.version_at(endpoint)), (MATCH, self.version_match.as_deref())])
    }

    pub fn watch_start(&self) -> Start {
        match &self.version {
            _ if self.sends_initial_events => Start::CurrentObjectsAndBookmark,
            Version::Merged(versions) => Start::After(versions.clone()),
            Version::MostRecent | Version::Any => Start::CurrentObjects,
        }
    }

    fn version_at(&self, endpoint: &EndpointId) -> Option<&str> {
        match &self.version {
            Version::MostRecent => None,
            Version::Any => Some("0"),
            Version::Merged(versions) => versions.get(endpoint),
        }
    }

    fn with(&self, limit: Option<usize>, parameters: &[(&str, Option<&str>)]) -> String {
        let mut query = form_urlencoded::Serializer::for_suffix(self.unchanged.clone(), 0);
        if let Some(limit) = limit {
            query.append_pair(LIMIT, &limit.to_string());
        }
        query.extend_pairs(parameters.iter().filter_map(|(name, value)| Some((*name, (*value)?))));
        query.finish()
    }
}

/// As in Kubernetes, zero or a negative number means unset.
fn positive(address: &Address, name: &str) -> Result<Option<u64>, Status> {
    let Some(text) = address.parameter(name).filter(|text| !text.is_empty()) else { return Ok(None) };
    let number: i64 = text.parse().map_err(|_| Status::bad_request(format!("{name} must be a whole number")))?;
    Ok(u64::try_from(number).ok().filter(|number| *number > 0))
}
