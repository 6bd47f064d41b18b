//! kcp's core APIs as Rust types. Their doc comments are the published descriptions.
#![expect(dead_code, reason = "the types exist for their schemas, and are never constructed")]

mod apis;
mod authentication;
mod bindings;
mod cache;
mod common;
mod core;
mod exports;
mod migration;
mod tenancy;

use std::sync::Arc;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

use crate::model::api::{Api, Names, Version};
use crate::model::definition::compact_schema;
use crate::model::discovery::{storage_version_hash, strings};
use crate::openapi::json::{Object, ObjectExt, elements, into_object, text};
use crate::openapi::names::identifier;
use crate::openapi::schema;

pub fn apis() -> Vec<Arc<Api>> {
    const V1: &str = "v1alpha1";
    const V2: &str = "v1alpha2";
    let workspace = api("tenancy", "Workspace", vec![version::<tenancy::Workspace>(V1)]);
    vec![
        api("apis", "APIBinding", vec![version::<bindings::BindingV1>(V1), version::<bindings::BindingV2>(V2)]),
        api("apis", "APIConversion", vec![version::<apis::Conversion>(V1)]),
        api("apis", "APIExport", vec![version::<exports::ExportV1>(V1), version::<exports::ExportV2>(V2)]),
        api("apis", "APIExportEndpointSlice", vec![version::<exports::EndpointSlice>(V1)]),
        api("apis", "APIResourceSchema", vec![version::<apis::ResourceSchema>(V1)]),
        api("cache", "CachedResource", vec![version::<cache::CachedResource>(V1)]),
        api("cache", "CachedResourceEndpointSlice", vec![version::<cache::EndpointSlice>(V1)]),
        api("core", "LogicalCluster", vec![version::<core::LogicalCluster>(V1)]),
        api("core", "Shard", vec![version::<core::Shard>(V1)]),
        workspace.with(|workspace| workspace.names.short_names = strings(&["ws"])),
        api("tenancy", "WorkspaceAuthenticationConfiguration", vec![version::<authentication::Configuration>(V1)]),
        api("tenancy", "WorkspaceType", vec![version::<tenancy::WorkspaceType>(V1)]),
        api("topology", "Partition", vec![version::<core::Partition>(V1)]),
        api("topology", "PartitionSet", vec![version::<core::PartitionSet>(V1)]),
    ]
}

/// The kinds that only kcp's main branch has, or that need a feature gate.
pub fn optional_apis() -> Vec<Arc<Api>> {
    const V1: &str = "v1alpha1";
    vec![
        api("cache", "ClusterCachedResource", vec![version::<cache::CachedResource>(V1)]),
        api("cache", "ClusterCachedResourceEndpointSlice", vec![version::<cache::ClusterEndpointSlice>(V1)]),
        api("migration", "LogicalClusterMigration", vec![version::<migration::Migration>(V1)]),
    ]
}

/// The last of `versions` is the storage version.
fn api(group: &str, kind: &str, versions: Vec<Version>) -> Arc<Api> {
    let group = format!("{group}.kcp.io");
    let singular = kind.to_lowercase();
    let stored = versions.last().map_or("", |version| &version.name);
    let storage_version_hash = storage_version_hash(&group, stored, kind);
    let names = Names {
        plural: format!("{singular}s"),
        singular,
        kind: kind.into(),
        list_kind: format!("{kind}List"),
        short_names: Vec::new(),
        categories: strings(&["kcp"]),
    };
    Api { group, names, storage_version_hash, versions, ..Api::default() }.intern()
}

fn version<T: JsonSchema>(name: &str) -> Version {
    let settings = SchemaSettings::draft07().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut root = into_object(settings.into_generator().into_root_schema_for::<T>().into());
    root.remove("title");
    schema::walk(&mut root, &mut make_structural);
    schema::walk(&mut root, &mut camel_case_fields);
    let has_status = root.at("properties").get("status").is_some();
    Version { name: name.into(), has_status, schema: compact_schema(root.into()).ok(), ..Version::default() }
}

/// Publishes a field such as `identity_hash` as `identityHash`.
fn camel_case_fields(node: &mut Object) {
    let camel_case = |name: &str| identifier(&name.replace('_', " "), false);
    if let Some(properties) = node.child("properties") {
        *properties = std::mem::take(properties).into_iter().map(|(name, field)| (camel_case(&name), field)).collect();
    }
    let required = node.take_array("required");
    node.set_nonempty("required", Value::from_iter(required.iter().map(text).map(camel_case)));
}

/// Removes the null that schemars adds for an `Option`. In Kubernetes, an optional field is absent and not null.
fn make_structural(node: &mut Object) {
    if let Some(kind) = elements(node.at("type")).first().cloned() {
        node.set("type", kind);
    }
    if let Some(Value::Array(values)) = node.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let [schema, null] = elements(node.at("anyOf"))
        && null["type"] == "null"
    {
        let mut inner = into_object(schema.clone());
        node.remove("anyOf");
        inner.append(node);
        *node = inner;
    }
}
