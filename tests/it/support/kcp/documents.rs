//! The scripted kcp's discovery and OpenAPI: ConfigMaps, and the CRDs that a workspace has.

use std::collections::BTreeMap;

use aws_lc_rs::digest::{SHA512, digest};
use serde_json::{Value, json};

const BUILT_IN_VERBS: [&str; 8] = ["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"];
const CUSTOM_VERBS: [&str; 8] = ["delete", "deletecollection", "get", "list", "patch", "create", "update", "watch"];

/// Every document, by its path. The CRDs of one group have one version, the same.
pub fn all(crds: &[Value]) -> BTreeMap<String, Value> {
    let mut by_group: BTreeMap<&str, Vec<&Value>> = BTreeMap::new();
    for crd in crds {
        by_group.entry(crd["spec"]["group"].as_str().unwrap()).or_default().push(&crd["spec"]);
    }
    let config_map = json!({"names": {"kind": "ConfigMap", "plural": "configmaps"}, "versions": [{"name": "v1", "schema": {"openAPIV3Schema": {
        "type": "object", "properties": {"data": {"type": "object"}},
    }}}]});
    let group =
        |(name, specs): (&&str, &Vec<&Value>)| json!({"name": name, "versions": [{"version": version_of(specs)}]});
    let groups: Vec<Value> = by_group.iter().map(group).collect();
    let mut documents = BTreeMap::from([
        ("/version".to_owned(), json!({"major": "1", "minor": "36", "gitVersion": "v1.36.0+scripted"})),
        ("/api".to_owned(), json!({"kind": "APIVersions", "versions": ["v1"]})),
        ("/apis".to_owned(), json!({"kind": "APIGroupList", "groups": groups})),
        ("/openapi/v2".to_owned(), json!({"swagger": "2.0", "info": {"title": "kcp's own"}, "paths": {}})),
    ]);
    by_group.insert("", vec![&config_map]);
    let mut index = json!({});
    for (group, specs) in by_group {
        let key = if group.is_empty() { "api/v1".to_owned() } else { format!("apis/{group}/{}", version_of(&specs)) };
        let document = v3(&key, group, &specs);
        let hash: String = digest(&SHA512, document.to_string().as_bytes())
            .as_ref()
            .iter()
            .map(|byte| format!("{byte:02X}"))
            .collect();
        index[&key] = json!({"serverRelativeURL": format!("/openapi/v3/{key}?hash={hash}")});
        documents.insert(format!("/openapi/v3/{key}"), document);
        documents.insert(format!("/{key}"), resource_list(group, &specs));
    }
    documents.insert("/openapi/v3".to_owned(), json!({"paths": index}));
    documents
}

fn version_of<'a>(specs: &[&'a Value]) -> &'a str {
    specs[0]["versions"][0]["name"].as_str().unwrap()
}

fn resource_list(group: &str, specs: &[&Value]) -> Value {
    let verbs = if group.is_empty() { BUILT_IN_VERBS } else { CUSTOM_VERBS };
    let resource = |spec: &&Value| json!({"name": spec["names"]["plural"], "kind": spec["names"]["kind"], "namespaced": true, "verbs": verbs});
    json!({"kind": "APIResourceList", "resources": Value::from_iter(specs.iter().map(resource))})
}

fn v3(key: &str, group: &str, specs: &[&Value]) -> Value {
    let title = if group.is_empty() { "Kubernetes" } else { "Kubernetes CRD Swagger" };
    let mut document = json!({"openapi": "3.0.0", "info": {"title": title}});
    for spec in specs {
        let kind = spec["names"]["kind"].as_str().unwrap();
        let list_kind = format!("{kind}List");
        let reference = |kind: &str| json!({"$ref": format!("#/components/schemas/scripted.{kind}")});
        let answering =
            |kind: &str| json!({"responses": {"200": {"content": {"application/json": {"schema": reference(kind)}}}}});
        let path = format!("/{key}/namespaces/{{namespace}}/{}", spec["names"]["plural"].as_str().unwrap());
        document["paths"][path] = json!({"get": answering(&list_kind), "post": answering(kind)});

        let root = spec["versions"][0]["schema"]["openAPIV3Schema"].clone();
        let list = json!({"type": "object", "properties": {"items": {"type": "array", "items": reference(kind)}}});
        for (kind, mut schema) in [(kind, root), (&list_kind, list)] {
            schema["x-kubernetes-group-version-kind"] =
                json!([{"group": group, "version": version_of(specs), "kind": kind}]);
            document["components"]["schemas"][format!("scripted.{kind}")] = schema;
        }
    }
    document
}
