//! Rewrites the standard paths and schemas of some kinds for a bundle, and adds their watch events.

use std::collections::HashMap;

use serde_json::Value;

use super::names::{self, KindRequest};
use super::{nulls, operations, schemas};
use crate::documents::bundle_options::{Naming, Style};
use crate::documents::kinds::Kind;
use crate::model::builtins::Builtins;
use crate::openapi::json::ObjectExt;
use crate::openapi::merge::Spec;
use crate::openapi::names::{group_version_path, plural_in};
use crate::openapi::operations::kind_of;
use crate::openapi::schema::{self, gvk};

/// Returns the group version and the plural that a path belongs to.
pub fn resource_of(path: &str) -> Option<(&str, &str)> {
    let slashes_in_root = if path.starts_with("/api/") { 2 } else { 3 };
    let (end, _) = path.match_indices('/').nth(slashes_in_root)?;
    Some((path.get(1..end)?, plural_in(path)?))
}

pub fn simplify(spec: &mut Spec, kinds: &[Kind], style: Style, builtins: &Builtins) -> Vec<KindRequest> {
    let mut definitions: HashMap<Value, String> = HashMap::new();
    for (key, schema) in &mut spec.schemas {
        if let Some(kind) = kind_of(schema) {
            definitions.entry(kind.clone()).or_insert_with(|| key.clone());
        }
        let Some(schema) = schema.as_object_mut() else { continue };
        let is_built_in = builtins.has_definition(key);
        schemas::simplify_schema(schema, is_built_in);
        if is_built_in {
            nulls::mark(key, schema);
        }
        if style.naming == Naming::Short {
            schemas::drop_colliding_fields(schema);
        }
    }
    let mut paths: HashMap<(String, String), Vec<String>> = HashMap::new();
    for path in spec.paths.keys() {
        if let Some((root, plural)) = resource_of(path) {
            paths.entry((root.to_owned(), plural.to_owned())).or_default().push(path.clone());
        }
    }
    let request = |kind: &Kind| {
        let definition = definitions.get(&gvk(kind.group, kind.version, kind.name))?;
        let own_paths = paths.remove(&(group_version_path(kind.group, kind.version), kind.plural.to_owned()));
        Some(simplify_kind(spec, kind, definition, own_paths.unwrap_or_default(), style))
    };
    kinds.iter().filter_map(request).collect()
}

fn simplify_kind(spec: &mut Spec, kind: &Kind, definition: &str, paths: Vec<String>, style: Style) -> KindRequest {
    let is_deprecated = kind.member().is_some_and(|member| member.is_deprecated());
    let simplify_path = |path| operations::simplify_path(spec.paths.get_mut(path)?, style.patch, is_deprecated);
    let lists: Vec<String> = paths.iter().filter_map(simplify_path).collect();
    let event = format!("{definition}#event");
    spec.schemas.set(&event, operations::watch_event(kind, definition));
    for list in &lists {
        // No operation returns an event, and some generators drop a schema that nothing refers to.
        if let Some(list) = spec.schemas.child(list) {
            list.set("not", schema::reference(&event));
        }
    }
    if let Some(root) = spec.schemas.child(definition) {
        if is_deprecated {
            root.set("deprecated", true);
        }
        if style.naming == Naming::Short {
            schemas::make_kind_constant(root, kind);
        }
    }
    KindRequest {
        is_custom: kind.custom.is_some(),
        group: kind.group.to_owned(),
        version: kind.version.to_owned(),
        kind: kind.name.to_owned(),
        name: names::of_kind(kind),
        prefix: names::of_group(kind),
        plural: names::plural_of(kind),
        definition: definition.to_owned(),
        event,
        lists,
        paths,
    }
}
