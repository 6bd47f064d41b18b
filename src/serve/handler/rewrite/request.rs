//! The request's side of a rewrite: asks for a response that can be rewritten, and restores kcp's URLs in a write.

use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, request};

use super::fields::{self, Syntax};
use crate::model::status::Status;
use crate::net::headers;
use crate::net::proxy::{self, Outbound};
use crate::serve::handler::negotiate;
use crate::serve::handler::request_info::RequestInfo;
use crate::sources::shards::Shards;
use crate::util::budget::Owner;
use crate::util::build_pool::BuildPool;

const MAX_INLINE_BYTES: usize = 32 << 10;

/// A request for a kind whose `status` has shards' URLs.
pub struct Rewrite {
    /// The member of `status` that lists them.
    pub(super) list: &'static str,
    pub(super) accepts_gzip: bool,
}

impl Rewrite {
    /// Returns `None`, and leaves `head` alone, for any other kind.
    pub fn prepare(info: &RequestInfo, head: &mut request::Parts) -> Option<Self> {
        let list = fields::url_list_of(info.resource.group, info.resource.plural)?;
        let headers = &mut head.headers;
        let accepted = Vec::from_iter(headers::items(headers, ACCEPT));
        let is_metadata = |clause: &&str| clause.contains("as=PartialObjectMetadata");
        if head.method == http::Method::GET && !accepted.is_empty() && accepted.iter().all(is_metadata) {
            return None;
        }
        // If nothing else is acceptable, the header stays, and kcp answers 406.
        let text = Vec::from_iter(accepted.into_iter().filter(|clause| !is_binary(clause))).join(",");
        if let Some(text) = HeaderValue::from_str(&text).ok().filter(|text| !text.is_empty()) {
            headers.insert(ACCEPT, text);
        }
        let accepts_gzip = negotiate::accepts_gzip(headers);
        headers.remove(ACCEPT_ENCODING);
        Some(Self { list, accepts_gzip })
    }

    /// Puts kcp's own URLs back, so that reading an object and writing it again changes nothing.
    pub async fn restore_urls(
        &self,
        outbound: &mut Outbound<'_>,
        shards: &Shards,
        pool: &BuildPool,
    ) -> Result<(), Status> {
        if outbound.body.is_empty() {
            return Ok(());
        }
        let failure = |error: proxy::Error| error.to_status(error.describe(outbound.target));
        let mut body = outbound.body.read_whole().await.map_err(failure)?;
        // Most writes have no such URL, and kcp judges them itself even if they are invalid.
        if memchr::memmem::find(&body, b"/shards").is_some() {
            let (syntax, list) = (syntax_of(&outbound.headers), self.list);
            let (shards, size) = (shards.current(), body.len());
            let restore = move || {
                let restored = fields::replace_urls(&body, syntax, list, |url| shards.kcp_url(url).ok());
                Ok(restored?.unwrap_or(body))
            };
            let invalid = |cause| Status::bad_request(format!("kcp's URLs cannot be restored in this body: {cause:#}"));
            body = run_by_size(pool, outbound.sender.payer(), size, restore).await.map_err(invalid)?;
        }
        outbound.headers.insert(CONTENT_LENGTH, body.len().into());
        outbound.body.replace(body);
        Ok(())
    }
}

pub(super) fn syntax_of(headers: &HeaderMap) -> Syntax {
    let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    match content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase().as_str() {
        "application/json-patch+json" => Syntax::JsonPatch,
        media_type if media_type.ends_with("yaml") => Syntax::Yaml,
        _ => Syntax::Json,
    }
}

pub(super) fn is_binary(media_type: &str) -> bool {
    media_type.contains("protobuf") || media_type.contains("cbor")
}

/// Runs `work` on the build pool if a body of this size would hold up the thread's other requests.
pub(super) async fn run_by_size<T: Send + 'static>(
    pool: &BuildPool,
    owner: Owner,
    size: usize,
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    if size <= MAX_INLINE_BYTES { work() } else { pool.run(owner, work).await? }
}
