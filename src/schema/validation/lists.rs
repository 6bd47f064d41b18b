//! Lists of the types `set` and `map` have nothing twice.

use std::collections::HashMap;

use serde_json::Value;

use super::findings::{Findings, quoted};
use crate::schema::structural::{FieldCursor, ListType, Schema};

pub fn check(items: &[Value], schema: &Schema, place: &FieldCursor, findings: &mut Findings) {
    if schema.list_type == ListType::Atomic || items.len() < 2 {
        return;
    }
    let mut seen = HashMap::new();
    for (index, item) in items.iter().enumerate() {
        let identity: Vec<Option<&Value>> = match schema.list_type {
            ListType::Map => schema.list_keys.iter().map(|key| item.get(key)).collect(),
            _ => vec![Some(item)],
        };
        let first = *seen.entry(identity).or_insert(index);
        if first == index {
            continue;
        }
        let shared = match schema.list_type {
            ListType::Map => {
                Vec::from_iter(schema.list_keys.iter().map(|key| format!("{key} {}", quoted(&item[key])))).join(", ")
            }
            _ => quoted(item),
        };
        findings.fault(&place.index(index), format!("is a duplicate of item {first}: {shared}"));
    }
}
