//! Manifests, with as little in them as each test needs.

use serde_json::{Value, json};

use super::Folder;

pub const WIDGETS: &str = "/clusters/root:a/apis/example.com/v1/widgets";

pub fn object(api_version: &str, kind: &str, name: &str, mut rest: Value) -> Value {
    rest["apiVersion"] = api_version.into();
    rest["kind"] = kind.into();
    rest["metadata"]["name"] = name.into();
    rest
}

/// A copy of `value` with one member set. The path's parts are joined by `|`.
pub fn with(mut value: Value, path: &str, member: impl Into<Value>) -> Value {
    *path.split('|').fold(&mut value, |value, key| match key.parse::<usize>() {
        Ok(index) => &mut value[index],
        Err(_) => &mut value[key],
    }) = member.into();
    value
}

fn definition(group: &str, kind: &str, schema: Value) -> (String, Value) {
    let plural = format!("{}s", kind.to_lowercase());
    let versions = json!([{"name": "v1", "served": true, "storage": true, "schema": schema}]);
    let spec =
        json!({"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions});
    (format!("{plural}.{group}"), json!({"spec": spec}))
}

fn root_with(field: &str) -> Value {
    json!({"type": "object", "properties": {field: {"type": "string"}}})
}

/// A CRD with one string field, by which tests tell its revisions apart.
pub fn crd(group: &str, kind: &str, field: &str) -> Value {
    crd_of(group, kind, root_with(field))
}

pub fn crd_of(group: &str, kind: &str, schema: Value) -> Value {
    let (name, body) = definition(group, kind, json!({"openAPIV3Schema": schema}));
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &name, body)
}

pub fn schema(name: &str, group: &str, kind: &str, field: &str) -> Value {
    let mut body = definition(group, kind, root_with(field)).1;
    body["spec"]["names"]["singular"] = kind.to_lowercase().into();
    body["spec"]["names"]["listKind"] = format!("{kind}List").into();
    object("apis.kcp.io/v1alpha1", "APIResourceSchema", name, body)
}

pub fn export(name: &str, schemas: &[&str]) -> Value {
    let resources: Vec<_> = schemas.iter().map(|schema| json!({"schema": schema})).collect();
    object("apis.kcp.io/v1alpha2", "APIExport", name, json!({"spec": {"resources": resources}}))
}

pub fn slice(export: &str, urls: &[&str]) -> Value {
    let endpoints: Vec<_> = urls.iter().map(|url| json!({"url": url})).collect();
    let status = json!({"endpoints": endpoints, "conditions": [{"type": "PartitionValid", "status": "True"}]});
    let body = json!({"spec": {"export": {"name": export}}, "status": status});
    object("apis.kcp.io/v1alpha1", "APIExportEndpointSlice", &format!("{export}-slice"), body)
}

pub fn binding(name: &str, export: &str) -> Value {
    object(
        "apis.kcp.io/v1alpha2",
        "APIBinding",
        name,
        json!({"spec": {"reference": {"export": {"path": "root:provider", "name": export}}}}),
    )
}

/// `root:provider` exports Widgets at `urls`. `root:a` binds them, and `root:b` has Secrets of its own.
pub fn fleet(urls: &[&str]) -> Folder {
    let folder = Folder::new();
    folder.put(
        "provider/widgets.yaml",
        &[
            schema("v1.widgets.example.com", "example.com", "Widget", "colour"),
            export("widgets", &["v1.widgets.example.com"]),
        ],
    );
    folder.put("provider/slice.yaml", &[slice("widgets", urls)]);
    folder
        .put("a/binding.yaml", &[binding("widgets", "widgets")])
        .put("b/crd.yaml", &[crd("hidden.example.com", "Plan", "secretField")]);
    folder
}
