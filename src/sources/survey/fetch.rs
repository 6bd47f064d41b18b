//! Reading single documents from a server, with anybody's credentials.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use bytes::Bytes;
use http::header::ETAG;
use http::{HeaderValue, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::model::digest::Digest;
use crate::model::discovery::{ApiResource, null_as_default};

pub type Answer = http::Response<Bytes>;

/// GETs a path below one workspace. Redirects are not followed: kcp's lead out of the workspace.
pub trait Fetch: Sync {
    fn get(
        &self,
        path: &str,
        if_none_match: Option<&HeaderValue>,
    ) -> impl Future<Output = Result<Answer, Failure>> + Send;
}

#[derive(Clone, Debug)]
pub enum Failure {
    /// The server answered, but not with what was asked for.
    Refused(Box<Answer>),
    Other(String),
}

impl Failure {
    pub fn other(cause: impl Display) -> Self {
        Self::Other(cause.to_string())
    }

    pub fn status(&self) -> Option<StatusCode> {
        match self {
            Self::Refused(answer) => Some(answer.status()),
            Self::Other(_) => None,
        }
    }

    pub fn is_unavailable(&self) -> bool {
        self.status().is_some_and(|status| status.is_server_error())
    }

    pub fn is_denied(&self) -> bool {
        matches!(self.status(), Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN))
    }
}

impl Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Other(cause) => formatter.write_str(cause),
            Self::Refused(answer) => {
                let status: Value = serde_json::from_slice(answer.body()).unwrap_or_default();
                let body = String::from_utf8_lossy(answer.body());
                let message = crate::text::excerpt(status["message"].as_str().unwrap_or(&body));
                write!(formatter, "{}: {message}", answer.status())
            }
        }
    }
}

impl std::error::Error for Failure {}

fn successful(answer: Answer) -> Result<Answer, Failure> {
    if answer.status() == StatusCode::OK { Ok(answer) } else { Err(Failure::Refused(answer.into())) }
}

pub async fn body(server: &impl Fetch, path: &str) -> Result<Bytes, Failure> {
    Ok(successful(server.get(path, None).await?)?.into_body())
}

fn parse<T: DeserializeOwned>(path: &str, body: &[u8]) -> Result<T, Failure> {
    serde_json::from_slice(body)
        .map_err(|error| Failure::Other(format!("the answer to {path} cannot be read: {error}")))
}

pub async fn json<T: DeserializeOwned>(server: &impl Fetch, path: &str) -> Result<T, Failure> {
    parse(path, &body(server, path).await?)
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
    for Group { name, versions } in json::<GroupList>(server, "/apis").await?.groups {
        for Version { version } in versions {
            let entry = (name.clone(), version);
            if !name.is_empty() && !all.contains(&entry) {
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

/// A workspace's v3 index.
#[derive(Clone, Default)]
pub struct Index {
    pub hashes: BTreeMap<String, String>,
    pub digest: Digest,
    pub etag: Option<HeaderValue>,
}

impl Index {
    /// `None` if it still has the ETag `known`.
    pub async fn fetch(server: &impl Fetch, known: Option<&HeaderValue>) -> Result<Option<Self>, Failure> {
        #[derive(Deserialize)]
        struct Listing {
            paths: BTreeMap<String, Link>,
        }
        #[derive(Deserialize)]
        struct Link {
            #[serde(rename = "serverRelativeURL")]
            url: String,
        }

        let answer = server.get("/openapi/v3", known).await?;
        if answer.status() == StatusCode::NOT_MODIFIED && known.is_some() {
            return Ok(None);
        }
        let answer = successful(answer)?;
        let hash = |link: Link| {
            link.url.split(['?', '&']).find_map(|pair| pair.strip_prefix("hash=")).unwrap_or_default().to_owned()
        };
        let listing: Listing = parse("/openapi/v3", answer.body())?;
        let hashes: BTreeMap<_, _> = listing.paths.into_iter().map(|(key, link)| (key, hash(link))).collect();
        Ok(Some(Self { digest: Digest::of(&hashes), hashes, etag: answer.headers().get(ETAG).cloned() }))
    }
}
