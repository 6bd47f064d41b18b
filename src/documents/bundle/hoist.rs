//! Makes a schema of its own of every inline one that a generator would make a type of.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use super::names::pascal_case;
use crate::model::digest::Digest;
use crate::openapi::json::{Object, ObjectExt, into_object, members, object};
use crate::openapi::schema;

const ELEMENTS: [(&str, &str); 2] = [("items", "Item"), ("additionalProperties", "Value")];
/// Far beyond any name that is given out. A longer field would cost each part below it its length.
const LONGEST_FIELD: usize = 256;

/// A schema that was inline in a definition.
pub struct Part {
    /// What it is known by until it has a name.
    pub key: String,
    /// The fields that lead to it, as they stand in a name.
    pub fields: Vec<Arc<str>>,
}

/// Adds `root` to `out` as `definition`, and each of its parts under its key.
/// Returns the parts, the shallow ones first, so that they get the shortest names.
pub fn hoist(definition: &str, mut root: Object, out: &mut Object) -> Vec<Part> {
    let mut cutter = Cutter { root: Digest::of(&definition), cut: HashMap::new() };
    cutter.cut_below(&mut root);
    let mut finder = Finder { unfound: cutter.cut, parts: Vec::new(), pending: VecDeque::new() };
    finder.search(&root, &[]);
    out.set(definition, root);
    while let Some((part, schema)) = finder.pending.pop_front() {
        finder.search(&schema, &part.fields);
        out.set(&part.key, schema);
        finder.parts.push(part);
    }
    finder.parts
}

/// Cuts from the leaves up, so that no schema is hashed again for each one around it.
struct Cutter {
    /// Equal schemas become one part, but only within one root.
    root: Digest,
    cut: HashMap<String, Object>,
}

impl Cutter {
    fn cut_below(&mut self, schema: &mut Object) {
        for property in schema::objects(schema.child("properties").into_iter().flat_map(Object::values_mut)) {
            self.visit(property);
        }
        self.visit_elements(schema);
    }

    fn visit_elements(&mut self, node: &mut Object) {
        for (keyword, _) in ELEMENTS {
            if let Some(element) = node.child(keyword) {
                self.visit(element);
            }
        }
    }

    fn visit(&mut self, node: &mut Object) {
        if node.at("type") != "object" && !node.contains_key("enum") {
            return self.visit_elements(node);
        }
        let description = node.remove("description");
        let mut inline = std::mem::take(node);
        self.cut_below(&mut inline);
        let key = format!("#{}", Digest::combine([self.root, Digest::of(&inline)]));
        let target = schema::reference(&key);
        self.cut.insert(key, inline);
        *node = match description {
            Some(description) => object! {"description": description, "allOf": [target]},
            None => into_object(target),
        };
    }
}

/// Finds the shortest way to each part.
struct Finder {
    unfound: HashMap<String, Object>,
    pending: VecDeque<(Part, Object)>,
    parts: Vec<Part>,
}

impl Finder {
    fn search(&mut self, schema: &Object, fields: &[Arc<str>]) {
        for (field, property) in members(schema.at("properties")) {
            if let Some(property) = property.as_object() {
                self.visit(property, fields, &in_a_name(field));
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
        if let Some((key, schema)) = self.unfound.remove_entry(key) {
            self.pending.push_back((Part { key, fields: [outer, &[last.into()]].concat() }, schema));
        }
    }
}

fn in_a_name(field: &str) -> String {
    let mut name = pascal_case(field);
    name.truncate(LONGEST_FIELD);
    name
}
