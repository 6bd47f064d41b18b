//! What a request asks for.

use http::Method;

use super::address::Address;
use super::query;
use super::request_info::RequestInfo;
use crate::documents::{Document, Filter, KindName};

pub enum Route<'a> {
    Document(RequestedDocument),
    /// Anything that is sent on, be it for a resource or not.
    Proxy(RequestInfo<'a>),
}

pub type RequestedDocument = Result<Document, BadQuery>;

/// Only a caller who may read the workspace is told of it.
#[derive(PartialEq)]
pub struct BadQuery {
    route: &'static str,
    pub cause: String,
}

impl<'a> Route<'a> {
    pub fn of(address: &'a Address, method: &Method) -> Self {
        match document(address) {
            Some(document) => Self::Document(document),
            None => Self::Proxy(RequestInfo::of(address, method)),
        }
    }

    /// For the metrics.
    pub fn label(&self) -> &'static str {
        match self {
            Self::Proxy(RequestInfo { is_watch: true, .. }) => "watch",
            Self::Proxy(_) => "proxy",
            Self::Document(Ok(Document::V2)) => "openapi_v2",
            Self::Document(Ok(Document::V3Index)) => "openapi_v3_index",
            Self::Document(Ok(Document::V3(_))) => "openapi_v3",
            Self::Document(Ok(Document::JsonSchema(_) | Document::AllJsonSchemas)) => "jsonschema",
            Self::Document(Ok(Document::ReferenceIndex(_) | Document::ReferencePage(_))) => "ui",
            Self::Document(Ok(Document::OpenApiIndex | Document::JsonSchemaIndex)) => "listing",
            Self::Document(Ok(Document::Crds(_))) => "crds",
            Self::Document(Ok(Document::Kustomize)) => "kustomize",
            Self::Document(Ok(Document::Bundle(_))) => "bundle",
            Self::Document(Ok(_)) => "discovery",
            Self::Document(Err(query)) => query.route,
        }
    }
}

fn document(address: &Address) -> Option<RequestedDocument> {
    let resources = |group: &str, version: &str| Document::Resources { group: group.into(), version: version.into() };
    let mut segments = address.path().strip_prefix('/')?.splitn(3, '/');
    let document = match (segments.next()?, segments.next(), segments.next()) {
        // Without its slash, it is the upstream's path.
        ("openapi", None, _) if address.rest.ends_with('/') => Document::OpenApiIndex,
        ("openapi", Some("v2"), None) => Document::V2,
        ("openapi", Some("v3"), None) => Document::V3Index,
        ("openapi", Some("v3"), Some(key)) => Document::V3(key.into()),
        ("openapi", Some("bundle"), None) => match query::bundle_options(address) {
            Ok(options) => Document::Bundle(options),
            Err(cause) => return Some(Err(BadQuery { route: "bundle", cause })),
        },
        ("openapi", Some("crds"), None) => match query::filter(address) {
            Ok(filter) => Document::Crds(filter),
            Err(cause) => return Some(Err(BadQuery { route: "crds", cause })),
        },
        ("openapi", Some("kustomize"), None) => Document::Kustomize,
        ("openapi", Some("jsonschema"), None) => Document::JsonSchemaIndex,
        ("openapi", Some("jsonschema"), Some("all.json")) => Document::AllJsonSchemas,
        ("openapi", Some("jsonschema"), Some(file)) => Document::JsonSchema(kind_name(file)),
        ("openapi", Some("ui"), Some("kinds.json")) => Document::ReferenceIndex(Filter::default()),
        ("openapi", Some("ui"), Some(file)) => Document::ReferencePage(kind_name(file.strip_prefix("kinds/")?)),
        ("version", None, _) => Document::Version,
        (root @ ("api" | "apis"), None, _) => Document::Groups { core: root == "api", aggregated: false },
        ("api", Some(version), None) => resources("", version),
        ("apis", Some(""), _) => return None,
        ("apis", Some(group), None) => Document::Group(group.into()),
        ("apis", Some(group), Some(version)) if !version.contains('/') => resources(group, version),
        _ => return None,
    };
    Some(Ok(document))
}

fn kind_name(file: &str) -> KindName {
    let (group, name) = file.split_once('/').unwrap_or(("", file));
    let (kind, version) = name.strip_suffix(".json").and_then(|name| name.rsplit_once('_')).unwrap_or((name, ""));
    // kubeconform takes all of `apiVersion: v1` for the group.
    let group = if group == "core" || group == version { "" } else { group };
    KindName { group: group.into(), version: version.into(), kind: kind.to_lowercase() }
}
