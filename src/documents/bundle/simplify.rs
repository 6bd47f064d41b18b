//! Rewrites the standard paths of some kinds for a bundle, and adds their watch events. Each operation keeps one way
//! of being called, so that a generator cannot pick a wrong one.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::names::{self, KindRequest};
use super::schemas::{self, INT_OR_STRING_NAME};
use crate::documents::bundle_options::{Naming, PatchType, Style};
use crate::documents::kinds::Kind;
use crate::model::builtins::Builtins;
use crate::openapi::json::{Object, ObjectExt, into_object, members, object, text};
use crate::openapi::merge::{METHODS, Spec};
use crate::openapi::names::{APPLY_PATCH, JSON, JSON_PATCH, MERGE_PATCH, group_version_path, plural_in};
use crate::openapi::operations::{ACTION, content, kind_of, response_of};
use crate::openapi::schema::{self, gvk, meta};
use crate::openapi::structural::int_or_string_branches;

pub const DELETED: &str = "DeleteResult";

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
        schemas::simplify_schema(schema, is_built_in, style.open);
        if is_built_in {
            schemas::mark_nullable(key, schema);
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
    let simplify_path = |path| simplify_path(spec.paths.get_mut(path)?, style.patch, is_deprecated);
    let lists: Vec<String> = paths.iter().filter_map(simplify_path).collect();
    let event = format!("{definition}#event");
    spec.schemas.set(&event, watch_event(kind, definition));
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

/// The media type of a patch, and the name of its body's schema.
pub fn patch_body(patch: PatchType) -> (&'static str, &'static str) {
    match patch {
        PatchType::Merge => (MERGE_PATCH, "MergePatch"),
        PatchType::Apply => (APPLY_PATCH, "ApplyPatch"),
        PatchType::Json => (JSON_PATCH, "JsonPatch"),
    }
}

/// Returns the extra schemas that simplified operations and schemas refer to.
pub fn helper_schemas(patch: PatchType) -> Object {
    let open = |description: &str| json!({"description": description, "type": "object", "additionalProperties": true});
    let body = match patch {
        PatchType::Merge => open("The fields to change. A null removes its field, and a list replaces the whole list."),
        PatchType::Apply => open("The fields that this manager owns, with `apiVersion`, `kind` and `metadata.name`."),
        PatchType::Json => json!({
            "description": "Steps that are applied in order, all or none.",
            "type": "array",
            "items": {
                "type": "object",
                "required": ["op", "path"],
                "properties": {
                    "op": {"type": "string", "enum": ["add", "remove", "replace", "move", "copy", "test"]},
                    "path": {"type": "string", "description": "A JSON pointer, such as `/spec/replicas`."},
                    "from": {"type": "string", "description": "The source, for `move` and `copy`."},
                    "value": {"description": "Any value, for `add`, `replace` and `test`."},
                },
            },
        }),
    };
    object! {
        patch_body(patch).1: body,
        DELETED: open("A Status, or what was deleted, as when a finalizer holds it back."),
        INT_OR_STRING_NAME: {"description": "An integer or a string.", "oneOf": int_or_string_branches()},
    }
}

/// It has no additional properties: with them, oapi-codegen would not read the type of an ERROR event.
fn watch_event(kind: &Kind, definition: &str) -> Value {
    let description = format!(
        "One line of a list of {} with `watch=true`. The object of an ERROR is a Status, and that of a BOOKMARK has only a resource version.",
        kind.name
    );
    let types = ["ADDED", "MODIFIED", "DELETED", "BOOKMARK", "ERROR"];
    let properties = json!({"type": {"type": "string", "enum": types}, "object": schema::reference(definition)});
    json!({"description": description, "type": "object", "required": ["type", "object"], "properties": properties})
}

/// The deprecated `/watch/` paths duplicate the list paths, and no generated client can upgrade a connection.
pub fn is_callable(item: &Value) -> bool {
    !members(item).any(|(_, operation)| ["watch", "watchlist", "connect"].contains(&text(&operation[ACTION])))
}

/// Returns the key of the list schema that the path serves, if any.
fn simplify_path(item: &mut Value, patch: PatchType, is_deprecated: bool) -> Option<String> {
    let is_list = item["get"][ACTION] == "list";
    let list = if is_list { response_of(&item["get"]).map(str::to_owned) } else { None };
    let item = item.as_object_mut()?;
    simplify_parameters(item, None);
    for method in METHODS {
        let Some(operation) = item.child(method) else { continue };
        operation.set("summary", operation.at("description").as_str().unwrap_or(method).to_owned());
        if is_deprecated {
            operation.set("deprecated", true);
        }
        simplify_parameters(operation, if method == "patch" { Some(patch) } else { None });
        if let Some(request) = operation.child("requestBody") {
            let (media_type, definition) = patch_body(patch);
            let only =
                if method == "patch" { content(&[media_type], definition) } else { only_json(request.at("content")) };
            request.set("content", only);
        }
        let Some(responses) = operation.child("responses") else { continue };
        responses.remove("401");
        for response in schema::objects(responses.values_mut()).filter(|response| response.contains_key("content")) {
            let only = if method == "delete" { content(&[JSON], DELETED) } else { only_json(response.at("content")) };
            response.set("content", only);
        }
        let failure = content(&[JSON], &meta("Status"));
        responses.set("default", json!({"description": "The request failed.", "content": failure}));
    }
    list
}

fn only_json(content: &Value) -> Object {
    match content.get("text/plain") {
        Some(log) => object! {"text/plain": log},
        None => object! {JSON: content.get(JSON).or(members(content).next().map(|(_, any)| any))},
    }
}

fn simplify_parameters(holder: &mut Object, patch: Option<PatchType>) {
    let Some(Value::Array(parameters)) = holder.get_mut("parameters") else { return };
    // Only apply accepts `force`, and apply requires `fieldManager`.
    parameters.retain(|parameter| parameter["name"] != "force" || patch.is_none_or(|patch| patch == PatchType::Apply));
    for parameter in schema::objects(parameters) {
        if patch == Some(PatchType::Apply) && parameter.at("name") == "fieldManager" {
            parameter.set("required", true);
        }
        let mut schema = into_object(parameter.take("schema"));
        schema.remove("uniqueItems");
        parameter.set("schema", schema);
    }
}
