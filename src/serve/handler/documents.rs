//! Serves a document over HTTP: content negotiation, conditional requests and cache headers.

use std::time::Duration;

use http::header::{
    CACHE_CONTROL, CONTENT_ENCODING, CONTENT_TYPE, ETAG, EXPIRES, IF_MATCH, IF_NONE_MATCH, LOCATION, USER_AGENT, VARY,
};
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};
use k8s_openapi::jiff::Timestamp;
use k8s_openapi::jiff::fmt::rfc2822::DateTimePrinter;

use super::access;
use super::address::Address;
use super::body::{Reply, ResponseBody};
use super::context::RequestContext;
use super::negotiate::{self, Offer};
use super::route::{self, RequestedDocument};
use crate::documents::{self, Document, Encoding, Format, Missing, Requester};
use crate::model::api_set::ApiSet;
use crate::model::digest::Digest;
use crate::model::status::Status;
use crate::net::headers;
use crate::sources::Scope;
use crate::util::budget::Owner;

/// Marks a request that was redirected once, so that two replicas with different hashes cannot cause a loop.
const REDIRECTED: &str = "redirected";
/// Planning a document takes time for each API, so a workspace with more APIs waits for the scheduler first.
const MAX_APIS_UNSCHEDULED: usize = 100;
const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Clone, Copy, PartialEq)]
enum Caching {
    Revalidate,
    /// The URL has the document's hash.
    Forever,
    /// The URL has another document's hash.
    Never,
}

impl Caching {
    /// `None` if the client must be redirected to the current hash.
    fn of(document: &Document, digest: Digest, address: &Address) -> Option<Self> {
        if !matches!(document, Document::V3(_)) {
            return Some(Self::Revalidate);
        }
        match address.parameter("hash").as_deref() {
            None | Some("") => Some(Self::Revalidate),
            Some(hash) if hash.as_bytes() == digest.hex() => Some(Self::Forever),
            Some(_) if address.parameter(REDIRECTED).is_some() => Some(Self::Never),
            Some(_) => None,
        }
    }
}

/// The caller must already be authorized.
pub async fn serve(
    context: &RequestContext<'_>,
    scope: &Scope<'_>,
    apis: &ApiSet,
    document: &RequestedDocument,
) -> Reply {
    context.require_read()?;
    let document = document.as_ref().map_err(|query| Status::new(query.code, query.cause.to_string()))?;
    let offer = choose_offer(document, context)?;
    let document = match document {
        Document::Groups { core, .. } => &Document::Groups { core: *core, aggregated: offer.is_aggregated() },
        other => other,
    };
    if apis.own.len() > MAX_APIS_UNSCHEDULED {
        let _ = context.scheduler.schedule(Owner::of(scope.tenant())).await;
    }
    let digest = document.digest(apis).map_err(|missing| match missing {
        Missing::NotFound(_) => Status::not_found(missing.to_string()),
        Missing::BadFilter(_) => Status::bad_request(missing.to_string()),
    })?;
    let Some(caching) = Caching::of(document, digest, context.address) else { return Ok(redirect(digest)) };
    let is_indented = offer.format == Format::Json && wants_indented_json(document, context);
    let format = if is_indented { Format::IndentedJson } else { offer.format };
    let encoding = Encoding { format, gzip: negotiate::accepts_gzip(&context.head.headers) };

    let requested = &context.head.headers;
    let etag = quoted(encoding.tag(digest));
    if requested.contains_key(IF_MATCH) && !negotiate::lists_etag(requested, IF_MATCH, &etag) {
        return Err(Status::new(StatusCode::PRECONDITION_FAILED, "the document's ETag does not match If-Match"));
    }
    let mut response = Response::new(ResponseBody::default());
    *response.headers_mut() = cache_headers(caching, access::is_public(context, scope), offer, &etag);
    for warning in route::query_warnings(context.address, document) {
        headers::warn(response.headers_mut(), &warning);
    }
    if negotiate::lists_etag(requested, IF_NONE_MATCH, &etag) {
        *response.status_mut() = StatusCode::NOT_MODIFIED;
        return Ok(response);
    }
    let requester = Requester { owner: context.owner(scope), needs_length: context.head.method == Method::HEAD };
    let content = context.shared.documents.render(apis, document, digest, encoding, requester).await;
    let content = content.map_err(|error| match error {
        documents::Error::Build(_) => Status::internal(error.to_string()),
        documents::Error::Busy => Status::too_many_requests(error.to_string()),
    })?;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(offer.content_type));
    if encoding.gzip {
        response.headers_mut().insert(CONTENT_ENCODING, const { HeaderValue::from_static("gzip") });
    }
    *response.body_mut() = ResponseBody::scheduled(content, context.scheduler, requester.owner.workspace());
    Ok(response)
}

