//! Converts the keywords that draft 7 lacks or reads differently.

use serde_json::{Value, json};

use super::pattern;
use crate::gocompat::format;
use crate::gocompat::pattern::to_ecmascript;
use crate::openapi::json::{Object, ObjectExt, elements, object, text};

/// Adds a constraint under `allOf`, so that it overwrites none of the node's keywords.
pub fn also(node: &mut Object, constraint: Object) {
    let all = [elements(node.at("allOf")), &[constraint.into()]].concat();
    node.set("allOf", all);
}

pub fn merge(node: &mut Object, constraints: Object) {
    if constraints.keys().any(|keyword| node.contains_key(keyword)) {
        also(node, constraints);
    } else {
        node.extend(constraints);
    }
}

/// Removes an enum that has objects or lists of non-strings, and returns whether it did.
pub fn drop_compound_enum(node: &mut Object) -> bool {
    let has_object = |value: &Value| value.is_object() || elements(value).iter().any(|item| !item.is_string());
    elements(node.at("enum")).iter().any(has_object) && node.remove("enum").is_some()
}

/// Returns false if the result accepts more than the server does.
pub fn convert(node: &mut Object) -> bool {
    let is_exact = [convert_pattern(node), convert_format(node), convert_numbers(node)];
    node.retain(|keyword, _| {
        keyword != "example" && keyword != "externalDocs" && !keyword.starts_with("x-kubernetes-")
    });
    is_exact == [true; 3]
}

fn convert_pattern(node: &mut Object) -> bool {
    let Some(source) = node.remove("pattern") else { return true };
    to_ecmascript(text(&source)).map(|portable| node.set("pattern", portable)).is_some()
}

/// Replaces a format with a pattern, because validators lack Kubernetes' formats or read them more strictly.
fn convert_format(node: &mut Object) -> bool {
    let name = node.take("format");
    if let Some(pattern) = pattern::pattern_of_format(text(&name)) {
        merge(node, object! {"pattern": pattern});
    }
    format::checker(text(&name)).is_none()
}

fn convert_numbers(node: &mut Object) -> bool {
    let mut is_exact = true;
    for (flag, bound, inward) in [("exclusiveMinimum", "minimum", 1.0), ("exclusiveMaximum", "maximum", -1.0)] {
        let is_exclusive = node.take(flag) == true;
        let Some(limit) = node.at(bound).as_f64() else { continue };
        // When it checks an integer, the server truncates the bound.
        is_exact &= limit.fract() == 0.0;
        if is_exclusive {
            let limit = node.take(bound);
            node.set(flag, limit);
        } else if limit.fract() * inward > 0.0 {
            node.remove(bound);
            also(node, object! {"anyOf": [json!({bound: limit}), {"const": limit.trunc()}]});
        }
    }
    if let Some(factor) = node.at("multipleOf").as_f64().filter(|factor| factor.fract() != 0.0 || *factor <= 0.0) {
        is_exact = false;
        // Floating-point division is exact only for a power of two.
        if !(factor > 0.0 && factor.log2().fract() == 0.0) {
            node.remove("multipleOf");
        }
    }
    is_exact
}
