//! Extracts each inline schema that a generator would turn into a type, so that specgate chooses its name.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use serde_json::Value;

use super::names::{Definition, NestedSchema, pascal_case};
use super::schemas::rename_fields_for_go;
use crate::documents::bundle_options::Naming;
use crate::model::digest::Digest;
use crate::openapi::json::{Object, ObjectExt, into_object, members, object};
use crate::openapi::schema;

const ELEMENTS: [(&str, &str); 2] = [("items", "Item"), ("additionalProperties", "Value")];
/// Far longer than any assigned name. Every schema nested below a field copies its name, so this bounds memory.
const MAX_FIELD_LEN: usize = 256;

/// Adds `root` to `out` under the key `definition`, and each extracted schema under its own key.
pub fn extract(definition: String, mut root: Object, naming: Naming, out: &mut Object) -> Definition {
    let mut extractor = Extractor { root: Digest::of(&definition), naming, extracted: HashMap::new() };
    extractor.extract_children(&mut root, "");
    let mut finder = PathFinder { remaining: extractor.extracted, pending: VecDeque::new() };
    finder.search(&root, &[]);
    let mut extracted = Definition { key: definition, suffixes: suffixes(&root), nested: Vec::new() };
    out.set(&extracted.key, root);
    while let Some((nested, schema)) = finder.pending.pop_front() {
        finder.search(&schema, &nested.fields);
        out.set(&nested.key, schema);
        extracted.nested.push(nested);
    }
    extracted
}

/// Some generators make a type for an inline map or enum, and name it by adding one of these to the schema's name.
fn suffixes(schema: &Object) -> Vec<String> {
    let suffix = |(field, mut property): (&String, &Value)| {
        let mut suffix = name_segment(field);
        while property["items"].is_object() {
            property = &property["items"];
            suffix.push_str("Item");
        }
        (property["type"] == "object" || property["enum"].is_array()).then_some(suffix)
    };
    members(schema.at("properties")).filter_map(suffix).collect()
}

/// Works from the leaves up, so that each schema is hashed only once.
struct Extractor {
    /// Equal schemas are merged, but only within one root definition.
    root: Digest,
    naming: Naming,
    extracted: HashMap<String, Object>,
}

/// `in_nullable` says that the parent object is nullable. There, openapi-python-client fails on an inline map, and on
/// an `allOf` around a reference to an object that has one.
impl Extractor {
    fn extract_children(&mut self, schema: &mut Object, own_field: &str) {
        let in_nullable = self.naming == Naming::Short && schema.at("nullable") == true;
        for (field, property) in schema::properties(schema) {
            self.visit(property, field, in_nullable);
        }
        // On a schema that is extracted afterwards, the name would become that of its type.
        rename_fields_for_go(schema);
        self.visit_elements(schema, own_field, in_nullable);
    }

    fn visit_elements(&mut self, node: &mut Object, field: &str, in_nullable: bool) {
        for (keyword, _) in ELEMENTS {
            if let Some(element) = node.child(keyword) {
                self.visit(element, field, in_nullable);
            }
        }
    }

    fn visit(&mut self, node: &mut Object, field: &str, in_nullable: bool) {
        if let Some(target) = schema::referent(node).filter(|_| in_nullable) {
            *node = into_object(schema::reference(target));
            return;
        }
        let is_object = node.at("type") == "object";
        // Short names leave maps inline, and enums too: in Go, the values of all named enums share one namespace.
        let is_extracted = match self.naming {
            Naming::Long => is_object || node.contains_key("enum"),
            Naming::Short if in_nullable => is_object,
            Naming::Short => node.contains_key("properties"),
        };
        if !is_extracted {
            return self.visit_elements(node, field, in_nullable);
        }
        let description = if in_nullable { None } else { node.remove("description") };
        let mut inline = std::mem::take(node);
        self.extract_children(&mut inline, field);
        let merges_within = if self.naming == Naming::Long { self.root } else { self.root.labelled(field.as_bytes()) };
        let key = format!("#{}", Digest::combine([merges_within, Digest::of(&inline)]));
        let target = schema::reference(&key);
        self.extracted.insert(key, inline);
        *node = match description {
            Some(description) => object! {"description": description, "allOf": [target]},
            None => into_object(target),
        };
    }
}

/// Searches breadth-first for the shortest field path to each extracted schema.
struct PathFinder {
    remaining: HashMap<String, Object>,
    pending: VecDeque<(NestedSchema, Object)>,
}

impl PathFinder {
    fn search(&mut self, schema: &Object, fields: &[Arc<str>]) {
        for (field, property) in members(schema.at("properties")) {
            if let Some(property) = property.as_object() {
                self.visit(property, fields, &name_segment(field));
            }
        }
        match fields.split_last() {
            Some((last, outer)) => self.visit_elements(schema, outer, last),
            None => self.visit_elements(schema, &[], ""),
        }
    }

    fn visit_elements(&mut self, node: &Object, outer: &[Arc<str>], last: &str) {
        for (keyword, suffix) in ELEMENTS {
            if let Some(element) = node.at(keyword).as_object() {
                self.visit(element, outer, &format!("{last}{suffix}"));
            }
        }
    }

    fn visit(&mut self, node: &Object, outer: &[Arc<str>], last: &str) {
        let Some(key) = schema::referent(node) else { return self.visit_elements(node, outer, last) };
        if let Some((key, schema)) = self.remaining.remove_entry(key) {
            let fields = [outer, &[last.into()]].concat();
            self.pending.push_back((NestedSchema { key, fields, suffixes: suffixes(&schema) }, schema));
        }
    }
}

fn name_segment(field: &str) -> String {
    let mut name = pascal_case(field);
    name.truncate(MAX_FIELD_LEN);
    name
}
