//! The rules of a structural schema, for both the loading of definitions and `check`.
//!
//! A keyword whose value is null or empty counts as absent, as it does in Go.

use serde_json::{Value, json};

use super::field_path::FieldCursor;
use super::json::{Object, ObjectExt, elements, members, text};
use super::schema::{
    EMBEDDED, INT_OR_STRING, JUNCTORS, LIST_MAP_KEYS, LIST_TYPE, MAP_TYPE, PRESERVE_UNKNOWN, RESOURCE_FIELDS,
};

const NOT_IN_BRANCH: &str = "is not allowed inside allOf, anyOf, oneOf or not";

/// Says why a pattern is invalid. The caller supplies it, because `openapi` cannot import `gocompat`.
pub type PatternCheck = fn(&str) -> Option<String>;

pub struct StructuralCheck<'a> {
    /// Also reports what the server refuses but specgate can publish. `check` is strict, and loading is not.
    pub is_strict: bool,
    pub pattern_error: PatternCheck,
    pub report: &'a mut dyn FnMut(&FieldCursor, &str),
}

impl StructuralCheck<'_> {
    pub fn run(&mut self, root: &Value, path: &FieldCursor) {
        let is_object = ["", "object"].contains(&text(&root["type"]));
        self.require(is_object, &path.field("type"), "must be `object` at the root");
        self.require_if_strict(root["nullable"] != true, &path.field("nullable"), "cannot be true at the root");
        let mut metadata_fields = members(&root["properties"]["metadata"]["properties"]);
        let has_only_names = metadata_fields.all(|(field, _)| field == "name" || field == "generateName");
        let cause = "can only constrain `name` and `generateName`";
        self.require(has_only_names, &path.field("properties").field("metadata"), cause);
        // Kubernetes looks for undeclared fields only in the root's branches.
        for_each_branch(root, path, &mut |_, branch, path| self.check_declared(branch, root, path));
        if root[EMBEDDED] != true {
            self.check_resource(root, path);
        }
        self.check_node(root, path);
    }

    fn require(&mut self, holds: bool, path: &FieldCursor, cause: &str) {
        if !holds {
            (self.report)(path, cause);
        }
    }

    fn require_if_strict(&mut self, holds: bool, path: &FieldCursor, cause: &str) {
        self.require(holds || !self.is_strict, path, cause);
    }

    fn check_node(&mut self, schema: &Value, path: &FieldCursor) {
        let preserves_unknown = schema[PRESERVE_UNKNOWN] == true;
        let is_int_or_string = schema[INT_OR_STRING] == true;
        let type_name = text(&schema["type"]);
        let has_type = !type_name.is_empty() || is_int_or_string || preserves_unknown;
        self.require(has_type, &path.field("type"), "is required");
        let has_items = type_name != "array" || schema["items"].is_object();
        self.require(has_items, &path.field("items"), "is required in an array");
        self.require(!(is_int_or_string && preserves_unknown), path, "an int-or-string cannot preserve unknown fields");
        if schema[EMBEDDED] == true {
            self.require_if_strict(!is_int_or_string, path, "an int-or-string cannot be an embedded resource");
            self.check_resource(schema, path);
            let has_fields = preserves_unknown || has_properties(schema);
            let cause = "needs an object with properties or preserved fields";
            self.require(type_name == "object" && has_fields, &path.field(EMBEDDED), cause);
        }
        self.check_constraints(schema, schema, path);
        for (name, property) in members(&schema["properties"]) {
            self.check_node(property, &path.field("properties").field(name));
        }
        for keyword in ["items", "additionalProperties"].into_iter().filter(|keyword| schema[keyword].is_object()) {
            self.check_node(&schema[keyword], &path.field(keyword));
        }
    }

    fn check_resource(&mut self, schema: &Value, path: &FieldCursor) {
        let is_map = !schema["additionalProperties"].is_null();
        self.require(!is_map, &path.field("additionalProperties"), "is not allowed in a resource");
        for (field, expected) in RESOURCE_FIELDS.into_iter().zip(["string", "string", "object"]) {
            if schema["properties"].get(field).is_some_and(|declared| declared["type"] != expected) {
                (self.report)(&path.field("properties").field(field).field("type"), &format!("must be `{expected}`"));
            }
        }
    }

    /// Checks the rules that apply both inside and outside a branch. `node` is the nearest schema outside any.
    fn check_constraints(&mut self, schema: &Value, node: &Value, path: &FieldCursor) {
        if let Some(error) = schema["pattern"].as_str().and_then(self.pattern_error) {
            (self.report)(&path.field("pattern"), &error);
        }
        let is_open = matches!(schema["additionalProperties"], Value::Null | Value::Bool(true));
        let cause = "is not allowed together with `properties`";
        self.require_if_strict(is_open || !has_properties(schema), &path.field("additionalProperties"), cause);
        for_each_branch(schema, path, &mut |junctor, branch, path| {
            // The two types of an int-or-string may be listed in the node's `anyOf`, or in that of its first `allOf`.
            let may_list_types =
                !self.is_strict || std::ptr::eq(schema, node) || std::ptr::eq(schema, &node["allOf"][0]);
            if !(junctor == "anyOf" && may_list_types && is_int_or_string_branches(&schema["anyOf"])) {
                self.check_branch(branch, node, path);
            }
        });
    }

    /// A branch may only constrain values. Their structure is declared outside it.
    fn check_branch(&mut self, branch: &Value, node: &Value, path: &FieldCursor) {
        for (keyword, value) in members(branch).filter(|(_, value)| !value.is_null()) {
            let is_allowed = match keyword.as_str() {
                "default" | "additionalProperties" => *value == false && !self.is_strict,
                "type"
                | "title"
                | "description"
                | "nullable"
                | "x-kubernetes-validations"
                | PRESERVE_UNKNOWN
                | EMBEDDED
                | INT_OR_STRING
                | LIST_TYPE
                | LIST_MAP_KEYS
                | MAP_TYPE => *value == false || is_empty(value),
                _ => true,
            };
            self.require(is_allowed, &path.field(keyword), NOT_IN_BRANCH);
        }
        self.check_constraints(branch, node, path);
        let in_properties = path.field("properties");
        for (name, property) in members(&branch["properties"]) {
            self.require_if_strict(name != "metadata", &in_properties.field(name), NOT_IN_BRANCH);
            self.check_branch(property, node, &in_properties.field(name));
        }
        if branch["items"].is_object() {
            self.check_branch(&branch["items"], node, &path.field("items"));
        }
    }

    /// Each field that `branch` constrains must be declared in `outside`.
    fn check_declared(&mut self, branch: &Value, outside: &Value, path: &FieldCursor) {
        let map_values = outside.get("additionalProperties").filter(|_| !self.is_strict);
        let mut check_child = |child: &Value, declared: Option<&Value>, path: &FieldCursor| match declared {
            Some(declared) => self.check_declared(child, declared, path),
            None => (self.report)(path, "must also be declared outside the branch"),
        };
        for (name, child) in members(&branch["properties"]) {
            check_child(child, outside["properties"].get(name).or(map_values), &path.field("properties").field(name));
        }
        if branch["items"].is_object() {
            check_child(&branch["items"], outside.get("items").filter(|items| items.is_object()), &path.field("items"));
        }
        for_each_branch(branch, path, &mut |_, inner, path| self.check_declared(inner, outside, path));
    }
}

fn for_each_branch(schema: &Value, path: &FieldCursor, visit: &mut dyn FnMut(&str, &Value, &FieldCursor)) {
    for junctor in JUNCTORS {
        let path = &path.field(junctor);
        match &schema[junctor] {
            branch @ Value::Object(_) => visit(junctor, branch, path),
            branches => {
                for (index, branch) in elements(branches).iter().enumerate() {
                    visit(junctor, branch, &path.index(index));
                }
            }
        }
    }
}

fn has_properties(schema: &Value) -> bool {
    members(&schema["properties"]).next().is_some()
}

pub fn is_empty(value: &Value) -> bool {
    value == "" || value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(Object::is_empty)
}

pub fn int_or_string_branches() -> Value {
    json!([{"type": "integer"}, {"type": "string"}])
}

fn is_int_or_string_branches(any_of: &Value) -> bool {
    elements(any_of).len() == 2 && *any_of == int_or_string_branches()
}

/// Whether the schema already lists the two types of an int-or-string.
pub fn lists_int_or_string(schema: &Object) -> bool {
    is_int_or_string_branches(schema.at("anyOf")) || is_int_or_string_branches(&schema.at("allOf")[0]["anyOf"])
}
