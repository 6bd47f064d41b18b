//! Decides what a request asks for: a document with its query parameters, or something to proxy.

use std::borrow::Cow;

use anyhow::{anyhow, bail};
use clap::ValueEnum;
use http::{Method, StatusCode};

use super::address::Address;
use super::request_info::RequestInfo;
use crate::documents::{BundleOptions, Document, Filter, KindName};

pub enum Route<'a> {
    Document(RequestedDocument),
    /// Any request that is forwarded, including non-resource requests.
    Proxy(RequestInfo<'a>),
}

pub type RequestedDocument = Result<Document, BadQuery>;

/// An invalid query, or a misspelt document. It is reported only after the caller has been authorized.
pub struct BadQuery {
    route: &'static str,
    pub code: StatusCode,
    pub cause: anyhow::Error,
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
        // Without the trailing slash, the path is proxied.
        ("openapi", None, _) if address.rest.ends_with('/') => Document::OpenApiIndex,
        ("openapi", Some("v2"), None) => Document::V2,
        ("openapi", Some("v3"), None) => Document::V3Index,
        ("openapi", Some("v3"), Some(key)) => Document::V3(key.into()),
        ("openapi", Some("bundle"), None) => match bundle_options(address) {
            Ok(options) => Document::Bundle(options),
            Err(cause) => return Some(Err(BadQuery { route: "bundle", code: StatusCode::BAD_REQUEST, cause })),
        },
        ("openapi", Some("crds"), None) => match filter(address) {
            Ok(filter) => Document::Crds(filter),
            Err(cause) => return Some(Err(BadQuery { route: "crds", code: StatusCode::BAD_REQUEST, cause })),
        },
        ("openapi", Some("kustomize"), None) => Document::Kustomize,
        ("openapi", Some("jsonschema"), None) => Document::JsonSchemaIndex,
        ("openapi", Some("jsonschema"), Some("all.json")) => Document::AllJsonSchemas,
        ("openapi", Some("jsonschema"), Some(file)) => Document::JsonSchema(kind_name(file)),
        ("openapi", Some("ui"), Some("kinds.json")) => Document::ReferenceIndex(Filter::default()),
        ("openapi", Some("ui"), Some(file)) => Document::ReferencePage(kind_name(file.strip_prefix("kinds/")?)),
        ("openapi", Some(name), _) if !name.starts_with("ui") => {
            let cause =
                anyhow!("there is no such document; /openapi/ has v2, v3, bundle, crds, kustomize, jsonschema and ui");
            return Some(Err(BadQuery { route: "discovery", code: StatusCode::NOT_FOUND, cause }));
        }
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
    // For `apiVersion: v1`, kubeconform uses `v1` as the group.
    let group = if group == "core" || group == version { "" } else { group };
    KindName { group: group.into(), version: version.into(), kind: kind.to_lowercase() }
}

const BUNDLE_PARAMETERS: [&str; 9] =
    ["group", "kind", "version", "names", "open", "patch", "title", "server", "format"];
const FILTER_PARAMETERS: &[&str] = &["group", "kind", "version"];
/// client-go adds it to every request.
const TIMEOUT: &str = "timeout";
/// Bounds the size of the headers, because a downstream proxy rejects large ones.
const MAX_WARNINGS: usize = 5;
const MAX_QUOTE_LEN: usize = 60;

fn filter(address: &Address) -> anyhow::Result<Filter> {
    let mut filter = Filter::default();
    for (name, value) in address.parameters() {
        let values = value.split(',').map(str::to_owned);
        match name.as_ref() {
            "group" => filter.groups.extend(values),
            "kind" => filter.kinds.extend(values),
            "version" => filter.versions.extend(values),
            // A misspelt group or kind would select everything. Other parameters only get a warning.
            _ if ["group", "kind"].iter().any(|known| is_near(known, &name)) => {
                bail!("unknown parameter {name:?}; the filters are: {}", FILTER_PARAMETERS.join(", "));
            }
            _ => {}
        }
    }
    Ok(filter)
}

fn bundle_options(address: &Address) -> anyhow::Result<Box<BundleOptions>> {
    let mut options = BundleOptions { filter: filter(address)?, ..BundleOptions::default() };
    for (name, value) in address.parameters() {
        match name.as_ref() {
            "patch" => options.style.patch = one_of("patch type", &value)?,
            "names" => options.style.naming = one_of("style of names", &value)?,
            "open" => options.style.open = one_of("choice of open objects", &value)?,
            "title" => options.title = Some(value.parse()?),
            "server" => options.server = Some(value.parse()?),
            "format" if value != "json" && value != "yaml" => bail!("unknown format {value:?}; there are: json, yaml"),
            _ => {}
        }
    }
    Ok(options.into())
}

fn one_of<T: ValueEnum>(noun: &str, value: &str) -> anyhow::Result<T> {
    T::from_str(value, true).map_err(|_| {
        let known = T::value_variants().iter().filter_map(T::to_possible_value);
        let known: Vec<String> = known.map(|value| value.get_name().to_owned()).collect();
        anyhow!("unknown {noun} {value:?}; there are: {}", known.join(", "))
    })
}

/// A warning for each ignored parameter. Standard documents get none, as in Kubernetes.
pub fn query_warnings(address: &Address, document: &Document) -> Vec<String> {
    let known = match document {
        Document::Bundle(_) => &BUNDLE_PARAMETERS[..],
        Document::Crds(_) => FILTER_PARAMETERS,
        _ if document.is_standard() => return Vec::new(),
        _ => &[],
    };
    let warning = |name: Cow<str>| {
        let hint = match known.iter().find(|known| is_near(known, &name)) {
            Some(nearest) => format!("did you mean {nearest}?"),
            None if known.is_empty() => "this document takes none".to_owned(),
            None => format!("there are: {}", known.join(", ")),
        };
        format!("the unknown parameter {} is ignored; {hint}", String::from_iter(name.chars().take(MAX_QUOTE_LEN)))
    };
    let names = address.parameters().map(|(name, _)| name);
    names.filter(|name| name != TIMEOUT && !known.contains(&name.as_ref())).take(MAX_WARNINGS).map(warning).collect()
}

fn is_near(known: &str, given: &str) -> bool {
    given.len().abs_diff(known.len()) < 4 && strsim::osa_distance(known, &given.to_lowercase()) < 2
}
