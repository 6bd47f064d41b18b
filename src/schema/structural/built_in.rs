//! The schemas of built-in kinds, which are Go types that refer to each other.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use super::enforced;
use super::go_type::GoType;
use super::schema::{Additional, Schema};
use crate::openapi::json::{Object, ObjectExt};
use crate::openapi::schema::referent;

/// Long enough for any real type, and a limit to what a server's document can make of the stack.
const MAX_DEPTH: usize = 64;

pub struct BuiltInTypes<'a> {
    definitions: &'a Object,
    read: HashMap<String, Arc<Schema>>,
    depth: usize,
}

impl<'a> BuiltInTypes<'a> {
    pub fn new(definitions: &'a Object) -> Self {
        Self { definitions, read: HashMap::new(), depth: 0 }
    }

    /// Where a type contains itself, the inner one takes anything.
    pub fn get(&mut self, name: &str) -> Arc<Schema> {
        if let Some(known) = self.read.get(name) {
            return known.clone();
        }
        self.read.insert(name.to_owned(), Arc::default());
        let mut schema = self.read_node(self.definitions.at(name));
        schema.go_type = GoType::of(name);
        // The only struct with no field, which its schema cannot tell from an object with any.
        if name.ends_with(".CustomResourceSubresourceStatus") {
            schema.additional = Additional::Allowed(false);
        }
        schema.required.retain(|field| enforced::is_required(name, field));
        let schema = Arc::new(schema);
        self.read.insert(name.to_owned(), schema.clone());
        schema
    }

    fn read_node(&mut self, json: &Value) -> Schema {
        if self.depth == MAX_DEPTH {
            return Schema::default();
        }
        self.depth += 1;
        let schema = Schema::read_with(json, &mut |child| match child.as_object().and_then(referent) {
            Some(name) => self.get(name),
            None => Arc::new(self.read_node(child)),
        });
        self.depth -= 1;
        schema
    }
}