fn choose_offer(document: &Document, context: &RequestContext) -> Result<&'static Offer, Status> {
    if matches!(document, Document::Bundle(_)) && context.address.parameter("format").as_deref() == Some("yaml") {
        return Ok(&negotiate::YAML_OFFER);
    }
    negotiate::choose(document, &context.head.headers)
}

fn quoted(tag: Digest) -> [u8; 34] {
    let mut etag = [b'"'; 34];
    etag[1..33].copy_from_slice(&tag.hex());
    etag
}

fn cache_headers(caching: Caching, is_public: bool, offer: &Offer, etag: &[u8]) -> HeaderMap {
    let control = match caching {
        Caching::Forever if is_public => const { HeaderValue::from_static("public, immutable") },
        Caching::Forever => const { HeaderValue::from_static("private, immutable") },
        Caching::Never => const { HeaderValue::from_static("no-store") },
        Caching::Revalidate if is_public && offer.is_aggregated() => const { HeaderValue::from_static("public") },
        Caching::Revalidate => const { HeaderValue::from_static("no-cache, private") },
    };
    let mut headers = HeaderMap::with_capacity(8);
    headers.insert(CACHE_CONTROL, control);
    headers.insert(VARY, const { HeaderValue::from_static("Accept, Accept-Encoding") });
    if let Ok(etag) = HeaderValue::from_bytes(etag) {
        headers.insert(ETAG, etag);
    }
    if caching == Caching::Forever
        && let Ok(date) = DateTimePrinter::new().timestamp_to_rfc9110_string(&(Timestamp::now() + YEAR))
        && let Ok(date) = date.try_into()
    {
        headers.insert(EXPIRES, date);
    }
    headers
}

/// Follows Kubernetes' rules for when to indent JSON.
fn wants_indented_json(document: &Document, context: &RequestContext) -> bool {
    let is_tool = |agent: &HeaderValue| {
        [&b"curl"[..], b"Wget", b"Mozilla/5.0"].iter().any(|name| agent.as_bytes().starts_with(name))
    };
    match document {
        Document::Version | Document::OpenApiIndex | Document::JsonSchemaIndex => true,
        Document::Groups { .. } | Document::Group(_) | Document::Resources { .. } => {
            match context.address.parameter("pretty") {
                Some(pretty) => ["1", "t", "true"].iter().any(|yes| pretty.eq_ignore_ascii_case(yes)),
                None => context.head.headers.get(USER_AGENT).is_some_and(is_tool),
            }
        }
        _ => false,
    }
}

/// The location is relative, so it keeps the workspace and any prefix that an ingress has stripped.
fn redirect(current: Digest) -> Response<ResponseBody> {
    let mut response = Response::new(ResponseBody::default());
    *response.status_mut() = StatusCode::MOVED_PERMANENTLY;
    if let Ok(location) = format!("?{REDIRECTED}=1&hash={current}").try_into() {
        response.headers_mut().insert(LOCATION, location);
    }
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}
