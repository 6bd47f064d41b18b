//! `format.dns1123Label().validate(text)` and the like, with the same checks as a schema's formats.

use std::sync::Arc;

use cel::Value;
use cel::objects::Opaque;

use crate::gocompat::expression::outcome::Outcome;
use crate::gocompat::expression::values::{absent, opaque, present};
use crate::gocompat::format;
use crate::gocompat::names::NameRule;

pub const NAMES: &str = "
    validate format.named format.dns1123Label format.dns1123Subdomain format.dns1035Label format.qualifiedName
    format.labelValue format.dns1123LabelPrefix format.dns1123SubdomainPrefix format.dns1035LabelPrefix
    format.uri format.uuid format.byte format.date format.datetime";

#[derive(Debug, PartialEq, Eq)]
struct NamedFormat(String);

impl Opaque for NamedFormat {
    fn runtime_type_name(&self) -> &str {
        "kubernetes.NamedFormat"
    }
}

pub fn call(name: &str, arguments: &[Value]) -> Option<Outcome> {
    let named = |name: &str| Value::Opaque(Arc::new(NamedFormat(name.to_owned())));
    Some(Ok(match (name, arguments) {
        ("format.named", [Value::String(name)]) => admits(name, "").map_or_else(absent, |_| present(named(name))),
        ("validate", [format, Value::String(text)]) => {
            let NamedFormat(name) = opaque(format)?;
            if admits(name, text)? {
                absent()
            } else {
                present(vec![format!("does not have the format {name}")].into())
            }
        }
        (_, []) => named(name.strip_prefix("format.")?),
        _ => return None,
    }))
}

/// `None` if there is no such format.
fn admits(name: &str, text: &str) -> Option<bool> {
    let rule = match name.strip_suffix("Prefix").filter(|_| name.starts_with("dns")).unwrap_or(name) {
        "dns1123Label" => NameRule::Label,
        "dns1123Subdomain" => NameRule::Subdomain,
        "dns1035Label" => NameRule::Identifier,
        "qualifiedName" => NameRule::Qualified,
        "labelValue" => NameRule::LabelValue,
        "uri" | "uuid" | "byte" | "date" | "datetime" => {
            return format::checker(name).map(|has_format| has_format(text));
        }
        _ => return None,
    };
    Some(if name.ends_with("Prefix") { rule.admits(&rule.complete(text)) } else { rule.admits(text) })
}
