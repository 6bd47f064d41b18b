//! Fetches and parses a server's v3 index, its discovery and single v3 documents.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use http::header::ETAG;
use http::{HeaderValue, StatusCode};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::model::builtins::Published;
use crate::model::digest::Digest;
use crate::model::discovery::{ApiResource, null_as_default};
use crate::net::fetch::{self, BufferedResponse, Failure, Fetch, json, parse, successful};

/// Kubernetes' own document can come as rarely as one time in eight.
const MAX_TRIES: usize = 64;
const CONCURRENT_TRIES: usize = 16;
const TRY_TIMEOUT: Duration = Duration::from_secs(1);
/// The wait after all tries for a document have failed.
const RETRY_INTERVAL: Duration = Duration::from_secs(15);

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

    let groups = json::<GroupList>(server, "/apis").await?.groups;
    let mut all = vec![(String::new(), "v1".to_owned())];
    for Group { name, versions } in groups.into_iter().filter(|group| !group.name.is_empty()) {
        all.extend(versions.into_iter().map(|Version { version }| (name.clone(), version)));
    }
    let mut seen = HashSet::new();
    all.retain(|entry| seen.insert(entry.clone()));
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

/// Kubernetes' own v3 documents for `/apis`, `/version` and the like. Aggregated servers publish these too, and the
/// cluster answers each request with a random server's.
#[derive(Default)]
pub struct RootDocuments {
    /// The documents change only with the server's release.
    release: Digest,
    documents: BTreeMap<String, Published>,
    last_try: Option<Instant>,
}

impl RootDocuments {
    /// `core` is the document of `api/v1`. Kubernetes' own documents have the same `info` as that.
    pub async fn read(
        &mut self,
        server: &impl Fetch,
        index: &Index,
        release: Digest,
        core: Option<&Published>,
    ) -> &BTreeMap<String, Published> {
        if release != self.release {
            *self = Self { release, ..Self::default() };
        }
        self.documents.retain(|key, _| index.hashes.contains_key(key));
        let roots = index.hashes.keys().filter(|key| !key.starts_with("api/") && !key.starts_with("apis/"));
        let missing: Vec<&String> = roots.filter(|key| !self.documents.contains_key(*key)).collect();
        if missing.is_empty() || self.last_try.is_some_and(|time| time.elapsed() < RETRY_INTERVAL) {
            return &self.documents;
        }
        let kubernetes_info = core.map(info).unwrap_or_default();
        let found = join_all(missing.iter().map(|key| read_kubernetes_document(server, key, &kubernetes_info))).await;
        self.last_try = found.contains(&None).then(Instant::now);
        self.documents
            .extend(missing.into_iter().zip(found).filter_map(|(key, document)| Some((key.clone(), document?))));
        &self.documents
    }
}

/// Falls back to an aggregated server's document if no try gets Kubernetes' own.
async fn read_kubernetes_document(server: &impl Fetch, key: &str, kubernetes_info: &Value) -> Option<Published> {
    let try_once = || fetch::within(TRY_TIMEOUT, read_document(server, key, None));
    let others = stream::repeat_with(try_once).take(MAX_TRIES - 1).buffer_unordered(CONCURRENT_TRIES);
    let mut tries = stream::once(try_once()).chain(others).boxed();
    let mut aggregated = None;
    while let Some(outcome) = tries.next().await {
        let Ok(Some((document, _))) = outcome else { continue };
        if info(&document) == *kubernetes_info {
            return Some(document);
        }
        aggregated = Some(document);
    }
    aggregated
}

fn info(document: &Published) -> Value {
    #[derive(Deserialize)]
    struct Head {
        info: Value,
    }
    serde_json::from_slice::<Head>(&document.json).map(|head| head.info).unwrap_or_default()
}
