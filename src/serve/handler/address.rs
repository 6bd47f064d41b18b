//! Splits a request's path into the ingress prefix, the shard, the export, the workspace and the rest.
//!
//! Routing uses the decoded path, as the upstream does. The path is forwarded with its original encoding.

use std::borrow::Cow;

use http::{StatusCode, Uri};
use percent_encoding::percent_decode_str;

use crate::model::path::{self, ExportName, PATH_RULE, WILDCARD};
use crate::model::status::Status;

const MAX_PATH_LEN: usize = 8192;
const CLUSTERS: &str = "/clusters/";
const EXPORTS: &str = "/services/apiexport/";
const SHARDS: &str = "/shards";

/// The flags that decide what a path means.
#[derive(Clone, Default)]
pub struct PathConfig {
    /// Empty, or a path with no trailing slash.
    pub prefix: String,
    /// Whether `/shards/` has the shards' addresses.
    pub has_shards: bool,
}

#[derive(Debug)]
pub struct ShardAddress<'a> {
    pub name: Cow<'a, str>,
    /// `/shards/<name>`, not decoded.
    pub raw: &'a str,
    /// The virtual workspace's path, up to `/clusters/`. Not decoded.
    pub service: &'a str,
}

#[derive(Debug)]
pub struct Address<'a> {
    pub shard: Option<ShardAddress<'a>>,
    /// Set only together with `workspace`, which is then a consumer or `*`.
    pub export: Option<ExportName<'a>>,
    pub workspace: Option<Cow<'a, str>>,
    /// The name in a second `/clusters/<workspace>`, if it differs from the first.
    pub repeated: Option<Cow<'a, str>>,
    /// The virtual workspace, if any, and `/clusters/<workspace>`, not decoded. Empty if there is no workspace.
    pub raw_workspace: &'a str,
    /// The path after the workspace, not decoded.
    pub raw_rest: &'a str,
    pub rest: Cow<'a, str>,
    pub query: Option<&'a str>,
}

impl<'a> Address<'a> {
    pub fn parse(uri: &'a Uri, config: &PathConfig) -> Result<Self, Status> {
        let whole = uri.path();
        if whole.len() > MAX_PATH_LEN {
            let message = format!("the path is longer than the limit of {MAX_PATH_LEN} bytes");
            return Err(Status::new(StatusCode::URI_TOO_LONG, message));
        }
        if !whole.starts_with('/') {
            return Err(Status::bad_request("the request must be for a path"));
        }
        if decode(whole).as_bytes().split(|byte| *byte == b'/').any(|segment| segment == b"." || segment == b"..") {
            return Err(Status::bad_request("the path has a `.` or `..` segment"));
        }
        // An ingress may strip its prefix or leave it on.
        let path = below(whole, &config.prefix).unwrap_or(whole);
        let is_at_shard = config.has_shards && below(&decode(path), SHARDS).is_some();
        let shard = is_at_shard.then(|| shard_of(path).ok_or_else(not_forwarded)).transpose()?;
        let (raw_shard, service) = shard.as_ref().map_or(("", ""), |shard| (shard.raw, shard.service));
        let path = &path[raw_shard.len()..];
        let (export, after_export) = match split_export(path) {
            Some((export, rest)) => (Some(export), rest),
            None => (None, Some(&path[service.len()..]).filter(|rest| rest.starts_with(CLUSTERS)).unwrap_or(path)),
        };
        // `/clusters/` alone is an index page, not a workspace with an empty name.
        let split = |raw| if path == CLUSTERS { Ok((None, raw)) } else { split_workspace(raw) };
        let (workspace, after_first) = split(after_export)?;
        let repeated_export = after_first.strip_prefix(raw_shard).and_then(split_export);
        let repeated_export = repeated_export.filter(|(second, _)| Some(second) == export.as_ref());
        let (second, raw_rest) = split(repeated_export.map_or(after_first, |(_, rest)| rest))?;
        if !raw_rest.is_empty() && !raw_rest.starts_with('/') {
            return Err(Status::bad_request("the slash after the workspace must not be encoded"));
        }
        Ok(Self {
            repeated: second.filter(|second| Some(second) != workspace.as_ref()),
            shard,
            export,
            workspace,
            raw_workspace: &path[..path.len() - after_first.len()],
            raw_rest,
            rest: decode(raw_rest),
            query: uri.query(),
        })
    }

