//! Reads `Accept`, `Accept-Encoding` and conditional headers as kube-apiserver does.

use http::header::{ACCEPT, ACCEPT_ENCODING};
use http::{HeaderMap, HeaderName, StatusCode};

use crate::documents::{Document, Format};
use crate::model::status::Status;
use crate::net::headers::items;
use crate::openapi::names::{JSON, PROTOBUF, YAML};

/// A media type in which a document is available.
#[derive(Debug, PartialEq)]
pub struct Offer {
    pub content_type: &'static str,
    pub format: Format,
    /// Another name that clients put in `Accept`. It contains `@`, so it is not a valid `Content-Type`.
    alias: &'static str,
}

impl Offer {
    pub fn is_aggregated(&self) -> bool {
        self.content_type.contains(';')
    }
}

const fn offer(content_type: &'static str, format: Format) -> Offer {
    Offer { content_type, format, alias: "" }
}

const JSON_OFFER: Offer = offer(JSON, Format::Json);
pub const YAML_OFFER: Offer = offer(YAML, Format::Yaml);
const V2: [Offer; 2] = [
    JSON_OFFER,
    Offer {
        alias: "application/com.github.proto-openapi.spec.v2@v1.0+protobuf",
        ..offer("application/com.github.proto-openapi.spec.v2.v1.0+protobuf", Format::Protobuf)
    },
];
const V3: [Offer; 2] = [
    JSON_OFFER,
    Offer {
        alias: "application/com.github.proto-openapi.spec.v3@v1.0+protobuf",
        ..offer("application/com.github.proto-openapi.spec.v3.v1.0+protobuf", Format::Protobuf)
    },
];
/// Clients choose their decoder by the parameters of the last three types.
const DISCOVERY: [Offer; 6] = [
    JSON_OFFER,
    YAML_OFFER,
    offer(PROTOBUF, Format::Protobuf),
    offer("application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList", Format::Json),
    offer("application/yaml;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList", Format::Yaml),
    offer("application/vnd.kubernetes.protobuf;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList", Format::Protobuf),
];

/// Returns the offer that the client prefers.
pub fn choose(document: &Document, headers: &HeaderMap) -> Result<&'static Offer, Status> {
    let is_discovery = matches!(document, Document::Groups { .. } | Document::Group(_) | Document::Resources { .. });
    let offers: &'static [Offer] = match document {
        Document::V2 => &V2,
        Document::V3(_) => &V3,
        Document::Groups { .. } => &DISCOVERY,
        Document::Group(_) | Document::Resources { .. } => &DISCOVERY[..3],
        Document::Bundle(_) => return Ok(best(&DISCOVERY[..2], headers, false).unwrap_or(&JSON_OFFER)),
        Document::Crds(_) => return Ok(&YAML_OFFER),
        _ => return Ok(&JSON_OFFER),
    };
    best(offers, headers, is_discovery).ok_or_else(|| {
        let types = Vec::from_iter(offers.iter().map(|offer| offer.content_type)).join(", ");
        Status::new(StatusCode::NOT_ACCEPTABLE, format!("Accept names none of this document's types: {types}"))
    })
}

/// Prefers a higher `q`, then a concrete type, then the earlier clause. As in Kubernetes, `q=0` excludes nothing.
fn best(offers: &'static [Offer], headers: &HeaderMap, is_discovery: bool) -> Option<&'static Offer> {
    let mut clauses = items(headers, ACCEPT).filter(|clause| !clause.is_empty()).peekable();
    if clauses.peek().is_none() {
        return offers.first();
    }
    let mut best: Option<((f32, i8), &Offer)> = None;
    for clause in clauses {
        let media_type = clause.split(';').next().unwrap_or_default().trim();
        let conversion = if is_discovery { ["g", "v", "as"].map(|name| parameter(clause, name)) } else { [None; 3] };
        let aggregated = match conversion {
            [None, None, None] => false,
            [Some("apidiscovery.k8s.io"), Some("v2"), Some("APIGroupDiscoveryList")] => true,
            _ => continue,
        };
        let wildcards = ["application/*", "*/*"].iter().position(|wildcard| *wildcard == media_type);
        let fits = |offer: &&Offer| {
            let is_named = offer.content_type.split(';').next() == Some(media_type)
                || (offer.alias == media_type && !media_type.is_empty());
            offer.is_aggregated() == aggregated && (is_named || wildcards.is_some())
        };
        let rank = (quality(clause), wildcards.map_or(1, |count| -(count as i8)));
        if best.is_none_or(|(best, _)| rank > best)
            && let Some(offer) = offers.iter().find(fits)
        {
            best = Some((rank, offer));
        }
    }
    best.map(|(_, offer)| offer)
}

fn parameter<'a>(clause: &'a str, name: &str) -> Option<&'a str> {
    clause
        .split(';')
        .skip(1)
        .filter_map(|pair| pair.split_once('='))
        .find(|(key, _)| key.trim() == name)
        .map(|(_, value)| value.trim())
}

fn quality(clause: &str) -> f32 {
    parameter(clause, "q").map_or(1.0, |value| value.parse().ok().filter(|q: &f32| q.is_finite()).unwrap_or(0.0))
}

pub fn accepts_gzip(headers: &HeaderMap) -> bool {
    let clause_for = |coding: &str| {
        items(headers, ACCEPT_ENCODING)
            .find(|clause| clause.split(';').next().is_some_and(|name| name.trim().eq_ignore_ascii_case(coding)))
    };
    clause_for("gzip").or_else(|| clause_for("*")).is_some_and(|clause| quality(clause) > 0.0)
}

/// Whether the header `name` lists `etag`. Weak tags match too, because an ingress may weaken them.
pub fn lists_etag(headers: &HeaderMap, name: HeaderName, etag: &[u8]) -> bool {
    items(headers, name).any(|tag| tag == "*" || tag.strip_prefix("W/").unwrap_or(tag).as_bytes() == etag)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(name: HeaderName, value: &str) -> HeaderMap {
        HeaderMap::from_iter([(name, value.parse().unwrap())])
    }

    #[test]
    fn the_preferred_form_is_chosen() {
        let aggregated = "application/json;as=APIGroupDiscoveryList;v=v2;g=apidiscovery.k8s.io;profile=nopeer";
        let beta = "application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList";
        let groups = Document::Groups { core: false, aggregated: false };
        for (document, accept, expected) in [
            (&Document::V2, "", Some(&V2[0])),
            (&Document::V2, &format!("*/*, {}", V2[1].alias), Some(&V2[1])),
            (&Document::V2, &format!("{};q=0.5, application/*", V2[1].content_type), Some(&V2[0])),
            (&Document::V2, "application/json;q=0", Some(&V2[0])),
            (&Document::V2, "application/yaml, ;", None),
            (&Document::V2, V3[1].alias, None),
            (&groups, &format!("{aggregated},application/json"), Some(&DISCOVERY[3])),
            (&groups, &format!("{beta},application/yaml"), Some(&DISCOVERY[1])),
            (&groups, beta, None),
            (&Document::Group("a".into()), aggregated, None),
        ] {
            assert_eq!(choose(document, &headers(ACCEPT, accept)).ok(), expected, "{accept}");
        }
    }

    #[test]
    fn gzip_is_used_unless_refused() {
        let accepts = |value| accepts_gzip(&headers(ACCEPT_ENCODING, value));
        assert!(["gzip", "br, GZIP;q=0.1", "*"].into_iter().all(accepts));
        assert!(!["", "identity", "gzip;q=0, *", "gzipped"].into_iter().any(accepts));
    }
}
