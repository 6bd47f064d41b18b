//! Gives a name to every inline schema that a generator would make a type of.

use std::collections::{HashMap, VecDeque};

use super::names::{Names, pascal_case};
use crate::model::digest::Digest;
use crate::openapi::json::{Object, ObjectExt, into_object, object};
use crate::openapi::schema;

struct Hoister<'a> {
    root: &'a str,
    names: &'a mut Names,
    /// Equal schemas share a name, but only within one root.
    named: HashMap<Digest, String>,
    /// Shallow schemas are named first, so they get the shortest names.
    pending: VecDeque<(String, Vec<String>, Object)>,
}

/// Adds `root` to `out` as `name`, and each of its parts under a name that starts with `name`.
pub fn hoist(name: &str, root: Object, names: &mut Names, out: &mut Object) {
    let pending = VecDeque::from([(name.to_owned(), Vec::new(), root)]);
    let mut hoister = Hoister { root: name, names, named: HashMap::new(), pending };
    while let Some((name, fields, mut schema)) = hoister.pending.pop_front() {
        for (field, property) in schema.child("properties").into_iter().flatten() {
            let fields = [fields.as_slice(), &[pascal_case(field)]].concat();
            if let Some(property) = property.as_object_mut() {
                hoister.visit(property, fields);
            }
        }
        hoister.visit_elements(&mut schema, &fields);
        out.set(&name, schema);
    }
}

impl Hoister<'_> {
    fn visit(&mut self, node: &mut Object, fields: Vec<String>) {
        if node.at("type") != "object" && !node.contains_key("enum") {
            return self.visit_elements(node, &fields);
        }
        let description = node.remove("description");
        let inline = std::mem::take(node);
        let digest = Digest::of(&inline);
        if !self.named.contains_key(&digest) {
            let name = self.name(&fields);
            self.named.insert(digest, name.clone());
            self.pending.push_back((name, fields, inline));
        }
        let target = schema::reference(self.named.get(&digest).map_or("", String::as_str));
        *node = match description {
            Some(description) => object! {"description": description, "allOf": [target]},
            None => into_object(target),
        };
    }

    fn visit_elements(&mut self, node: &mut Object, fields: &[String]) {
        for (keyword, suffix) in [("items", "Item"), ("additionalProperties", "Value")] {
            if let Some(element) = node.child(keyword) {
                let (last, outer) = fields.split_last().map_or(("", fields), |(last, outer)| (last, outer));
                self.visit(element, [outer, &[format!("{last}{suffix}")]].concat());
            }
        }
    }

    /// The root and the field, with as many enclosing fields between them as make it unique.
    fn name(&mut self, fields: &[String]) -> String {
        let candidates = (0..fields.len()).rev().map(|start| format!("{}{}", self.root, fields[start..].concat()));
        let candidates: Vec<String> = candidates.collect();
        match candidates.iter().find(|name| self.names.try_claim(name)) {
            Some(name) => name.clone(),
            None => self.names.claim(
                candidates.first().map_or(self.root, String::as_str),
                &format!("{}.{}", self.root, fields.join(".")),
            ),
        }
    }
}