    /// The path after the workspace, decoded and without a trailing slash.
    pub fn path(&self) -> &str {
        self.rest.strip_suffix('/').unwrap_or(&self.rest)
    }

    /// In a kcp virtual workspace, the undecoded prefix before the Kubernetes path. Empty elsewhere.
    pub fn virtual_root(&self) -> &'a str {
        let path = self.raw_rest;
        let Some(clusters) = path.find(CLUSTERS).filter(|_| path.starts_with("/services/")) else { return "" };
        let name = clusters + CLUSTERS.len();
        &path[..path[name..].find('/').map_or(path.len(), |length| name + length)]
    }

    /// Whether the path, after the virtual workspace and the cluster, is one that any Kubernetes API server has.
    pub fn is_api_path(&self) -> bool {
        let service = self.shard.as_ref().filter(|_| self.workspace.is_none()).map_or("", |shard| shard.service);
        let rest = decode(&self.raw_rest[service.len()..]);
        let first = rest.split('/').find(|segment| !segment.is_empty());
        matches!(first, None | Some("api" | "apis" | "openapi" | "version" | "healthz" | "livez" | "readyz"))
    }

    pub fn parameters(&self) -> form_urlencoded::Parse<'a> {
        form_urlencoded::parse(self.query.unwrap_or_default().as_bytes())
    }

    /// Kubernetes reads the first of a repeated parameter.
    pub fn parameter(&self, name: &str) -> Option<Cow<'a, str>> {
        self.parameters().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    /// Reads a boolean parameter as Kubernetes does.
    pub fn flag(&self, name: &str) -> bool {
        self.parameter(name).is_some_and(|value| value != "0" && !value.eq_ignore_ascii_case("false"))
    }
}

fn decode(raw: &str) -> Cow<'_, str> {
    if raw.contains('%') { percent_decode_str(raw).decode_utf8_lossy() } else { raw.into() }
}

fn below<'a>(path: &'a str, prefix: &str) -> Option<&'a str> {
    path.strip_prefix(prefix).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Reads `/shards/<name>/services/<service>/`, and the segments after it that name the virtual workspace.
///
/// The shard decodes a path before it splits it. An encoded or doubled slash could make it see other segments than these.
fn shard_of(raw: &str) -> Option<ShardAddress<'_>> {
    let mut segments = raw[1..].split('/');
    let [shards, name, services, service] = [(); 4].map(|()| segments.next());
    let (shards, name, services, service) = (shards?, name?, services?, service?);
    let (raw_shard, rest) = raw.split_at("//".len() + shards.len() + name.len());
    let instance = segments.take(path::forwarded_service(&decode(service))?);
    let service = &rest[..[services, service].into_iter().chain(instance).map(|segment| segment.len() + 1).sum()];
    let (name, decoded) = (decode(name), decode(service));
    let has_same_segments = decoded.matches('/').count() == service.matches('/').count() && !decode(raw).contains("//");
    let is_valid = decode(shards) == SHARDS[1..] && !name.contains('/') && decoded.starts_with("/services/");
    (is_valid && has_same_segments).then_some(ShardAddress { name, raw: raw_shard, service })
}

fn not_forwarded() -> Status {
    let services = path::forwarded_service_names();
    Status::not_found(format!("a shard's address is /shards/<name>/services/<service>/, for the services {services}"))
}

/// Splits off a leading export address, if it is valid and `/clusters/` follows it.
fn split_export(raw: &str) -> Option<(ExportName<'_>, &str)> {
    let (workspace, after_workspace) = raw.strip_prefix(EXPORTS)?.split_once('/')?;
    let (name, rest) = after_workspace.split_at(after_workspace.find('/')?);
    let export = ExportName { workspace: decode(workspace), name: decode(name) };
    let is_name = export.name.split('.').all(|part| !part.is_empty() && part.bytes().all(path::is_name_byte));
    (path::is_path(&export.workspace) && is_name && rest.starts_with(CLUSTERS)).then_some((export, rest))
}

