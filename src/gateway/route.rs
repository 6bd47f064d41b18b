//! What a request asks for.

use std::time::Duration;

use clap::ValueEnum;
use http::header::ACCEPT;
use http::{Method, request};

use super::address::Address;
use super::pages::Page;
use crate::documents::{Document, Filter, PatchType};
use crate::proxy::headers::items;

pub enum Route<'a> {
    Live,
    Ready,
    Page(Page),
    Document(Wanted<'a>),
    /// Anything that is sent on, be it for a resource or not.
    Resource(Resource<'a>),
}

pub struct Wanted<'a> {
    /// `Err` says what is wrong with the query.
    pub document: Result<Document, String>,
    pub address: &'a Address<'a>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Resource<'a> {
    pub group: &'a str,
    /// Empty if the path is no resource's.
    pub plural: &'a str,
    pub subresource: &'a str,
    pub is_watch: bool,
    /// The client's `?timeout=`.
    pub timeout: Option<Duration>,
}

impl Resource<'_> {
    /// Whether even the response's headers may take any time.
    pub fn is_open_ended(&self) -> bool {
        matches!(self.subresource, "attach" | "exec" | "proxy" | "log" | "portforward")
    }
}

impl<'a> Route<'a> {
    pub fn of(address: &'a Address<'a>, head: &request::Parts) -> Self {
        let path = address.rest.strip_suffix('/').unwrap_or(&address.rest);
        let is_browser = || items(&head.headers, ACCEPT).any(|item| item.starts_with("text/html"));
        match (path, &address.workspace) {
            ("/livez", None) => return Self::Live,
            ("/readyz" | "/healthz", None) => return Self::Ready,
            ("", None) if is_browser() => return Self::Page(Page::Landing),
            ("/openapi/ui", _) if address.rest.ends_with('/') => return Self::Page(Page::ExplorerWithSlash),
            ("/openapi/ui", _) => return Self::Page(Page::Explorer),
            ("/openapi/ui.js", _) => return Self::Page(Page::Script),
            ("/openapi/ui.css", _) => return Self::Page(Page::Style),
            _ => {}
        }
        match document(path, address) {
            Some(document) => Self::Document(Wanted { document, address }),
            None => Self::Resource(resource(path, address, &head.method)),
        }
    }

    pub fn resource(&self) -> Resource<'a> {
        match self {
            Self::Resource(resource) => *resource,
            _ => Resource::default(),
        }
    }

    /// For the metrics.
    pub fn label(&self) -> &'static str {
        match self {
            Self::Live | Self::Ready => "health",
            Self::Page(_) => "ui",
            Self::Resource(Resource { is_watch: true, .. }) => "watch",
            Self::Resource(_) => "proxy",
            Self::Document(wanted) => match wanted.document {
                Ok(Document::V2) => "openapi_v2",
                Ok(Document::V3Index) => "openapi_v3_index",
                Ok(Document::V3(_)) => "openapi_v3",
                Ok(Document::JsonSchema { .. }) => "jsonschema",
                Ok(Document::Bundle(_)) | Err(_) => "bundle",
                Ok(_) => "discovery",
            },
        }
    }
}

fn document(path: &str, address: &Address) -> Option<Result<Document, String>> {
    let resources = |group: &str, version: &str| Document::Resources { group: group.into(), version: version.into() };
    let mut segments = path.strip_prefix('/')?.splitn(3, '/');
    Some(Ok(match (segments.next()?, segments.next(), segments.next()) {
        ("openapi", Some("v2"), None) => Document::V2,
        ("openapi", Some("v3"), None) => Document::V3Index,
        ("openapi", Some("v3"), Some(key)) => Document::V3(key.into()),
        ("openapi", Some("bundle"), None) => return Some(filter(address).map(Document::Bundle)),
        ("openapi", Some("jsonschema"), file) => json_schema(file.unwrap_or_default()),
        ("version", None, _) => Document::Version,
        (root @ ("api" | "apis"), None, _) => Document::Groups { core: root == "api", aggregated: false },
        ("api", Some(version), None) => resources("", version),
        ("apis", Some(""), _) => return None,
        ("apis", Some(group), None) => Document::Group(group.into()),
        ("apis", Some(group), Some(version)) if !version.contains('/') => resources(group, version),
        _ => return None,
    }))
}

