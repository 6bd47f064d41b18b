//! The built-in resources, published from k8s-openapi's schemas.

mod corrections;
mod releases;
mod resources;
mod row;
mod workloads;

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::version::Info;
use schemars::JsonSchema;
use serde_json::{Value, json};

pub use self::releases::Release;
use self::row::{Row, Types};
pub use self::row::{crd_definitions, metadata_definitions};
use crate::model::builtins::{Builtins, Published};
use crate::model::discovery::{Group, GroupVersion};
use crate::openapi::common::{CommonComponents, Parameters};
use crate::openapi::json::{self, Object, ObjectExt, object};
use crate::openapi::merge::Spec;
use crate::openapi::names::{group_identifier, group_version_path};
use crate::openapi::{operations, schema};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Server {
    Kcp,
    Kubernetes,
}

pub fn builtins(server: Server, release: Release) -> Builtins {
    let mut types = Types::new();
    let rows = resources::rows(server, release, &mut types);
    let mut schemas = types.into_schemas(&rows, release);
    let common = CommonComponents::new(Parameters::embedded(), &schemas);

    let mut paths = BTreeMap::new();
    for group in rows.iter().map(|row| row.group).filter(|group| !group.is_empty()) {
        paths.entry(format!("apis/{group}")).or_insert_with(|| operations::group_path(group));
    }
    let mut add_root = |key: &str, tag: &str, id: &str, definition: &str| {
        paths.insert(key.to_owned(), operations::discovery_path(key, tag, id, definition));
    };
    add_root("version", "version", "getCodeVersion", &Info::schema_name());
    add_root("api", "core", "getCoreAPIVersions", &schema::meta("APIVersions"));
    add_root("apis", "apis", "getAPIVersions", &schema::meta("APIGroupList"));
    let mut groups = Vec::new();
    for rows in rows.chunk_by(|a, b| a.group == b.group) {
        let group = rows[0].group;
        let tag = group_identifier(group, false);
        let id = group_identifier(group, true);
        let mut versions = Vec::new();
        for rows in rows.chunk_by(|a, b| a.version == b.version) {
            let version = rows[0].version;
            let id = format!("get{id}{}APIResources", version.to_uppercase());
            let key = group_version_path(group, version);
            add_root(&key, &format!("{tag}_{version}"), &id, &schema::meta("APIResourceList"));
            let resources = rows.iter().flat_map(Row::resources).collect();
            versions.push(GroupVersion { version: version.into(), resources, stale: false });
        }
        groups.push(Group { name: group.into(), versions, follows_custom: false });
    }
    for row in &rows {
        schemas.set(&format!("{}List", row.definition), row.list(&common));
        paths.entry(group_version_path(row.group, row.version)).or_default().extend(row.paths(&common.parameters));
    }

    let publish = |(key, paths): (String, Object)| {
        let schemas = schema::closure(&[paths.clone().into()], &schemas);
        let token = json!({"type": "apiKey", "description": "A bearer token", "name": "authorization", "in": "header"});
        let rest = object! {
            "openapi": "3.0.0",
            "info": {"title": "Kubernetes", "version": release.to_string()},
            "components": {"securitySchemes": {"BearerToken": token}},
        };
        (key, Published::new(json::to_vec(&Spec { paths, schemas }.into_document(rest))))
    };
    Builtins::new(version(release), groups, paths.into_iter().map(publish).collect(), &common)
}

fn version(release: Release) -> Value {
    json!({
        "major": "1",
        "minor": release.minor().to_string(),
        "gitVersion": format!("v{release}.0+specgate-v{}", env!("CARGO_PKG_VERSION")),
        "gitCommit": "",
        "gitTreeState": "",
        "buildDate": "1970-01-01T00:00:00Z",
        "goVersion": "",
        "compiler": "rustc",
        "platform": format!("{}/{}", std::env::consts::OS, std::env::consts::ARCH),
    })
}
