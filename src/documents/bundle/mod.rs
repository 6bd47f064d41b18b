//! One OpenAPI 3.0 document that client generators take as it is.

mod hoist;
mod names;
mod operations;
mod schemas;

use std::collections::HashMap;

use serde_json::json;

use self::names::Names;
use super::filter::Filter;
use super::kinds::Kind;
use crate::model::api_set::ApiSet;
use crate::openapi::json::{Object, ObjectExt, into_object, object, text};
use crate::openapi::merge::Spec;
use crate::openapi::schema;

pub fn build(set: &ApiSet, filter: &Filter) -> Object {
    let kinds = filter.select(set).unwrap_or_default();
    let mut spec = gather(set, &kinds);
    let mut names = Names::default();
    let helpers = operations::helper_schemas(filter.patch);
    let mut renamed: HashMap<String, String> =
        helpers.keys().map(|name| (name.clone(), names.claim(name, name))).collect();
    spec.schemas.extend(helpers);

    for kind in &kinds {
        let Some(definition) = kind.definition(&spec) else { continue };
        let name = names.claim(&names::of_kind(kind), &definition);
        let event = format!("{definition}#event");
        spec.schemas.set(&event, operations::watch_event(kind, &definition));
        renamed.insert(event.clone(), names.claim(&format!("{name}WatchEvent"), &event));
        for (_, item) in spec.paths.iter_mut().filter(|(path, _)| kind.owns(path)) {
            if let Some(list) = operations::simplify_path(item, filter.patch, &event) {
                renamed.entry(list).or_insert_with_key(|list| names.claim(&format!("{name}List"), list));
            }
        }
        renamed.insert(definition, name);
    }
    operations::make_ids_unique(&mut spec);
    for (name, schema) in &mut spec.schemas {
        let is_built_in = set.builtins().has_definition(name);
        if let Some(schema) = schema.as_object_mut() {
            schemas::simplify(schema, is_built_in);
        }
    }
    spec.prune();

    for definition in spec.schemas.keys() {
        renamed.entry(definition.clone()).or_insert_with(|| names.claim(&names::of_definition(definition), definition));
    }
    for part in [&mut spec.paths, &mut spec.schemas] {
        schema::rename_references(part, &|name| renamed.get(name).cloned());
    }
    for (definition, schema) in std::mem::take(&mut spec.schemas) {
        let name = renamed.remove(&definition).unwrap_or(definition);
        hoist::hoist(&name, into_object(schema), &mut names, &mut spec.schemas);
    }
    spec.into_document(head(set))
}

/// The stock paths of the kinds, and the schemas beside them.
fn gather(set: &ApiSet, kinds: &[Kind]) -> Spec {
    let mut gathered = Spec::default();
    let share_a_document = |a: &Kind, b: &Kind| b.custom.is_none() && (a.group, a.version) == (b.group, b.version);
    for kinds in kinds.chunk_by(share_a_document) {
        let mut spec = kinds[0].spec(set);
        spec.paths.retain(|path, item| kinds.iter().any(|kind| kind.owns(path)) && operations::is_callable(item));
        gathered.merge(spec);
    }
    for (name, schema) in &set.builtins().commons.schemas {
        gathered.schemas.entry(name).or_insert_with(|| schema.clone());
    }
    gathered.make_consistent();
    gathered
}

fn head(set: &ApiSet) -> Object {
    let variables = json!({
        "server": {"default": "https://localhost:8080", "description": "Where specgate is reached, with any path prefix."},
        "workspace": {"default": "root", "description": "A workspace path or a logical cluster name."},
    });
    let version = &set.builtins().version;
    object! {
        "openapi": "3.0.3",
        "info": {"title": "Workspace API", "version": format!("{}.{}", text(&version["major"]), text(&version["minor"]))},
        "servers": [{"url": "{server}/clusters/{workspace}", "variables": variables}],
        "security": [{"BearerToken": []}],
        "components": {"securitySchemes": {"BearerToken": {"type": "http", "scheme": "bearer"}}},
    }
}
