//! Reduces each operation to one way of calling it, so that a generator cannot pick a wrong one.

use serde_json::{Value, json};

use super::schemas::INT_OR_STRING_NAME;
use crate::documents::bundle_options::PatchType;
use crate::documents::kinds::Kind;
use crate::openapi::json::{Object, ObjectExt, into_object, members, object, text};
use crate::openapi::merge::METHODS;
use crate::openapi::names::{APPLY_PATCH, JSON, JSON_PATCH, MERGE_PATCH};
use crate::openapi::operations::{ACTION, content, response_of};
use crate::openapi::schema::{self, meta};
use crate::openapi::structural::int_or_string_branches;

pub const DELETED: &str = "DeleteResult";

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

pub fn watch_event(kind: &Kind, definition: &str) -> Value {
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
pub fn simplify_path(item: &mut Value, patch: PatchType, is_deprecated: bool) -> Option<String> {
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
