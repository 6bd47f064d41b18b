//! Reads a server's v3 index.

use std::collections::BTreeMap;

use http::header::ETAG;
use http::{HeaderValue, StatusCode};
use serde::Deserialize;

use crate::model::digest::Digest;
use crate::net::fetch::{Failure, Fetch, parse, successful};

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
        // A copy, as the original would keep the buffer that it was read into alive for as long as the workspace is known.
        let etag = answer.headers().get(ETAG).and_then(|etag| HeaderValue::from_bytes(etag.as_bytes()).ok());
        let hashes: BTreeMap<_, _> = listing.paths.into_iter().map(|(key, link)| (key, hash(link))).collect();
        Ok(Some(Self { digest: Digest::of(&hashes), hashes, etag }))
    }
}