fn json_schema(file: &str) -> Document {
    let (group, name) = file.split_once('/').unwrap_or(("", file));
    let (kind, version) = name.strip_suffix(".json").and_then(|name| name.rsplit_once('_')).unwrap_or((name, ""));
    // kubeconform takes all of `apiVersion: v1` for the group.
    let group = if group == "core" || group == version { "" } else { group };
    Document::JsonSchema { group: group.into(), version: version.into(), kind: kind.to_lowercase() }
}

fn filter(address: &Address) -> Result<Filter, String> {
    let mut filter = Filter::default();
    for (name, value) in address.parameters() {
        let values = value.split(',').map(str::to_owned);
        match name.as_ref() {
            "group" => filter.groups.extend(values),
            "kind" => filter.kinds.extend(values),
            "patch" => {
                filter.patch = PatchType::from_str(&value, true)
                    .map_err(|_| format!("unknown patch type {value:?}; there are: merge, apply, json"))?
            }
            "format" if value != "json" && value != "yaml" => {
                return Err(format!("unknown format {value:?}; there are: json, yaml"));
            }
            "format" => {}
            // Other parameters are ignored, as on every route, but a misspelt filter must not pass for none.
            _ if ["group", "kind"].iter().any(|known| strsim::osa_distance(known, &name.to_lowercase()) < 2) => {
                return Err(format!("unknown parameter {name:?}; there are: group, kind, patch, format"));
            }
            _ => {}
        }
    }
    Ok(filter)
}

fn resource<'a>(path: &'a str, address: &Address, method: &Method) -> Resource<'a> {
    // Below a virtual workspace's URL, the Kubernetes path starts after the cluster.
    let virtual_rest =
        || path.strip_prefix("/services/")?.split_once("/clusters/")?.1.split_once('/').map(|(_, rest)| rest);
    let segments: Vec<&str> = virtual_rest().unwrap_or(path.trim_start_matches('/')).split('/').collect();
    let (group, rest) = match segments.as_slice() {
        ["api", _, rest @ ..] => ("", rest),
        ["apis", group, _, rest @ ..] => (*group, rest),
        _ => ("", &[][..]),
    };
    let (by_path, rest) = rest.strip_prefix(&["watch"]).map_or((false, rest), |rest| (true, rest));
    let (plural, subresource) = match rest {
        ["namespaces", _, subresource @ ("status" | "finalize")] => ("namespaces", *subresource),
        ["namespaces", _, plural, _, subresource, ..] => (*plural, *subresource),
        ["namespaces", _, plural, ..] => (*plural, ""),
        [plural, _, subresource, ..] => (*plural, *subresource),
        [plural, ..] => (*plural, ""),
        [] => ("", ""),
    };
    let by_query = address.parameter("watch").is_some_and(|value| value != "0" && !value.eq_ignore_ascii_case("false"));
    let timeout = address
        .parameter("timeout")
        .and_then(|value| humantime::parse_duration(&value).ok())
        .filter(|timeout| !timeout.is_zero());
    Resource { group, plural, subresource, is_watch: method == Method::GET && (by_path || by_query), timeout }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_tells_its_resource_and_whether_it_is_a_watch() {
        for (path, expected) in [
            ("/apis/a.io/v1/namespaces/n/things/x/scale", ("a.io", "things", "scale", false)),
            ("/api/v1/namespaces/n/status", ("", "namespaces", "status", false)),
            ("/api/v1/namespaces/n?watch=False", ("", "namespaces", "", false)),
            ("/api/v1/watch/namespaces/n/pods", ("", "pods", "", true)),
            ("/api/v1/nodes/x/proxy/a/b", ("", "nodes", "proxy", false)),
            ("/services/apiexport/c/e/clusters/*/apis/a.io/v1/things?watch=1", ("a.io", "things", "", true)),
        ] {
            let (head, ()) = http::Request::get(path).body(()).unwrap().into_parts();
            let address = Address::parse(&head.uri, "").unwrap();
            let Resource { group, plural, subresource, is_watch, .. } = Route::of(&address, &head).resource();
            assert_eq!((group, plural, subresource, is_watch), expected, "{path}");
        }
    }
}