/// The workspace that `raw` starts with, if any, and what follows it.
fn split_workspace(raw: &str) -> Result<(Option<Cow<'_, str>>, &str), Status> {
    let decoded = decode(raw);
    let Some(after) = decoded.strip_prefix(CLUSTERS) else { return Ok((None, raw)) };
    let name = after.split('/').next().unwrap_or_default();
    if name != WILDCARD && !path::is_path(name) {
        return Err(Status::bad_request(format!("{name:?} is not a workspace path or cluster name: {PATH_RULE}")));
    }
    // The matched text is ASCII without `%`, so each of its bytes was either literal or a three-byte escape.
    let mut end = 0;
    for _ in 0..CLUSTERS.len() + name.len() {
        end += if raw.as_bytes().get(end) == Some(&b'%') { 3 } else { 1 };
    }
    let (raw_workspace, rest) = raw.split_at_checked(end).unwrap_or((raw, ""));
    let name = match raw_workspace.strip_prefix(CLUSTERS) {
        Some(unencoded) if unencoded == name => Cow::Borrowed(unencoded),
        _ => Cow::Owned(name.to_owned()),
    };
    Ok((Some(name), rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config() -> PathConfig {
        PathConfig { prefix: "/k8s".into(), has_shards: true }
    }

    fn parse(path: &str) -> Result<(Option<String>, Option<String>, String), u16> {
        let uri = path.parse().unwrap();
        let address = Address::parse(&uri, &config()).map_err(|status| status.code.as_u16())?;
        Ok((address.workspace.map(Cow::into_owned), address.repeated.map(Cow::into_owned), address.raw_rest.to_owned()))
    }

    #[test]
    fn encoded_and_repeated_workspace_names_are_normalised() {
        for path in [
            "/clusters/root:a",
            "/k8s/clusters/root%3Aa",
            "/%63lusters%2Froot:%61",
            "/clusters/root:a/clusters/root%3aa",
        ] {
            assert_eq!(
                parse(&format!("{path}/api/x%2Fy/")),
                Ok((Some("root:a".into()), None, "/api/x%2Fy/".into())),
                "{path}"
            );
        }
        assert_eq!(parse("/k8sx/api"), Ok((None, None, "/k8sx/api".into())));
        assert_eq!(parse("/clusters/a/clusters/b"), Ok((Some("a".into()), Some("b".into()), String::new())));
    }

    #[test]
    fn an_exports_address_needs_a_cluster_and_may_come_twice() {
        let once = "/services/apiexport/root%3Ap/a.io/clusters/*";
        for (path, has_export) in [
            (format!("/k8s{once}/api"), true),
            (format!("{once}{once}/api"), true),
            (format!("{once}/clusters/*/api"), true),
            ("/services/apiexport/root:p/a.io/api".into(), false),
            ("/services/apiexport/root:p/a%3Fb/clusters/*/api".into(), false),
            ("/services/apiexport/root:p%2Fq/a.io/clusters/*/api".into(), false),
        ] {
            let uri = path.parse().unwrap();
            let address = Address::parse(&uri, &config()).unwrap();
            let expected = has_export.then(|| ExportName { workspace: "root:p".into(), name: "a.io".into() });
            assert_eq!((address.export, address.raw_rest), (expected, if has_export { "/api" } else { &path }));
        }
    }

    #[test]
    fn a_shards_address_is_split_like_a_workspaces() {
        let export = "/services/apiexport/p/a.io/clusters/%2A";
        let initializer = "/services/initializingworkspaces/root:t/clusters/c";
        for (path, raw_workspace, raw_rest) in [
            (format!("/k8s/shards/one{export}/api"), export, "/api"),
            (format!("/shards/one{export}/shards/one{export}/api"), export, "/api"),
            (format!("/%73hards/%6fne{initializer}/api/x%2Fy"), initializer, "/api/x%2Fy"),
            ("/shards/one/services/apiresourceschema/c/apis".into(), "", "/services/apiresourceschema/c/apis"),
        ] {
            let uri = path.parse().unwrap();
            let address = Address::parse(&uri, &config()).unwrap();
            assert_eq!((address.raw_workspace, address.raw_rest), (raw_workspace, raw_rest));
            assert_eq!(address.shard.unwrap().name, "one");
            assert!(Address::parse(&uri, &PathConfig::default()).unwrap().shard.is_none());
        }
    }

    #[test]
    fn ambiguous_paths_are_rejected() {
        let dots = ["/a/../b", "/a/.", "/a/%2e%2E/b", "/a%2F..%2Fb", "/clusters/a/.%2e/b/api"];
        for path in
            dots.into_iter().chain(["/clusters//api", "/clusters/A/api", "/clusters/a%2Fapi", "/clusters/%ff/api", "*"])
        {
            assert_eq!(parse(path), Err(400), "{path}");
        }
        assert_eq!(parse(&"/a".repeat(5000)), Err(414));
        assert!(parse("/a/..b/.../c.").is_ok());
    }
}
