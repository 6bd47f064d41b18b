//! Parses a proxied request's path and query as kube-apiserver does.

use std::time::Duration;

use http::Method;
use k8s_openapi::jiff::SignedDuration;

use super::address::Address;
use crate::sources::ResourceName;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RequestInfo<'a> {
    pub resource: ResourceName<'a>,
    /// The resource's API version.
    pub version: &'a str,
    pub is_list: bool,
    pub is_watch: bool,
    /// The client's `?timeout=`.
    pub timeout: Option<Duration>,
}

impl<'a> RequestInfo<'a> {
    pub fn of(address: &'a Address, method: &Method) -> Self {
        // No pattern below looks further than this.
        const MAX_SEGMENTS: usize = 10;
        let mut segments = Vec::with_capacity(MAX_SEGMENTS);
        segments.extend(kubernetes_path(address.path()).split('/').take(MAX_SEGMENTS));
        let (group, version, after_version) = match segments.as_slice() {
            ["api", version, rest @ ..] => ("", *version, rest),
            ["apis", group, version, rest @ ..] => (*group, *version, rest),
            _ => ("", "", &[][..]),
        };
        let after_watch = after_version.strip_prefix(&["watch"]);
        let (plural, subresource) = match after_watch.unwrap_or(after_version) {
            ["namespaces", _, subresource @ ("status" | "finalize")] => ("namespaces", *subresource),
            ["namespaces", _, plural, _, subresource, ..] => (*plural, *subresource),
            ["namespaces", _, plural, ..] => (*plural, ""),
            [plural, _, subresource, ..] => (*plural, *subresource),
            [plural, ..] => (*plural, ""),
            [] => ("", ""),
        };
        let is_watch = method == Method::GET && (after_watch.is_some() || address.flag("watch"));
        let is_collection = matches!(after_version, [_] | ["namespaces", _, _]) && subresource.is_empty();
        Self {
            resource: ResourceName { group, plural, subresource },
            version,
            is_list: method == Method::GET && is_collection && !is_watch,
            is_watch,
            timeout: address.parameter("timeout").and_then(|value| parse_timeout(&value)),
        }
    }

    /// Whether this is a long-running request, which has no timeout even for its response headers.
    pub fn is_open_ended(&self) -> bool {
        matches!(self.resource.subresource, "attach" | "exec" | "proxy" | "log" | "portforward")
    }
}

/// The path without its leading slash. In a virtual workspace, it starts after `/clusters/<name>/`.
fn kubernetes_path(path: &str) -> &str {
    if path.starts_with("/services/")
        && let Some((_, from_cluster)) = path.split_once("/clusters/")
        && let Some((_, after_cluster)) = from_cluster.split_once('/')
    {
        return after_cluster;
    }
    path.trim_start_matches('/')
}

/// Ignores an invalid timeout, which the upstream will reject.
fn parse_timeout(text: &str) -> Option<Duration> {
    let timeout: SignedDuration = text.parse().ok()?;
    Duration::try_from(timeout).ok().filter(|timeout| !timeout.is_zero())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_is_read_as_go_writes_it() {
        let millis = ["32s", "1m0s", "1h2m3.5s", "500ms"].map(|text| parse_timeout(text).unwrap().as_millis());
        assert_eq!(millis, [32_000, 60_000, 3_723_500, 500]);
        for unusable in ["", "0s", "-1s", "5", "soon", "18446744073709551615s1000000000ns"] {
            assert_eq!(parse_timeout(unusable), None, "{unusable}");
        }
    }

    #[test]
    fn resource_and_watch_are_parsed_from_the_path() {
        for (path, expected) in [
            ("/apis/a.io/v1/namespaces/n/things/x/scale", ("a.io", "things", "scale", false)),
            ("/api/v1/namespaces/n/status", ("", "namespaces", "status", false)),
            ("/api/v1/namespaces/n?watch=False", ("", "namespaces", "", false)),
            ("/api/v1/watch/namespaces/n/pods", ("", "pods", "", true)),
            ("/api/v1/nodes/x/proxy/a/b", ("", "nodes", "proxy", false)),
            ("/services/apiexport/c/e/clusters/*/apis/a.io/v1/things?watch=1", ("a.io", "things", "", true)),
        ] {
            let uri = path.parse().unwrap();
            let address = Address::parse(&uri, &Default::default()).unwrap();
            let RequestInfo { resource, is_watch, .. } = RequestInfo::of(&address, &Method::GET);
            assert_eq!((resource.group, resource.plural, resource.subresource, is_watch), expected, "{path}");
        }
    }
}
