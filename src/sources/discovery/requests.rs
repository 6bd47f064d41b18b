//! Fetches and parses a server's v3 index, its discovery and single v3 documents.

use std::collections::{BTreeMap, HashSet};

use http::header::ETAG;
use http::{HeaderValue, StatusCode};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::model::builtins::Published;
use crate::model::digest::Digest;
use crate::model::discovery::{ApiResource, null_as_default};
use crate::net::fetch::{BufferedResponse, Failure, Fetch, json, parse, successful};

#[derive(Clone, Default)]
pub struct Index {
    pub hashes: BTreeMap<String, String>,
    pub digest: Digest,
    pub etag: Option<HeaderValue>,
}

impl Index {
    /// `None` if the index still has `known_etag`.
    pub async fn fetch(server: &impl Fetch, known_etag: Option<&HeaderValue>) -> Result<Option<Self>, Failure> {
        #[derive(Deserialize)]
        struct Listing {
            paths: BTreeMap<String, Link>,
        }
        #[derive(Deserialize)]
        struct Link {
            #[serde(rename = "serverRelativeURL")]
            url: String,
        }

        let Some(answer) = get_if_changed(server, "/openapi/v3", known_etag).await? else { return Ok(None) };
        let hash = |link: Link| {
            link.url.split(['?', '&']).find_map(|pair| pair.strip_prefix("hash=")).unwrap_or_default().to_owned()
        };
        let listing: Listing = parse("/openapi/v3", answer.body())?;
        // Copied, because the original would keep its whole read buffer alive while the workspace is cached.
        let etag = answer.headers().get(ETAG).and_then(|etag| HeaderValue::from_bytes(etag.as_bytes()).ok());
        let hashes: BTreeMap<_, _> = listing.paths.into_iter().map(|(key, link)| (key, hash(link))).collect();
        Ok(Some(Self { digest: Digest::of(&hashes), hashes, etag }))
    }
}

/// Every group and version, the core group first, in the server's order.
pub async fn group_versions(server: &impl Fetch) -> Result<Vec<(String, String)>, Failure> {
    #[derive(Deserialize)]
    struct GroupList {
        #[serde(deserialize_with = "null_as_default")]
        groups: Vec<Group>,
    }
    #[derive(Deserialize)]
    struct Group {
        name: String,
        #[serde(default, deserialize_with = "null_as_default")]
        versions: Vec<Version>,
    }
    #[derive(Deserialize)]
    struct Version {
        version: String,
    }

    let mut all = vec![(String::new(), "v1".to_owned())];
    let mut seen = HashSet::new();
    for Group { name, versions } in json::<GroupList>(server, "/apis").await?.groups {
        for Version { version } in versions {
            let entry = (name.clone(), version);
            if !name.is_empty() && seen.insert(entry.clone()) {
                all.push(entry);
            }
        }
    }
    Ok(all)
}

/// `None` if the group version has gone since it was listed.
pub async fn resources(server: &impl Fetch, key: &str) -> Result<Option<Vec<ApiResource>>, Failure> {
    #[derive(Deserialize)]
    struct ResourceList {
        #[serde(default, deserialize_with = "null_as_default")]
        resources: Vec<ApiResource>,
    }
    match json::<ResourceList>(server, &format!("/{key}")).await {
        Err(failure) if failure.status() == Some(StatusCode::NOT_FOUND) => Ok(None),
        list => Ok(Some(list?.resources)),
    }
}

/// `None` if the document still has `etag`. This sends no hash, because a cluster's index can lag by a minute, and the
/// server redirects an old hash.
pub async fn read_document(
    server: &impl Fetch,
    key: &str,
    etag: Option<&HeaderValue>,
) -> Result<Option<(Published, Option<HeaderValue>)>, Failure> {
    let path = format!("/openapi/v3/{key}");
    let Some(answer) = get_if_changed(server, &path, etag).await? else { return Ok(None) };
    parse::<IgnoredAny>(&path, answer.body())?;
    Ok(Some((Published::shared(answer.body()), answer.headers().get(ETAG).cloned())))
}

async fn get_if_changed(
    server: &impl Fetch,
    path: &str,
    etag: Option<&HeaderValue>,
) -> Result<Option<BufferedResponse>, Failure> {
    let answer = server.get(path, etag).await?;
    if answer.status() == StatusCode::NOT_MODIFIED && etag.is_some() {
        return Ok(None);
    }
    successful(answer).map(Some)
}
