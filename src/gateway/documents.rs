//! The HTTP side of a document: its form, its validators and how long it may be cached.

use std::time::{Duration, SystemTime};

use http::header::{
    CACHE_CONTROL, CONTENT_ENCODING, CONTENT_TYPE, ETAG, EXPIRES, IF_MATCH, IF_NONE_MATCH, LOCATION, USER_AGENT, VARY,
};
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};

use super::route::Wanted;
use super::{Body, Exchange, Gateway, negotiate};
use crate::auth::Policy;
use crate::documents::{Document, Encoding, Format, Missing};
use crate::model::api_set::ApiSet;
use crate::model::digest::Digest;
use crate::sources::Mode;
use crate::status::Status;

/// Marks a request that has been redirected once. A second replica that disagrees must not send it back.
const REDIRECTED: &str = "redirected";

#[derive(Clone, Copy, PartialEq)]
enum Caching {
    Revalidate,
    /// The URL has the document's hash.
    Forever,
    /// The URL has another document's hash.
    Never,
}

pub fn require_read(method: &Method) -> Result<(), Status> {
    let is_read = method == Method::GET || method == Method::HEAD;
    is_read.then_some(()).ok_or_else(|| {
        Status::new(StatusCode::METHOD_NOT_ALLOWED, format!("this can only be read, so {method} is not allowed"))
    })
}

impl Gateway {
    pub(super) async fn serve_document(
        &self,
        exchange: &Exchange<'_>,
        apis: &ApiSet,
        wanted: &Wanted<'_>,
    ) -> Result<Response<Body>, Status> {
        require_read(&exchange.head.method)?;
        let asked = &exchange.head.headers;
        let address = wanted.address;
        let document = wanted.document.as_ref().map_err(Status::bad_request)?;
        let offer = match document {
            Document::Bundle(_) if address.parameter("format").is_some_and(|format| format == "yaml") => {
                &negotiate::YAML_OFFER
            }
            _ => negotiate::choose(document, asked).map_err(not_acceptable)?,
        };
        let document = match document {
            Document::Groups { core, .. } => &Document::Groups { core: *core, aggregated: offer.is_aggregated() },
            other => other,
        };
        let digest = document.digest(apis).map_err(|missing| match missing {
            Missing::NotFound(_) => Status::not_found(missing.to_string()),
            Missing::BadFilter(_) => Status::bad_request(missing.to_string()),
        })?;
        let caching =
            match address.parameter("hash").filter(|hash| !hash.is_empty() && matches!(document, Document::V3(_))) {
                None => Caching::Revalidate,
                Some(hash) if hash.as_bytes() == digest.hex() => Caching::Forever,
                Some(_) if address.parameter(REDIRECTED).is_some() => Caching::Never,
                Some(_) => return Ok(redirect(digest)),
            };
        let format = if offer.format == Format::Json && is_read_by_a_person(document, wanted, asked) {
            Format::IndentedJson
        } else {
            offer.format
        };
        let encoding = Encoding { format, gzip: negotiate::accepts_gzip(asked) };

        let mut etag = [b'"'; 34];
        etag[1..33].copy_from_slice(&encoding.tag(digest).hex());
        if asked.contains_key(IF_MATCH) && !negotiate::lists_etag(asked, IF_MATCH, &etag) {
            return Err(Status::new(
                StatusCode::PRECONDITION_FAILED,
                "the document has another ETag than If-Match names",
            ));
        }
        let mut response = Response::new(Body::default());
        *response.headers_mut() = self.cache_headers(caching, offer.is_aggregated(), &etag);
        if negotiate::lists_etag(asked, IF_NONE_MATCH, &etag) {
            *response.status_mut() = StatusCode::NOT_MODIFIED;
            return Ok(response);
        }
        let rendered = self.shared.documents.render(apis, document, digest, encoding).await;
        let chunks = rendered.map_err(|error| {
            Status::new(StatusCode::INTERNAL_SERVER_ERROR, format!("the document cannot be made: {error}"))
        })?;
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(offer.content_type));
        headers.extend(encoding.gzip.then_some((CONTENT_ENCODING, const { HeaderValue::from_static("gzip") })));
        *response.body_mut() = chunks.into();
        Ok(response)
    }

    fn cache_headers(&self, caching: Caching, aggregated: bool, etag: &[u8]) -> HeaderMap {
        // On demand the upstream checks each caller, whatever the policy.
        let is_on_demand =
            || self.shared.source.get().is_some_and(|source| matches!(source.mode, Mode::OnDemand { .. }));
        let is_public = matches!(self.shared.policy, Policy::Open) && !is_on_demand();
        let control = match (caching, is_public) {
            (Caching::Forever, true) => const { HeaderValue::from_static("public, immutable") },
            (Caching::Forever, false) => const { HeaderValue::from_static("private, immutable") },
            (Caching::Never, _) => const { HeaderValue::from_static("no-store") },
            (Caching::Revalidate, true) if aggregated => const { HeaderValue::from_static("public") },
            (Caching::Revalidate, _) => const { HeaderValue::from_static("no-cache, private") },
        };
        let mut headers = HeaderMap::with_capacity(8);
        headers.insert(CACHE_CONTROL, control);
        headers.insert(VARY, const { HeaderValue::from_static("Accept, Accept-Encoding") });
        headers.extend(HeaderValue::from_bytes(etag).map(|etag| (ETAG, etag)));
        if caching == Caching::Forever {
            let in_a_year = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(365 * 24 * 3600));
            headers.extend(HeaderValue::try_from(in_a_year).map(|date| (EXPIRES, date)));
        }
        headers
    }
}

fn not_acceptable(offers: &[negotiate::Offer]) -> Status {
    let types: Vec<_> = offers.iter().map(|offer| offer.content_type).collect();
    Status::new(StatusCode::NOT_ACCEPTABLE, format!("Accept names none of this document's types: {}", types.join(", ")))
}

/// Where Kubernetes indents its JSON.
fn is_read_by_a_person(document: &Document, wanted: &Wanted, headers: &HeaderMap) -> bool {
    let is_tool = |agent: &HeaderValue| {
        [&b"curl"[..], b"Wget", b"Mozilla/5.0"].iter().any(|name| agent.as_bytes().starts_with(name))
    };
    match document {
        Document::Version => true,
        Document::Groups { .. } | Document::Group(_) | Document::Resources { .. } => {
            match wanted.address.parameter("pretty") {
                Some(pretty) => ["1", "t", "true"].iter().any(|yes| pretty.eq_ignore_ascii_case(yes)),
                None => headers.get(USER_AGENT).is_some_and(is_tool),
            }
        }
        _ => false,
    }
}

/// The location is relative, so it keeps the workspace and any prefix that an ingress has stripped.
fn redirect(current: Digest) -> Response<Body> {
    let mut response = Response::new(Body::default());
    *response.status_mut() = StatusCode::MOVED_PERMANENTLY;
    response
        .headers_mut()
        .extend(HeaderValue::try_from(format!("?{REDIRECTED}=1&hash={current}")).map(|location| (LOCATION, location)));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}
