//! Converts `allOf`, `anyOf`, `oneOf` and `not`. The server applies them after dropping nulls and adding defaults,
//! but a JSON Schema validator sees the object as written.

use serde_json::{Value, json};

use super::keywords;
use crate::openapi::json::{Object, ObjectExt, elements, into_object, object, text};
use crate::openapi::schema::objects;

pub fn unless_null(constraints: Object) -> Object {
    object! {"if": {"type": "null"}, "else": constraints}
}

/// `outside` is the structural schema of the same value. Returns false if the result accepts more than the server.
pub fn convert(constraint: &mut Object, outside: &Object) -> bool {
    let mut is_exact = convert_junctors(constraint, outside);
    is_exact &= convert_fields(constraint, outside);
    if let Some(items) = constraint.child("items") {
        is_exact &= convert_part(items, outside.at("items"));
    }
    for keyword in ["minProperties", "maxProperties"] {
        is_exact &= constraint.remove(keyword).is_none();
    }
    is_exact &= !keywords::drop_compound_enum(constraint);
    keywords::convert(constraint) && is_exact
}

fn convert_junctors(constraint: &mut Object, outside: &Object) -> bool {
    let all_of = convert_branches(constraint, "allOf", outside);
    let any_of = convert_branches(constraint, "anyOf", outside);
    let one_of = convert_branches(constraint, "oneOf", outside);
    let not = constraint.child("not").is_none_or(|branch| convert(branch, outside));
    // A branch that accepts too much would make `oneOf` and `not` reject valid objects.
    if !one_of {
        let branches = constraint.take("oneOf");
        keywords::merge(constraint, object! {"anyOf": branches});
    }
    if !not {
        constraint.remove("not");
    }
    all_of && any_of && one_of && not
}

fn convert_branches(constraint: &mut Object, junctor: &str, outside: &Object) -> bool {
    let Some(Value::Array(branches)) = constraint.get_mut(junctor) else { return true };
    let mut is_exact = true;
    for branch in objects(branches) {
        is_exact &= convert(branch, outside);
    }
    is_exact
}

fn convert_fields(constraint: &mut Object, outside: &Object) -> bool {
    let declared = |name: &str| outside.at("properties").get(name).unwrap_or(outside.at("additionalProperties"));
    let default_of = |name: &str| &outside.at("properties")[name]["default"];
    let mut required = constraint.take_array("required");
    required.retain(|name| default_of(text(name)).is_null());
    let mut properties = into_object(constraint.take("properties"));
    let mut is_exact = true;
    for (name, property) in &mut properties {
        let Some(property) = property.as_object_mut() else { continue };
        match default_of(name) {
            Value::Null => {}
            default => match admits(property, default) {
                Some(true) => {}
                Some(false) => required.push(name.as_str().into()),
                None => is_exact = false,
            },
        }
        is_exact &= convert_part(property, declared(name));
    }
    let refuses_null = |name: &&str| declared(name).is_object() && declared(name)["nullable"] != true;
    for name in required.iter().map(text).filter(refuses_null) {
        let mut property = into_object(properties.take(name));
        keywords::merge(&mut property, object! {"not": {"type": "null"}});
        properties.set(name, property);
    }
    constraint.set_nonempty("required", required);
    constraint.set_nonempty("properties", properties);
    is_exact
}

/// Converts the constraint on a field or an item. The server either drops a null or checks it only against an enum.
fn convert_part(constraint: &mut Object, declared: &Value) -> bool {
    let is_null_kept = !declared.is_object() || declared["nullable"] == true;
    let refuses_null = is_null_kept && constraint.contains_key("enum");
    let is_exact = convert(constraint, declared.as_object().unwrap_or(&Object::new()));
    *constraint = unless_null(std::mem::take(constraint));
    if refuses_null {
        constraint.set("then", json!(false));
    }
    is_exact
}

/// Returns whether `value` meets the constraint, or `None` if enums alone cannot decide that.
fn admits(constraint: &Object, value: &Value) -> Option<bool> {
    let holds = |(keyword, operand): (&String, &Value)| match keyword.as_str() {
        "enum" => Some(elements(operand).contains(value)),
        "not" => admits(operand.as_object()?, value).map(|is_admitted| !is_admitted),
        _ => None,
    };
    constraint.iter().map(holds).try_fold(true, |so_far, holds| Some(so_far & holds?))
}
