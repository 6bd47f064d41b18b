//! Converts the keywords that draft 7 lacks or reads differently.

use serde_json::{Value, json};

use crate::gocompat::format;
use crate::gocompat::pattern::to_ecmascript;
use crate::openapi::json::{Object, ObjectExt, elements, object, text};

/// Adds a constraint under `allOf`, so that it overwrites none of the node's keywords.
pub fn add_to_all_of(node: &mut Object, constraint: Object) {
    let all = [elements(node.at("allOf")), &[constraint.into()]].concat();
    node.set("allOf", all);
}

pub fn merge(node: &mut Object, constraints: Object) {
    if constraints.keys().any(|keyword| node.contains_key(keyword)) {
        add_to_all_of(node, constraints);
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
    if let Some(pattern) = pattern_of_format(text(&name)) {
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
            add_to_all_of(node, object! {"anyOf": [json!({bound: limit}), {"const": limit.trunc()}]});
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

/// Each pattern accepts slightly more than the server, and works in Python and in JavaScript with the `u` flag.
fn pattern_of_format(format: &str) -> Option<&'static str> {
    Some(match format.replace('-', "").as_str() {
        "byte" => {
            r"^(?:(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?|[A-Za-z0-9+/=]*[\r\n][A-Za-z0-9+/=\r\n]*)$"
        }
        "date" => r"^[0-9]{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12][0-9]|3[01])$",
        "datetime" => {
            r"^[0-9]{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12][0-9]|3[01])[Tt](?:[01]?[0-9]|2[0-3])(?::[0-5][0-9]){2}(?:.[0-9]+)?(?:[Zz]|[+-][0-9]{2}:[0-9]{2})(?:[Tt]|$)"
        }
        "ipv4" => {
            r"^(?:[0-9A-Fa-f:]*:)?(?:0*(?:25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])\.){3}0*(?:25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])$"
        }
        "ipv6" => r"^(?:[0-9A-Fa-f]{0,4}:){2,8}(?:[0-9A-Fa-f]{0,4}|[0-9]{1,3}(?:\.[0-9]{1,3}){3})$",
        "cidr" => r"^[0-9A-Fa-f:.]+/[0-9]+$",
        "mac" => r"^[0-9A-Fa-f]{2,4}(?:[:.-][0-9A-Fa-f]{2,4}){2,19}$",
        "uuid" | "uuid3" | "uuid4" | "uuid5" => r"^[0-9A-Fa-f]{8}(?:-?[0-9A-Fa-f]{4}){3}-?[0-9A-Fa-f]{12}$",
        "uri" => r"^(?:[A-Za-z][A-Za-z0-9+.-]*:|/|\*$)",
        "duration" => "[0-9]",
        "email" => "@",
        _ => return None,
    })
}
