//! Reads a request for objects, and makes the responses.

use std::collections::HashMap;
use std::sync::Arc;

use axum::body::Body;
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::store::{Key, State};
use crate::catalog::{Catalog, PublishedExport, Workspace};
use crate::model::api::Api;
use crate::model::discovery::api_version;
use crate::model::selector::Selector;
use crate::openapi::json::{members, text};

pub const MAX_OBJECT_BYTES: usize = 1 << 20;

/// A Kubernetes `Status`. Unlike specgate's own, it names the reason and the fields, which kubectl reads.
pub struct Failure {
    code: StatusCode,
    pub status: Value,
}

impl Failure {
    pub fn new(code: StatusCode, reason: &str, message: impl Into<String>) -> Self {
        let status = json!({
            "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
            "code": code.as_u16(), "reason": reason, "message": message.into(),
        });
        Self { code, status }
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "BadRequest", message)
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, "Conflict", message)
    }

    /// Not a 404, which would tell a client that an object is gone.
    pub fn lacks(what: &str) -> Self {
        Self::new(StatusCode::NOT_IMPLEMENTED, "NotImplemented", format!("the demo lacks {what}"))
    }

    pub fn into_response(self) -> Response<Body> {
        json(self.code, &self.status)
    }
}

pub fn json(code: StatusCode, value: &Value) -> Response<Body> {
    let mut response = streamed(value.to_string().into());
    *response.status_mut() = code;
    response
}

pub fn streamed(body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

pub struct Request {
    pub method: Method,
    pub api: Arc<Api>,
    /// The position among the API's versions.
    pub version: usize,
    /// `*` for all.
    pub cluster: String,
    pub namespace: String,
    pub name: String,
    pub is_status: bool,
    pub content_type: String,
    pub body: Bytes,
    parameters: HashMap<String, String>,
    labels: Selector,
    /// For each term of the field selector, a field of `metadata`, a value, and whether they must be equal.
    fields: Vec<(&'static str, String, bool)>,
}

impl Request {
    pub async fn read(request: http::Request<Incoming>, catalog: &Catalog) -> Result<Self, Failure> {
        let (head, body) = request.into_parts();
        let lacking = || Failure::lacks("this resource or subresource. It has only Databases, Queues and Reports");
        let (prefix, path) = head.uri.path().trim_end_matches('/').split_once("/clusters/").ok_or_else(lacking)?;
        let decoded = Vec::from_iter(path.split('/').map(|segment| percent_decode_str(segment).decode_utf8_lossy()));
        let segments = Vec::from_iter(decoded.iter().map(AsRef::as_ref));
        let [cluster, "apis", group, version, ref rest @ ..] = segments[..] else { return Err(lacking()) };
        let (namespace, rest) = match rest {
            ["namespaces", namespace, rest @ ..] => (*namespace, rest),
            rest => ("", rest),
        };
        let (plural, name, is_status) = match *rest {
            [plural] => (plural, "", false),
            [plural, name] => (plural, name, false),
            [plural, name, "status"] => (plural, name, true),
            _ => return Err(lacking()),
        };
        let api_in =
            |workspace: &Arc<Workspace>| workspace.apis.set.own.iter().find(|api| api.is(group, plural)).cloned();
        let api = catalog.page("", usize::MAX).iter().find_map(api_in).ok_or_else(lacking)?;
        let workspace = catalog.workspace(cluster);
        let is_exported = |export: &Arc<PublishedExport>| {
            prefix.ends_with(&format!("/{}", export.id.name))
                && export.revisions.iter().any(|it| it.api.is(group, plural))
        };
        let is_at_its_endpoint = prefix.is_empty() || catalog.exports.page(None, usize::MAX).iter().any(is_exported);
        if !is_at_its_endpoint || (cluster != "*" && workspace.as_ref().and_then(api_in).is_none()) {
            return Err(Failure::new(StatusCode::NOT_FOUND, "NotFound", format!("{plural} are not served here")));
        }
        let version = api
            .versions
            .iter()
            .position(|it| it.name == version && (it.has_status || !is_status))
            .ok_or_else(lacking)?;

        let query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        let parameters: HashMap<String, String> = query.into_owned().collect();
        let selector = |name| parameters.get(name).map_or("", String::as_str);
        if !["", "All"].contains(&selector("dryRun")) {
            return Err(Failure::bad_request("dryRun can only be All"));
        }
        if !["", "Ignore", "Warn", "Strict"].contains(&selector("fieldValidation")) {
            return Err(Failure::bad_request("fieldValidation can only be Ignore, Warn or Strict"));
        }
        let too_large =
            |_| Failure::new(StatusCode::PAYLOAD_TOO_LARGE, "RequestEntityTooLarge", "the demo takes at most 1 MiB");
        let content_type = head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
        Ok(Self {
            api,
            version,
            cluster: workspace.map_or("*".into(), |it| it.cluster.to_string()),
            namespace: namespace.into(),
            name: name.into(),
            is_status,
            content_type: content_type.split(';').next().unwrap_or_default().trim().into(),
            labels: selector("labelSelector")
                .parse()
                .map_err(|error| Failure::bad_request(format!("labelSelector: {error}")))?,
            fields: selector("fieldSelector").split_terminator(',').map(field_term).collect::<Result<_, _>>()?,
            body: Limited::new(body, MAX_OBJECT_BYTES).collect().await.map_err(too_large)?.to_bytes(),
            method: head.method,
            parameters,
        })
    }

    pub fn parameter(&self, name: &str) -> &str {
        self.parameters.get(name).map_or("", String::as_str)
    }

    /// `None` if the parameter is missing or 0.
    pub fn number(&self, name: &str) -> Result<Option<u64>, Failure> {
        match self.parameter(name) {
            "" | "0" => Ok(None),
            text => text.parse().map(Some).map_err(|_| Failure::bad_request(format!("{name} must be a number"))),
        }
    }

    pub fn api_version(&self) -> String {
        api_version(&self.api.group, &self.api.versions[self.version].name)
    }

    pub fn key(&self, name: &str) -> Key {
        [self.api.qualified_name(), self.cluster.clone(), self.namespace.clone(), name.to_owned()]
    }

    pub fn stored(&self, state: &State) -> Result<Arc<Value>, Failure> {
        let missing = || {
            Failure::new(
                StatusCode::NOT_FOUND,
                "NotFound",
                format!("there is no {} {:?}", self.api.names.kind, self.name),
            )
        };
        state.get(&self.key(&self.name)).ok_or_else(missing)
    }

    pub fn selects(&self, [resource, cluster, namespace, _]: &Key, object: &Value) -> bool {
        let metadata = &object["metadata"];
        *resource == self.api.qualified_name()
            && ["*", cluster].contains(&&*self.cluster)
            && ["", namespace].contains(&&*self.namespace)
            && self
                .fields
                .iter()
                .all(|(field, value, is_equal)| (metadata[field].as_str().unwrap_or_default() == value) == *is_equal)
            && self
                .labels
                .matches(&members(&metadata["labels"]).map(|(key, it)| (key.clone(), text(it).into())).collect())
    }
}

fn field_term(term: &str) -> Result<(&'static str, String, bool), Failure> {
    let (field, value) = term.split_once('=').unwrap_or_default();
    let name = match field.trim_end_matches('!') {
        "metadata.name" => "name",
        "metadata.namespace" => "namespace",
        _ => return Err(Failure::lacks("field selectors other than metadata.name and metadata.namespace")),
    };
    Ok((name, value.trim_start_matches('=').to_owned(), !field.ends_with('!')))
}
