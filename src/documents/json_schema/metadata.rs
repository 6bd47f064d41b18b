//! The server's rules for `metadata` on create.

use serde_json::{Value, json};

use crate::gocompat::names::NameRule;
use crate::openapi::json::{Object, object};

const LABEL: &str = "[a-z0-9](?:[a-z0-9-]*[a-z0-9])?";
const WORD: &str = "[A-Za-z0-9](?:[A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?";

pub fn metadata_constraints(rule: NameRule) -> Object {
    let subdomain = format!(r"{LABEL}(?:\.{LABEL})*");
    // An empty name counts as unset.
    let name = match rule {
        NameRule::Label => json!({"pattern": format!("^(?:{LABEL})?$"), "maxLength": 63}),
        NameRule::Subdomain => json!({"pattern": format!("^(?:{subdomain})?$"), "maxLength": 253}),
        _ => json!({"pattern": "^[^/%]*$", "not": {"enum": [".", ".."]}}),
    };
    let given = |field: &str| json!({"required": [field], "properties": {field: {"type": "string", "minLength": 1}}});
    let key = |prefix: &str| -> Value { json!({"pattern": format!("^(?:{prefix}/)?{WORD}$")}) };
    let metadata = json!({
        "type": "object",
        "anyOf": [given("name"), given("generateName")],
        "properties": {
            "name": name,
            "labels": {"propertyNames": key(&subdomain), "additionalProperties": {"pattern": format!("^(?:{WORD})?$")}},
            "annotations": {"propertyNames": key(&subdomain.replace("a-z", "A-Za-z"))},
        },
    });
    object! {"required": ["metadata"], "properties": {"metadata": metadata}}
}
